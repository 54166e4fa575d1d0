"""A run holds the samples of one code for each user's cell, and keeps that code's folders out."""

import os
import py_compile
import subprocess
import sys
from pathlib import Path

import pytest
from made_up import finished_run
from msgspec.structs import replace
from running import by_variant, cli, csv_rows

import rnnbench
from rnnbench.measure.scheduler import Scheduler
from rnnbench.results import shards
from rnnbench.results.model import Module

pytestmark = pytest.mark.usefixtures("few_passes")
TINY = {"mode": "inference", "variants": "unfused", "runs": 1, "threads": 1}
IN_THE_FACTORY = """
def Cell(hidden, input_size):
    import mxnet
    from parts import choice
    return mxnet.gluon.rnn.RNNCell(hidden, choice.NAME, input_size=input_size)
"""
IN_A_CALL = """
import mxnet
class Cell(mxnet.gluon.rnn.RNNCell):
    def hybrid_forward(self, F, x, states, **weights):
        if self._counter:
            from parts import choice
            x = F.Activation(x, choice.NAME)
        return super().hybrid_forward(F, x, states, **weights)
"""


def project(folder, code=IN_THE_FACTORY, activation="tanh", name="Cell"):
    Path(folder, "parts").mkdir(parents=True, exist_ok=True)
    Path(folder, "parts/choice.py").write_text(f"NAME = {activation!r}")
    Path(folder, "cells.py").write_text(code.replace("Cell(h", f"{name}(h"))
    return f"{folder}/cells.py:{name}"


def at_second_pass(action):
    def on_progress(progress):
        if "pass 2/" in progress.activity:
            action()

    return on_progress


def interrupt():
    raise KeyboardInterrupt


def passes(folder):
    return [len(x.passes) for x in rnnbench.load(folder)._run.cases[0].measurements]


@pytest.mark.slow
@pytest.mark.parametrize(("code", "option"), [(IN_THE_FACTORY, "cell"), (IN_A_CALL, "against")])
def test_resuming_refuses_a_changed_module_that_is_imported_late(code, option):
    cell = {option: project("ada", code)}
    with pytest.raises(rnnbench.Interrupted):
        rnnbench.run(
            **TINY, **cell, shape="2,3,4", output="out", progress=at_second_pass(interrupt)
        )
    assert "/ada" not in Path("out/results.json").read_text()
    project("ada", code, "relu")
    with pytest.raises(rnnbench.UsageError, match=r"cannot resume: .*choice\.py has changed"):
        rnnbench.resume("out")
    project("ada", code)
    assert rnnbench.resume("out").ok


@pytest.mark.slow
def test_a_module_that_changes_during_a_run_stops_it_before_its_samples_are_kept(monkeypatch):
    monkeypatch.setattr(Scheduler, "_renew_workers", lambda x: x._harness.timing_pool.stop())
    cell, edit = project("ada"), at_second_pass(lambda: project("ada", activation="relu"))
    with pytest.raises(rnnbench.UsageError, match=r"choice\.py has changed"):
        rnnbench.run(**TINY, cell=cell, shape="2,3,4", output="out", progress=edit)
    assert passes("out") == [1]


@pytest.mark.slow
def test_shards_merge_by_their_code_and_not_by_their_folders():
    cells = {
        "first": project("a"),
        "same": project("b"),
        "late": project("c", activation="relu"),
        "own": project("d", IN_THE_FACTORY.replace("choice.NAME", "'relu'")),
    }
    for name, cell in cells.items():
        shard = "1/2" if name == "first" else "2/2"
        rnnbench.run(**TINY, cell=cell, shape="1..2,3,4", shard=shard, output=name)
        assert not Path(name, ".resume.json").exists()
    assert len(rnnbench.merge("first", "same", output="whole").records()) == 2
    for other, cause in (("late", r"Cell, in parts\.choice"), ("own", "Cell: not the same")):
        with pytest.raises(rnnbench.UsageError, match=f"cannot merge .* the code of {cause}"):
            rnnbench.merge("whole", other, output="mixed")


@pytest.mark.slow
def test_two_cells_each_get_their_own_late_module_and_never_stale_bytecode():
    cells = [project("a"), project("b", name="Other")]
    file = Path("b/parts/choice.py")
    py_compile.compile(str(file))
    before = file.stat()
    file.write_text("NAME = 'nope'")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    results = rnnbench.run(**TINY, cell=cells, shape="2,3,4", output="out")
    assert [(x["cell"], x["status"]) for x in results.records()] == [
        ("Cell", "ok"),
        ("Other", "failed"),
    ]
    assert [list(x) for x in results._run.modules.values()] == [["parts.choice"]] * 2


