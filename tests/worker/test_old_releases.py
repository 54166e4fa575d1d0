"""MXNet 1.4.1 and 1.5.1, whose workers run under Python 3.8."""

import json
import sys
from pathlib import Path

import needs
import pytest
from made_up import cases_for
from real_workers import bench
from running import cli, csv_rows

from rnnbench.measure.verification.verdicts import against_reference
from rnnbench.workloads.ops.cases import ops_cases
from rnnbench.workloads.ops.options import OpsOptions

GLUON = ["fused", "unfused", "packed", "foreach", "layerwise", "hoisted"]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["--shape 2,5,8", "ops transpose --shape 8,4"])
def test_three_releases_are_compared_in_one_run(command):
    old, middle = needs.old_mxnet("1.4.1"), needs.old_mxnet("1.5.1")
    pythons = f"--python a={old} --python b={middle} --python c={sys.executable}"
    done = cli(f"{command} {pythons} --runs 2 --output out")
    assert done.returncode == 0, done.stdout
    assert {row["status"] for row in csv_rows()} == {"ok"}
    interpreters = json.loads(Path("out/results.json").read_text())["environment"]["interpreters"]
    versions = [each["frameworks"]["mxnet"]["version"] for each in interpreters.values()]
    assert versions == ["1.4.1", "1.5.1", "1.9.1"]
    assert interpreters["a"]["python"].startswith("3.8.")


@pytest.mark.parametrize(("release", "lacking"), [("1.4.1", ["hoisted"]), ("1.5.1", [])])
def test_each_variant_is_right_or_names_what_the_release_lacks(release, lacking):
    options = {"shape": "3,5,7,8", "layers": 2, "bidirectional": True}
    with bench("rnn", GLUON, needs.old_mxnet(release)) as workers:
        for case in cases_for(cell="lstm,gru,rnn-tanh", **options):
            session, snapshots = workers.compute(case.spec)
            faults = {each.variant: fault.reason for each, fault in session.faults.items()}
            is_unsound = release == "1.4.1" and case.id.startswith(("gru-train", "rnn-tanh-train"))
            assert list(faults) == ["fused", "packed", "layerwise"] * is_unsound + lacking, faults
            assert all("needs MXNet 1.5" in reason for reason in faults.values())
            found = against_reference(snapshots, workers.reference(case.spec), 1e-4, case.id)
            assert not [check.mismatch for check in found.values() if check.mismatch]


def test_an_error_that_waitall_hides_is_not_timed():
    options = OpsOptions(["InstanceNorm"], shape=[(8, 8)], mode=("inference",))
    with bench("ops", ["nd"], needs.old_mxnet("1.4.1")) as workers:
        [case] = ops_cases(options, workers.ask).cases
        session, _ = workers.compute(case.spec)
    [fault] = session.faults.values()
    assert (fault.status, "do not suit" in fault.reason) == ("unsupported", True)


@pytest.mark.parametrize("release", ["1.4.1", "1.5.1"])
def test_lengths_and_projections_are_right_or_name_the_release(release):
    padded, projected = (
        cases_for(shape="3,5,8", mode="inference", **x)[0]
        for x in ({"min_steps": 2}, {"projection": 4})
    )
    with bench("rnn", ["fused", "unfused"], needs.old_mxnet(release)) as workers:
        for case in (padded, projected):
            session, snapshots = workers.compute(case.spec)
            assert {fault.status for fault in session.faults.values()} == {"unsupported"}
            found = against_reference(snapshots, workers.reference(case.spec), 1e-4, case.id)
            assert {who.variant: x.mismatch for who, x in found.items()} == {"unfused": ""}


@pytest.mark.parametrize("release", ["1.4.1", "1.5.1"])
def test_layerwise_applies_lengths_under_an_old_release(release):
    with bench("rnn", ["layerwise"], needs.old_mxnet(release)) as workers:
        for case in cases_for(cell="lstm,gru", shape="3,5,7,8", layers=2, min_steps=2):
            _, snapshots = workers.compute(case.spec)
            found = against_reference(snapshots, workers.reference(case.spec), 1e-4, case.id)
            assert [check.mismatch for check in found.values()] == [""], case.id


@pytest.mark.slow
def test_what_1_5_would_get_wrong_is_refused_with_the_release_that_it_needs():
    python = f"--python {needs.old_mxnet('1.5.1')}"
    done = cli(f"explain --shape 2,5,8 --mode inference --runs 2 {python}")
    assert "a profile needs MXNet 1.7" in done.stdout and "Under the profiler" not in done.stdout
    Path("net-symbol.json").write_text("{}")
    assert "needs MXNet 1.6" in cli(f"model net-symbol.json --input data=1,2 {python}").stderr


@pytest.mark.slow
def test_releases_that_name_the_inputs_differently_get_the_same_values():
    pythons = f"--python a={needs.old_mxnet('1.4.1')} --python b={sys.executable}"
    done = cli(
        f"ops choose_element_0index --shape 4,4 --mode inference --runs 2 {pythons} --output out"
    )
    assert (done.returncode, [row["status"] for row in csv_rows()]) == (0, ["ok", "ok"])
