import json

import pytest
from typer.testing import CliRunner

from textshards.cli import make_app


@pytest.fixture
def command():
    """Runs a verb, and returns what it prints. A builder stands for its folder, and --json is parsed."""

    def run(*arguments, **environment):
        words = [str(getattr(argument, "data_dir", argument)) for argument in arguments]
        done = CliRunner().invoke(make_app(), words, env=environment, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout) if "--json" in words else done.stdout

    return run
