import pytest
from faults import warm


def pytest_pyfunc_call(pyfuncitem):
    if not warm.can_isolate():
        pytest.skip(warm.NO_NAMESPACE)
    return warm.run_test(pyfuncitem, "cloud.emulator")
