"""The Python API."""

import sys
from pathlib import Path

import needs
import pandas
import pytest
from made_up import finished_run, stored
from running import cli

import rnnbench

pytestmark = pytest.mark.usefixtures("few_passes")


def python(code):
    return cli(["-c", code], [sys.executable])


def test_the_api_loads_no_framework_and_changes_no_global_state():
    stored(finished_run(), "out")
    done = python(
        """
import signal, sys, matplotlib, rnnbench
matplotlib.use("pdf")
state = lambda: (dict(matplotlib.rcParams), signal.getsignal(signal.SIGTERM))
before = state()
[getattr(rnnbench, name) for name in rnnbench.__all__]
rnnbench.plot("out")
print(state() == before, {"mxnet", "torch", "matplotlib.pyplot"} & set(sys.modules))
"""
    )
    assert done.stdout == "True set()\n"


def test_records_suit_pandas_and_results_show_as_a_table():
    stored(finished_run(noise=0), "out")
    results = rnnbench.load("out/results.json")
    frame = pandas.DataFrame(results.records())
    assert list(frame["speedup"]) == pytest.approx([2**0.5, 1])
    assert results._repr_html_().count("<tr>") == 3
    assert "1.41x" in repr(results)
    with pytest.raises(LookupError, match="2 records"):
        results.record(mode="inference")


def test_wrong_arguments():
    with pytest.raises(TypeError, match="shpae"):
        rnnbench.run(shpae="1,2,3")
    with pytest.raises(rnnbench.UsageError, match="--shape"):
        rnnbench.run(shape=(1, 2))


@pytest.mark.parametrize("version", [1, 2])
def test_pack(version):
    interpreter = needs.mxnet2() if version == 2 else sys.executable
    done = cli(
        [Path(__file__).parent / "support/pack_checks.py"],
        [interpreter],
        PYTHONPATH=str(needs.ROOT),
    )
    assert done.stdout == "all checked\n"
