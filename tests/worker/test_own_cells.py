"""Every variant of a user's cell, on real MXNet, against the cell stepped imperatively."""

import random
from dataclasses import replace

import numpy as np
import pytest
from needs import ROOT
from real_workers import bench

from rnnbench.measure.verification.verdicts import against_reference
from rnnbench.worker.rnn.spec import RnnSpec
from rnnbench.workloads.registry import WORKLOADS
from rnnbench.workloads.rnn.cases import make_case
from rnnbench.workloads.rnn.own_cells import source_of

RNN = WORKLOADS["rnn"]
EXAMPLES, AWKWARD = ROOT / "scripts/example_cells.py", ROOT / "tests/support/awkward_cells.py"
GRAPHS = {"unfused", "hoisted"}
LOOPS = GRAPHS | {"foreach"}
RUNS = {
    f"{EXAMPLES}:HandwrittenLSTM": LOOPS | {"fused"},
    "mxnet.gluon.rnn:GRUCell": LOOPS | {"fused"},
    **{f"{EXAMPLES}:{x}": LOOPS for x in ("LayerNormLSTM", "PeepholeLSTM", "IndRNN")},
    **{f"{EXAMPLES}:{x}": LOOPS for x in ("ProjectedLSTM", "contrib_lstmp")},
    **{f"{EXAMPLES}:{x}": GRAPHS for x in ("zoneout_lstm", "BatchNormLSTM")},
    f"{AWKWARD}:Fed": LOOPS | {"fused"},
    f"{AWKWARD}:variational": GRAPHS,
    **{f"{AWKWARD}:{x}": {"unfused"} for x in ("Imperative", "unhybridizable")},
}


@pytest.fixture(scope="module")
def workers():
    with bench("rnn", ["unfused", "hoisted", "foreach", "fused"]) as made:
        yield made


def spec_of(cell, *arguments, **options):
    source = source_of(cell, "--cell")
    return RnnSpec(source.name, *arguments, **options, source=source.text)


def verified(workers, spec, **settings):
    """Asserts that all who ran are right, and gives their names."""
    case = make_case(spec)
    checks = RNN.checks(case)
    able = [x for x in workers.contenders if not RNN.unsupported(case, RNN.variant(x.variant))]
    steps = 1 if spec.full_step else 3
    session, snapshots = workers.compute(checks.compared, able, steps, **settings)
    assert [x.reason for x in session.faults.values() if x.status != "unsupported"] == [], case.id
    truth = workers.reference(checks.compared, checks.judge.variant)
    assert np.load(truth.folder / "output.npy").std() > 0.01
    findings = against_reference(snapshots, truth, checks.tolerance, case.id)
    assert [each.mismatch for each in findings.values() if each.mismatch] == []
    return {each.variant for each in findings}


@pytest.mark.slow
@pytest.mark.parametrize("cell", RUNS, ids=lambda cell: cell.rpartition(":")[2])
def test_each_variant_that_can_run_the_cell_is_right_in_both_modes(workers, cell):
    draw = random.Random(cell.rpartition(":")[2])
    for mode, full_step in (("inference", False), ("training", False), ("training", True)):
        plain = spec_of(cell, mode, 3, 4, 5, 6, full_step=full_step)
        deep = replace(plain, layers=2, bidirectional=True, layout="NTC", dropout=0.5)
        assert verified(workers, plain) == RUNS[cell]
        settings = {"hybridize": "dynamic", "ctx": "cpu:1"}
        deep = replace(deep, dtype=draw.choice(["float32", "float64"]))
        assert verified(workers, deep, **settings) == RUNS[cell]
        assert verified(workers, replace(deep, min_steps=2)) == RUNS[cell] & GRAPHS
    assert verified(workers, replace(plain, steps=1, batch=2)) >= RUNS[cell] - {"fused"}


def test_a_projection_is_passed_to_the_cell(workers):
    spec = spec_of("mxnet.gluon.contrib.rnn:LSTMPCell", "training", 2, 3, 4, 6, 2, projection=5)
    assert verified(workers, spec) == LOOPS
    assert np.load(
        workers.reference(spec.as_dict(), RNN.measuring.other_references[0]).folder / "output.npy"
    ).shape == (3, 2, 5)


def test_two_folders_may_hold_different_modules_of_one_name(workers, tmp_path):
    outputs = []
    for folder, activation in (("a", "tanh"), ("b", "relu"), ("a", "tanh")):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "choice.py").write_text(f"ACTIVATION = {activation!r}")
        (tmp_path / folder / "cells.py").write_text(
            "import choice, mxnet\ndef make(hidden, input_size):\n"
            "    return mxnet.gluon.rnn.RNNCell(hidden, choice.ACTIVATION, input_size=input_size)"
        )
        spec = spec_of(f"{folder}/cells.py:make", "inference", 2, 3, 4, 6).as_dict()
        [snapshot] = workers.compute(spec, workers.contenders[:1])[1].values()
        outputs.append(np.load(snapshot.folder / "output.npy").min())
    assert [each < 0 for each in outputs] == [True, False, True]
    assert not list(tmp_path.glob("*/__pycache__"))