@pytest.mark.slow
def test_a_cell_is_timed_against_another_version_of_itself():
    old, new = project("old"), project("new", activation="relu")
    results = rnnbench.run(**TINY, cell=new, against=old, shape="2,3,4", output="out")
    digests = {cell: x["parts.choice"].digest for cell, x in results._run.modules.items()}
    assert results.ok
    assert digests["Cell"] != digests["--against Cell"]


def shard(code="", source="", **digests):
    run = finished_run()
    case = run.cases[0].case
    run.cases[0].case = replace(case, code=code, spec=case.spec | {"source": source})
    run.modules = {"lstm": {name: Module("", x) for name, x in digests.items()}}
    return "a run", run


@pytest.mark.parametrize(
    ("runs", "merges"),
    [
        ([shard("1", "hidden:0001", a="1"), shard("1", "hidden:0002", b="2")], True),
        ([shard("1"), shard("1", a="1"), shard("1", a="2")], False),
        ([shard("1", "hidden:0001"), shard()], False),
        ([shard(source="hidden:0001"), shard(source="hidden:0001")], True),
        ([shard(source="hidden:0001"), shard(source="hidden:0002")], False),
    ],
)
def test_what_a_merge_takes_for_the_same_code(runs, merges):
    if merges:
        merged = shards.merge(runs).modules["lstm"]
        assert merged.keys() == {name for _, x in runs for name in x.modules["lstm"]}
    else:
        with pytest.raises(rnnbench.UsageError, match="the code of lstm"):
            shards.merge(runs)


NOTEBOOK = """
from rnnbench.workloads.rnn.own_cells import source_of
SCALE, KINDS = 0.5, {"a", "b", "c"}
def helper(x):
    return [SCALE * each for each in x if x in {"p", "q", "r"} or x in KINDS]
class Mine(dict):
    def step(self, x):
        return super().get(helper(x), 1)
print(source_of(Mine, "--cell").code)
"""


@pytest.mark.slow
def test_a_pickled_class_has_one_digest_wherever_it_stands_and_another_once_edited():
    def digest(seed, code):
        file = Path(f"folder{seed}", f"script{seed}.py")
        file.parent.mkdir()
        file.write_text("\n" * seed + code)
        variables = os.environ | {"PYTHONHASHSEED": str(seed)}
        return subprocess.check_output([sys.executable, file.absolute()], env=variables)

    edits = [("0.5", "0.6"), ("SCALE * each", "SCALE + each"), (", 1)", ", 2)")]
    edited = [digest(n, NOTEBOOK.replace(*edit)) for n, edit in enumerate(edits, 3)]
    assert digest(1, NOTEBOOK) == (same := digest(2, NOTEBOOK))
    assert len({same, *edited}) == 4


@pytest.mark.slow
def test_the_timeout_ends_an_import_that_hangs():
    Path("slow.py").write_text("import time\ntime.sleep(60)\nopen('outlived', 'w')")
    done = cli("--against slow.py:Cell --shape 1,2,4 --mode inference --timeout 3 --output out")
    assert (done.returncode, by_variant()["Cell/unfused"]["status"]) == (1, "timeout")
    assert not Path("outlived").exists()


LEAKY = """
import mxnet

def fails(hidden, input_size):
    print("reading /srv/acme/big data/x.npy")
    open("/srv/acme/big data/config.json")

class Noted(mxnet.gluon.rnn.RNNCell):
    def hybrid_forward(self, F, x, states, **weights):
        assert F is mxnet.nd, "no graph for /srv/acme/table.bin"
        return super().hybrid_forward(F, x, states, **weights)
"""


@pytest.mark.slow
def test_no_file_of_a_run_names_a_folder_of_a_cells_error():
    Path("leaky.py").write_text(LEAKY)
    cli("--cell leaky.py:fails,leaky.py:Noted --shape 2,3,4 --mode inference --runs 1 --output out")
    said = " ".join(x["reason"] + x["notes"] for x in csv_rows())
    assert "'hidden/config.json'" in said and said.count("hidden/table.bin") == 3
    files = [x for x in Path("out").rglob("*") if x.is_file()]
    assert {".log", ".html", ".csv", ".md"} <= {x.suffix for x in files}
    for folder in ("acme", "big data", sys.prefix):
        assert [x.name for x in files if folder.encode() in x.read_bytes()] == []
