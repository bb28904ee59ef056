from importlib import import_module

import pytest

from benchmarks.__main__ import SUITES

OPTIONAL_MODULES = ("bvhio", "pymotion")  # of the `benchmarks` extra, which the tests do not need


@pytest.mark.parametrize("name", SUITES)
def test_suite_imports_and_has_main(name):
    try:
        suite = import_module(f"benchmarks.{name}")
    except ModuleNotFoundError as error:
        if error.name not in OPTIONAL_MODULES:
            raise
        pytest.skip(f"needs {error.name}")
    assert callable(suite.main)
