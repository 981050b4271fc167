import functools

import pytest
from spans.oracle import build_in


@pytest.fixture
def build(tmp_path):
    return functools.partial(build_in, tmp_path)
