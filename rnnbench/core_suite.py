"""The `core` operator suite as tests: `pytest --pyargs rnnbench.core_suite -k convolution`."""

from typing import Any

import pytest

from rnnbench.pytest_plugin import Benchmarker
from rnnbench.worker.ops.names import numpy_name
from rnnbench.workloads.ops.suite import SuiteEntry, core


def pytest_generate_tests(metafunc: Any) -> None:
    suite = core()
    ids = [f"{numpy_name(each.operator)}-{'x'.join(map(str, each.shape))}" for each in suite]
    metafunc.parametrize("entry", suite, ids=ids)
    metafunc.parametrize("mode", ["inference", "training"])


def test_core(rnnbench: Benchmarker, entry: SuiteEntry, mode: str) -> None:
    from rnnbench.base.errors import UsageError

    options = {"names": entry.operator, "shape": entry.shape, "param": entry.params, "mode": mode}
    try:
        results = rnnbench.measure("ops", options)
    except UsageError as error:
        if entry.operator != "masked_softmax" or "is not known" not in str(error):
            raise
        pytest.skip("masked_softmax needs MXNet 2.0")
    record = results.record(variant="nd")
    # A case may be too large for this machine, and some operators have no gradient.
    if record["status"] == "not-run" or record["reason"] == "it has no gradient":
        pytest.skip(record["reason"])
    assert record["status"] == "ok", record["reason"]
