"""Whole runs of a user's cell, and of one cell against another."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import needs
import pytest
from needs import ROOT
from running import REAL, by_variant, cli, csv_rows, plant

import rnnbench
from rnnbench.base.options import parse
from rnnbench.measure.environment.doctor import compiler_check
from rnnbench.workloads.registry import WORKLOADS
from rnnbench.workloads.rnn.against import recovered_share
from rnnbench.workloads.rnn.cases import rnn_cases
from rnnbench.workloads.rnn.options import RnnOptions

SMALL = "--shape 3,6,8 --output out"
FAULTY = """
from mxnet.gluon import rnn

class Wide(rnn.GRUCell):
    def hybrid_forward(self, F, x, states, **weights):
        assert self._hidden_size < 9, "too wide"
        return super().hybrid_forward(F, x, states, **weights)

def quits(hidden, input_size):
    raise SystemExit(3)

def dense(hidden, input_size):
    return rnn.LSTM(hidden)

class Misfit(rnn.GRUCell):
    def hybrid_forward(self, F, x, states, **weights):
        return F.dot(x, x), states

class Bare(rnn.GRUCell):
    def hybrid_forward(self, F, x, states, **weights):
        return x

def reads(hidden, input_size):
    open(__file__ + ".npy")
"""


@pytest.fixture(autouse=True)
def cells(in_an_empty_folder):
    shutil.copy(ROOT / "scripts/example_cells.py", "cells.py")


@pytest.mark.slow
def test_the_manuals_page_goes_from_a_cells_source_to_its_chart():
    page = (ROOT / "docs/cells.md").read_text()
    Path("cells.py").write_text(re.findall(r"```python\n(.*?)```", page, re.S)[0])
    measure, chart = re.findall(r"^rnnbench (.*)", page, re.M)
    done = cli(re.sub(r"--shape \S+", "--shape 2,20,8", measure))
    assert done.returncode == 0, done.stderr
    said = " ".join(done.stdout.split())
    assert re.search(r"In training 2,20,8, (LayerNormLSTM takes|the time of LayerNormLSTM)", said)
    assert "lstm is another network, and was checked on its own" in said
    rows = by_variant("my-cell", mode="training")
    assert list(rows) == ["unfused", "hoisted", "compiled", "lstm/fused", "lstm/unfused"]
    assert {(x["cell"], x["status"], x["baseline"]) for x in rows.values()} == {
        ("LayerNormLSTM", "ok", "unfused")
    }
    assert [bool(x["gflops"]) for x in rows.values()] == [False, False, False, True, True]
    assert rows["lstm/fused"]["kernel"] == "onednn"
    assert "use lstm/" not in said
    assert rows["compiled"]["kernel"] == "generated"
    assert str(Path.cwd()) not in Path("my-cell/results.json").read_text()
    # Nothing but a run may load the user's code.
    Path("cells.py").write_text("open('ran', 'w')")
    for command in (shlex.split(chart), "report my-cell", "compare my-cell my-cell"):
        assert cli(command, REAL).returncode == 0
    assert Path(shlex.split(chart)[-1]).stat().st_size > 10_000
    assert not Path("ran").exists()


@pytest.mark.slow
def test_another_stock_cell_is_timed_and_verified_as_itself():
    done = cli("explain --cell gru --against lstm --mode training " + SMALL)
    assert done.returncode == 0, done.stderr
    rows = by_variant()
    work = {name: float(x["gflops"]) * float(x["time_ms"]) for name, x in rows.items()}
    assert work["lstm/fused"] / work["fused"] == pytest.approx(4 / 3, 1e-3)
    assert re.search(r"the fused gru layer .* the fused lstm layer", " ".join(done.stdout.split()))
    run = rnnbench.load("out")._run
    products = {
        who.variant: sum(x.calls for x in found.explanation.operators if x.operator == "sigmoid")
        + sum(x.calls for x in found.explanation.operators if x.operator == "Activation")
        for who, found in zip(run.contenders, run.cases[0].measurements, strict=True)
    }
    assert products["unfused"] < products["lstm/unfused"]


@pytest.mark.slow
def test_a_fault_in_the_other_cell_costs_only_its_row():
    variables = plant("worker.rnn.stack", "outputs[0]", "outputs[0] * 1.01")
    arguments = "--cell gru --against lstm --variants fused,unfused,lstm/fused,lstm/foreach "
    assert cli(arguments + "--mode inference " + SMALL, **variables).returncode == 1
    assert [x["status"] for x in by_variant().values()] == ["ok", "ok", "ok", "mismatch"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "wrong", "statuses"),
    [
        ('("BatchNorm", "BatchNorm_v1", "MakeLoss", "make_loss")', "()", ["ok", "mismatch"]),
        # Only at the measured shape, where float64 must not excuse it.
        (".out(step) for value", ".out(min(step, 4)) for value", ["mismatch", "mismatch"]),
    ],
)
def test_a_fault_planted_in_hoist_is_a_mismatch(right, wrong, statuses):
    variables = plant("graph.rewrite.hoist", right, wrong)
    assert cli("--cell cells.py:BatchNormLSTM " + SMALL, **variables).returncode == 1
    assert [x["status"] for x in csv_rows() if x["variant"] == "hoisted"] == statuses
    assert [x["status"] for x in csv_rows() if x["variant"] == "unfused"] == ["ok", "ok"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "wrong", "statuses"),
    [
        ("[g * (1 - y * y)]", "[g * (1 - y)]", ["ok", "mismatch"]),
        ('"logistic({0})"', '"logistic({0}) * (real)1.01"', ["mismatch", "mismatch"]),
    ],
)
def test_a_fault_planted_in_the_kernel_is_a_mismatch(right, wrong, statuses):
    arguments = "--cell cells.py:LayerNormLSTM --variants unfused,compiled --runs 2 " + SMALL
    assert cli(arguments, **plant("kernel.operators", right, wrong)).returncode == 1
    assert [x["status"] for x in csv_rows() if x["variant"] == "compiled"] == statuses


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cell", "compiler", "cause"),
    [("IndRNN", "/no/compiler", "install GCC"), ("BatchNormLSTM", "", "BatchNorm mixes .*hoist")],
)
def test_what_cannot_be_compiled_is_unsupported_and_the_run_goes_on(cell, compiler, cause):
    done = cli(f"--cell cells.py:{cell} --mode inference --runs 2 {SMALL}", CC=compiler)
    rows = by_variant()
    assert (done.returncode, [x["status"] for x in rows.values()]) == (
        0,
        ["ok", "ok", "unsupported"],
    )
    assert re.search(cause, rows["compiled"]["reason"]) and "compile_cell" not in done.stdout


@pytest.mark.usefixtures("own_cache")
def test_doctor_says_whether_cells_can_be_compiled(monkeypatch):
    assert compiler_check().level == "ok"
    monkeypatch.setenv("CC", "gcc -fno-such-flag")
    assert compiler_check().level == "warning" and "install GCC" in compiler_check().finding


@pytest.mark.slow
def test_rounding_that_a_cell_amplifies_is_judged_in_float64():
    rounded = 'all_inputs = apply("Reshape", steps.inputs[0], shape=(-3, -2))'
    coarse = f"{rounded}\n    if steps.dtype == 'float32' and steps.inputs[0].shape[0] > 3:"
    coarse += " all_inputs = apply('_mul_scalar', all_inputs, scalar=1.01)"
    variables = plant("graph.rewrite.hoist", rounded, coarse)
    assert cli("--cell cells.py:IndRNN --mode inference " + SMALL, **variables).returncode == 0
    assert "hoisted was verified in float64 over 6 steps" in by_variant()["hoisted"]["notes"]


@pytest.mark.slow
def test_an_error_in_the_users_code_costs_its_rows_and_shows_its_line():
    Path("faulty.py").write_text(FAULTY)
    cells = "--cell faulty.py:Wide,faulty.py:quits,faulty.py:dense,gru --variants unfused"
    cells += " --cell faulty.py:Misfit,faulty.py:Bare,faulty.py:reads"
    assert cli(f"{cells} --mode inference --shape 2,2,9 {SMALL}").returncode == 1
    found = {(x["cell"], x["hidden"]): x["reason"] or x["status"] for x in csv_rows()}
    assert [found["Wide", "8"], found["gru", "8"], found["gru", "9"]] == ["ok"] * 3
    assert "faulty.py:6: AssertionError: too wide" in found["Wide", "9"]
    assert "faulty.py:10: SystemExit: 3" in found["quits", "8"]
    assert "dense gave a LSTM, and not a Gluon cell" in found["dense", "8"]
    assert "faulty.py:17: MXNetError" in found["Misfit", "8"]
    assert "faulty.py:19: TypeError: Bare must return its output and a list" in found["Bare", "8"]
    assert "faulty.py:24: FileNotFoundError" in found["reads", "8"]
    for file in [Path("out/results.json"), *Path("out/logs").iterdir()]:
        assert str(Path.cwd()) not in file.read_text()


def test_a_file_that_does_not_load_costs_its_rows():
    Path("broken.py").write_text("x = 1\nclass Cell(:\n")
    assert cli("--cell lstm --against broken.py:Cell --mode inference " + SMALL).returncode == 1
    rows = by_variant()
    assert rows["fused"]["status"] == "ok"
    assert "broken.py:2: SyntaxError" in rows["Cell/unfused"]["reason"]


def test_a_cell_that_cannot_be_hybridized_is_timed_and_its_row_says_so():
    cell = ROOT / "tests/support/awkward_cells.py"
    assert cli(f"--cell {cell}:unhybridizable --mode training {SMALL}").returncode == 0
    rows = by_variant()
    assert "cannot be hybridized" in rows["unfused"]["notes"]
    assert [x["status"] for x in rows.values()] == ["ok", "unsupported", "unsupported"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--cell cells.py", "is not FILE.py:NAME or MODULE:NAME"),
        ("--cell gone.py:Cell", "there is no file gone.py"),
        ("--cell cells.py:Gone", "no class or function Gone; its cells are"),
        ("--cell gone.cells:Cell", "there is no module gone.cells"),
        ("--cell cells.py:IndRNN,cells:IndRNN", "two cells called IndRNN"),
        ("--against lstm,gru", "--against takes one cell"),
        ("--variants lstm/fused", "needs --against"),
        ("--shapes shapes.csv", "cell"),
    ],
)
def test_what_names_no_cell_is_refused(arguments, cause):
    Path("evil.py").write_text("open('ran', 'w')")
    Path("shapes.csv").write_text("cell,batch,steps,hidden\nevil.py:Cell,1,2,3\n")
    done = cli(f"{arguments} {SMALL}")
    assert (done.returncode, cause in " ".join(done.stderr.split())) == (2, True), done.stderr
    assert not Path("ran").exists()


@pytest.mark.slow
@pytest.mark.parametrize("changed", ["mine.py", "cells.py"])
def test_resuming_refuses_a_changed_file_and_one_that_it_imports(changed):
    Path("mine.py").write_text("from cells import IndRNN\n")
    cli("--cell mine.py:IndRNN --mode inference --budget 1s " + SMALL)
    before = Path(changed).read_text()
    Path(changed).write_text(before + "# edited\n")
    done = cli("--resume out --budget none")
    assert (done.returncode, f"{changed} has changed" in " ".join(done.stderr.split())) == (2, True)
    Path(changed).write_text(before)
    assert cli("--resume out --budget none").returncode == 0
    assert [x["status"] for x in csv_rows()] == ["ok"] * 3


@pytest.mark.slow
def test_the_api_takes_a_class_that_is_in_no_file():
    code = """
