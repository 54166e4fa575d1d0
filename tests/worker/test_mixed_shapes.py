"""Every variant on changing shapes, in real workers, against a fixed case of each shape."""

from pathlib import Path

import pytest
from made_up import cases_for
from real_workers import bench
from running import PLANTED, by_variant, cli, csv_rows, plant

from rnnbench.measure.verification.tensors import Snapshot, largest_difference, take_snapshots
from rnnbench.workloads.registry import WORKLOADS

GLUON = ["fused", "unfused", "packed", "foreach", "layerwise", "hoisted", "compiled"]
QUICK = "--mixed --runs 2 --warmup 2 --output out"


@pytest.fixture(scope="module")
def workers():
    with bench("rnn", GLUON) as made:
        yield made


def apart(name, snapshot, batch, steps):
    """One shape's tensors, under the names that a fixed case gives them."""
    folder, suffix = Path(f"{name}-{batch}-{steps}"), f" at batch {batch} and length {steps}"
    folder.mkdir()
    for file in snapshot.folder.glob(f"*{suffix}.npy"):
        file.rename(folder / file.name.replace(suffix, ""))
    return Snapshot(folder, [])


def assert_right(workers, options, names, **settings):
    [case] = cases_for(**{"shape": "1..5,1..7,6,8", "mixed": True} | options)
    checks = WORKLOADS["rnn"].checks(case)
    chosen = [each for each in workers.contenders if each.label in names]
    session, _ = workers.compute(checks.compared, chosen, **settings)
    snapshots = take_snapshots(session, Path.cwd(), shapes=checks.shapes)
    assert {each.label: fault.reason for each, fault in session.faults.items()} == {}
    assert len(checks.shapes) >= 4
    for batch, steps in checks.shapes:
        truth = workers.reference(checks.compared | {"batch": batch, "steps": steps, "mixed": ""})
        for each, snapshot in snapshots.items():
            found = largest_difference(apart(each.label, snapshot, batch, steps), truth)
            assert found.error < 1e-4, (each.label, batch, steps, found)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"cell": "gru", "mode": "inference", "layers": 2}, GLUON),
        ({"mode": "training", "layers": 2, "bidirectional": True, "layout": "NTC"}, GLUON),
        ({"mode": "training", "full_step": True, "dropout": 0.5, "layers": 2}, GLUON),
        ({"mode": "inference", "projection": 4}, GLUON),
        ({"mode": "training", "min_steps": 1, "bidirectional": True}, ["unfused", "layerwise"]),
    ],
)
def test_one_block_gives_at_each_shape_what_the_fixed_case_does(workers, options, names):
    assert_right(workers, options, names)


@pytest.mark.slow
@pytest.mark.parametrize("hybridize", ["dynamic", "off"])
def test_the_other_ways_to_hybridize(workers, hybridize):
    assert_right(workers, {"mode": "inference"}, GLUON[:-2], hybridize=hybridize)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"mode": "inference", "layout": "NTC", "min_steps": 1}, ["torch", "onnxruntime"]),
        ({"mode": "training", "full_step": True}, ["torch", "torch-cells"]),
    ],
)
def test_other_frameworks_take_any_size(options, names):
    for name in ("torch", "onnxruntime"):
        pytest.importorskip(name)
    with bench("rnn", names) as made:
        assert_right(made, options | {"layers": 2}, names)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrong_where", "more", "shape"),
    [
        ("steps == 30", "--mode inference", "batch 6 and length 30"),
        ("steps == 8", "--mode training --full-step --dropout 0.5 --layers 2", "length 8"),
    ],
)
def test_a_fault_at_some_shapes_only_is_caught(wrong_where, more, shape):
    right = "unroll(steps, inputs,"
    fault = plant("worker.rnn.unfused", right, f"unroll(steps, inputs * (1 + ({wrong_where})),")
    done = cli(f"--shape 1..6,8..30,8 {more} --variants layerwise,unfused {QUICK}", **fault)
    rows = by_variant()
    assert (rows["layerwise"]["status"], rows["unfused"]["status"]) == ("ok", "mismatch")
    assert shape in rows["unfused"]["reason"] and done.returncode == 1


@pytest.mark.slow
def test_an_own_cell_s_second_opinion_does_not_clear_such_a_fault():
    wrong = "unroll(steps, inputs * (1 + (steps == 8)),"
    fault = plant("worker.rnn.unfused", "unroll(steps, inputs,", wrong)
    cell = "--cell mxnet.gluon.rnn:GRUCell --variants unfused"
    cli(f"{cell} --shape 1..6,8..30,8 --mode inference {QUICK}", **fault)
    [row] = csv_rows()
    assert row["status"] == "mismatch" and "batch 1 and length 8" in row["reason"]


@pytest.mark.slow
def test_a_cell_that_keeps_an_array_between_steps_is_not_hybridized():
    Path("cells.py").write_text(
        "from mxnet.gluon import rnn\n"
        "def zoned(hidden, input_size):\n"
        "    return rnn.ZoneoutCell(rnn.LSTMCell(hidden, input_size=input_size), 0.3, 0.3)\n"
        "def plain(hidden, input_size):\n"
        "    return rnn.GRUCell(hidden, input_size=input_size)\n"
    )
    cells = "--cell cells.py:zoned,cells.py:plain --variants unfused,hoisted,fused"
    done = cli(f"{cells} --shape 1..3,2..6,8 --mode training {QUICK}", PLANTED)
    assert done.returncode == 0, done.stdout
    assert [row["status"] for row in csv_rows()] == ["ok", "ok", "unsupported"] * 2
    assert by_variant(cell="zoned")["unfused"]["notes"].startswith("unhybridized cells under")
    assert by_variant(cell="plain")["unfused"]["notes"].startswith("hybridized cells under")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("tune", "tune does not take --mixed"), ("--latency-limit 5ms", "does not take --mixed")],
)
def test_stages_that_time_one_shape_are_refused(arguments, cause):
    done = cli(f"{arguments} --shape 1..4,5,8 --mixed")
    assert done.returncode == 2 and cause in done.stderr
