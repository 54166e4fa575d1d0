"""Real cells run as they are: their constructors, `--cell-arg`, and wrappers for the rest."""

import json
from pathlib import Path

import pytest
from running import by_variant, cli, csv_rows

import rnnbench
from rnnbench.base.errors import UsageError
from rnnbench.results import privacy
from rnnbench.workloads.rnn import cell_arguments

QUICK = "--shape 2,3,6,8 --mode training --runs 2 --warmup 1"
CELLS = """
from mxnet.gluon import rnn

class NoInputSize(rnn.GRUCell):
    def __init__(self, units):
        super().__init__(units)

class PassesOn(rnn.GRUCell):
    def __init__(self, units, **options):
        rnn.HybridRecurrentCell(**options)
        super().__init__(units)

class InputFirst(rnn.GRUCell):
    def __init__(self, input_size, size):
        assert size == 8
        super().__init__(size, input_size=input_size)

class FixedPrefix(rnn.LSTMCell):
    def __init__(self, hidden, input_size=0):
        super().__init__(hidden, input_size=input_size, prefix="mine_")

class OtherName(rnn.GRUCell):
    def __init__(self, input_dim, num_hidden):
        super().__init__(num_hidden, input_size=input_dim)

def noting(hidden, **options):
    assert options.pop("note") == "<b>$x_$ /home/someone/secret/a.txt"
    return rnn.RNNCell(hidden, **options)
"""


@pytest.fixture(autouse=True)
def cells():
    Path("cells.py").write_text(CELLS)


def statuses(folder="out"):
    return {(row["status"], row["reason"]) for row in csv_rows(folder)}


@pytest.mark.parametrize(
    ("text", "literal"),
    [
        ("0.50", "0.5"),
        ("relu", "'relu'"),
        ('"relu"', "'relu'"),
        ("(1,2)", "(1, 2)"),
        ("", "''"),
        ("a=b", "'a=b'"),
        ("1e999", "1e999"),
        ("{[]: 1}", "'{[]: 1}'"),
        ("open('made', 'w')", "\"open('made', 'w')\""),
    ],
)
def test_a_value_is_a_literal_or_else_text(text, literal):
    assert cell_arguments.parse(f"x={text}", "--cell-arg") == {"x": literal}
    assert not Path("made").exists()


def test_a_dict_s_texts_stay_texts():
    assert cell_arguments.parse({"b": "1", "a": 1}, "--cell-arg") == {"a": "1", "b": "'1'"}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("relu", "is not NAME=VALUE"),
        ("a b=1", "is not NAME=VALUE"),
        (["a=1", "a=2"], "two values"),
        ("input_size=3", "give it in the shape"),
        ({"a": object()}, "not a Python literal"),
    ],
)
def test_bad_keywords_are_refused(given, cause):
    with pytest.raises(UsageError, match=cause):
        cell_arguments.parse(given, "--cell-arg")


def test_folders_and_credentials_are_hidden_and_sizes_are_not():
    words = ["key_size=64", "api_key=open sesame", "file=/home/someone/a.txt", "f=['/srv/x/b.npy']"]
    shown = " ".join(privacy.hidden_keyword(word, {}) for word in words)
    assert "key_size=64" in shown and "/a.txt" in shown and "/b.npy" in shown
    assert not any(secret in shown for secret in ("sesame", "someone", "srv"))


@pytest.mark.slow
def test_constructors_of_many_forms_run_in_a_bidirectional_stack():
    names = ",".join(
        f"cells.py:{x}" for x in ("NoInputSize", "PassesOn", "InputFirst", "FixedPrefix")
    )
    cli(f"--cell {names} {QUICK} --layers 2 --bidirectional --output out")
    assert statuses() == {("ok", "")} and len(csv_rows()) == 12


@pytest.mark.slow
@pytest.mark.parametrize(
    "cell",
    [
        "mxnet.gluon.rnn:ZoneoutCell",
        "mxnet.gluon.contrib.rnn:VariationalDropoutCell",
        "cells.py:OtherName",
    ],
)
def test_the_printed_wrapper_works_when_pasted(cell):
    refused = cli(f"--cell {cell} {QUICK} --output out")
    assert refused.returncode == 2 and not Path("out").exists()
    message, _, code = refused.stderr.partition("\n")
    wrapper = message.split(" name ")[-1].split()[0]
    with Path(wrapper.partition(":")[0]).open("a") as file:
        file.write(code)
    more = "--cell-arg zoneout_states=0.2" if "Zoneout" in cell else ""
    cli(f"--cell {wrapper} {more} {QUICK} --layers 2 --output out")
    assert statuses() == {("ok", "")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--cell mxnet.gluon.contrib.rnn:LSTMPCell", "give --cell-arg projection_size=VALUE"),
        ("--cell cells.py:NoInputSize --cell-arg rate=1", "takes no rate; it takes units"),
        ("--cell cells.py:PassesOn --cell-arg rate=1", "takes no rate"),
        ("--cell cells.py:NoInputSize --cell-arg units=4", "give the hidden size in the shape"),
        ("--cell lstm --cell-arg rate=1", "is for a cell of your own"),
    ],
)
def test_a_misfit_stops_the_run_with_its_cure(arguments, cause):
    done = cli(f"{arguments} {QUICK}")
    assert done.returncode == 2 and cause in done.stderr


@pytest.mark.slow
def test_keywords_reach_the_cell_and_make_another_case():
    for size in (4, 5):
        cell = f"--cell mxnet.gluon.contrib.rnn:LSTMPCell --cell-arg projection_size={size}"
        cli(f"{cell} {QUICK} --variants unfused --output out{size}")
        assert statuses(f"out{size}") == {("ok", "")}
    with pytest.raises(UsageError, match="no measured case and variant in common"):
        rnnbench.compare("out4", "out5")
    assert len(rnnbench.merge("out4", "out5", output="both").records()) == 2


@pytest.mark.slow
def test_a_value_stays_text_in_every_file_and_keeps_its_folder_private(few_passes):
    keywords = {"note": "<b>$x_$ /home/someone/secret/a.txt", "activation": "relu"}
    options = {"shape": "2,3,8", "mode": "inference", "runs": 2, "output": "out"}
    rnnbench.run(cell="cells.py:noting", cell_arg=keywords, **options)
    assert by_variant()["hoisted"]["status"] == "ok" and Path("out/speedup.png").exists()
    assert (
        "--cell-arg=activation='relu'"
        in json.loads(Path("out/results.json").read_text())["command"]
    )
    for file in Path("out").iterdir():
        assert b"someone" not in file.read_bytes(), file
    page = Path("out/report.html").read_text()
    assert "&lt;b&gt;$x_$" in page and "<b>$x_$" not in page