import quick_runs, rnnbench
from rnnbench.base.mxnet_api import mx
quick_runs.shorten()
SECRET = "only in the notebook"
class Mine(mx.gluon.rnn.GRUCell):
    def __init__(self, hidden, input_size):
        assert SECRET
        super().__init__(hidden, input_size=input_size)
results = rnnbench.run(cell=Mine, shape=(2, 3, 4), mode="training", runs=2, output="out")
print([(x["cell"], x["variant"], x["status"]) for x in results.records()])
try:
    rnnbench.run(cell=Mine(4, 4), shape=(2, 3, 4))
except rnnbench.UsageError as error:
    print(error)
"""
    done = cli(["-c", code], [sys.executable], PYTHONPATH=str(ROOT / "tests/support"))
    assert (
        "[('Mine', 'unfused', 'ok'), ('Mine', 'hoisted', 'ok'), ('Mine', 'compiled', 'ok')]"
        in done.stdout
    )
    assert "and not a cell" in done.stdout
    assert "pickled" not in Path("out/results.json").read_text()


def listed(**options):
    def ask(module, function, calls):
        return [[{"digests": {}}]]

    return rnn_cases(parse(RnnOptions, options), ask).cases


def test_a_users_cell_takes_the_place_of_a_presets_cells():
    stock, own = listed(preset="quick"), listed(preset="quick", cell="cells.py:IndRNN")
    assert [x.id for x in own] == [x.id.replace(x.spec["cell"], "IndRNN") for x in stock]
    both = listed(preset="quick", cell="gru,cells.py:IndRNN")
    assert sorted(x.spec["cell"] for x in both) == ["IndRNN"] * 5 + ["gru"]


def test_a_probe_or_a_trial_keeps_both_cells():
    [case] = listed(shape="2,40,8", cell="cells.py:IndRNN", against="gru", mode="inference")
    rnn = WORKLOADS["rnn"]
    for made in (rnn.at_length(case, 5), rnn.tiny(case), *rnn.calibration([case], on_gpu=False)):
        assert made.spec["source"] == case.spec["source"]
        assert made.against.spec | {"cell": "IndRNN", "source": made.spec["source"]} == made.spec


@pytest.mark.parametrize(
    ("options", "asked", "expected"),
    [
        ({"cell": "gru", "against": "lstm"}, "", "fused unfused lstm/fused lstm/unfused"),
        ({"cell": "gru", "against": "lstm"}, "packed", "packed lstm/packed"),
        ({"cell": "cells.py:A", "against": "lstm"}, "hoisted", "hoisted lstm/fused lstm/hoisted"),
        ({"against": "cells.py:A"}, "fused A/foreach", "fused A/foreach"),
        ({"cell": "cells.py:A"}, "all", "fused unfused foreach hoisted compiled"),
    ],
)
def test_which_variants_each_cell_runs(options, asked, expected):
    found = WORKLOADS["rnn"].chosen_variants(parse(RnnOptions, options), asked.split())
    assert list(dict.fromkeys(found)) == expected.split()


def test_the_share_is_of_the_time_that_the_fused_layer_saves():
    # 100 ms unfused, 20 ms fused and 50 ms hoisted: 50 of 80 ms.
    assert recovered_share(cost=100 / 20, gain=100 / 50) == pytest.approx(50 / 80)


@pytest.mark.slow
def test_torch_compile_runs_when_named_and_is_verified():
    needs.packages("torch")
    needs.program("g++")
    arguments = "--variants torch-compile,torch-cells --cell gru --mode training --runs 2 " + SMALL
    Path("temporary").mkdir()
    assert cli(arguments, TMPDIR=str(Path("temporary").absolute())).returncode == 0
    assert [x for x in Path("temporary").rglob("*") if x.is_file()] == []
    compiled, plain = by_variant().values()
    assert (compiled["status"], compiled["kernel"], plain["status"]) == ("ok", "compiled", "ok")
    assert float(compiled["max_error"]) < 1e-5


@pytest.mark.slow
def test_torch_compile_without_a_compiler_is_unsupported_with_the_cure():
    needs.packages("torch")
    cli("--variants torch-compile,torch-cells --mode inference " + SMALL, CXX="/no/compiler")
    row = by_variant()["torch-compile"]
    assert (row["status"], "install g++" in row["reason"]) == ("unsupported", True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cell", "mode", "statuses", "cause"),
    [
        ("ClippedInPlace", "inference", ["mismatch"] * 2, "on large values .* write by out="),
        ("reservoir", "training", ["mismatch", "ok"], "has a frozen weight, and oneDNN"),
    ],
)
def test_a_fault_of_mxnets_with_a_cell_is_found_and_named(cell, mode, statuses, cause):
    cli(f"--cell {ROOT}/tests/support/awkward_cells.py:{cell} --mode {mode} --runs 2 {SMALL}")
    rows = by_variant("out", mode=mode)
    assert [rows[name]["status"] for name in ("unfused", "hoisted")] == statuses
    assert re.search(cause, rows["unfused"]["reason"])
