from faults import warm


def pytest_pyfunc_call(pyfuncitem):
    return warm.run_test(pyfuncitem)
