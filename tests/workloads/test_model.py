"""`rnnbench model`, `run_model` and `gluon.fuse`, as users call them."""

import os
import re
import sys
from pathlib import Path

import graphs
import needs
import numpy as np
import pytest
from graphs import Cell, S, mx, steps_of
from running import by_variant, cli, csv_rows, plant

import rnnbench
from rnnbench.gluon import fuse
from rnnbench.graph.rewrite import variants

pytestmark = pytest.mark.usefixtures("few_passes")

PROOF = ["check.md", "check.npz", "check.py"]
QUICK = ["--runs", "2", "--output", "out"]
ODD = "<b>=a/../é"
# Runs the printed lines where nothing but one framework can be imported.
USER = """
import sys, numpy
sys.modules.update(dict.fromkeys(["rnnbench", "onnx", "{absent}"]))
given = dict(numpy.load("inputs.npz"))
{lines}
numpy.testing.assert_allclose({call}, numpy.load("wanted.npy"), atol=1e-6)
"""


@pytest.fixture
def net():
    states = Cell(name=ODD, order=(0, 2, 1, 3)).unroll(steps_of(3), 4, [S.var("h"), S.var("c")])
    scores = S.FullyConnected(S.concat(*(x[0] for x in states), dim=0), num_hidden=5, name="top")
    return graphs.save(S.SoftmaxOutput(scores), "net", data=(3, 2, 4))


@pytest.mark.slow
def test_all_variants_verify_and_the_saved_files_need_only_their_framework(net):
    needs.packages("onnx", "onnxruntime", "torch", "safetensors")
    before = {x: Path(x).read_bytes() for x in os.listdir()}
    options = ["--input", "data=3,1..2,4", "--variants", "all", "--save", 'it"s', *QUICK]
    done = cli(["model", "net", *options])
    assert done.returncode == 0, done.stdout + done.stderr
    assert [row["status"] for row in csv_rows()] == ["ok"] * 10
    assert f"{ODD}_h2h_weight: LSTM, 3 steps, 4 inputs, 4 hidden, unrolled; fused" in done.stdout
    assert "<b>=" not in Path("out/report.html").read_text()
    assert Path("out/curve-size.png") in rnnbench.plot("out")
    assert sorted(os.listdir('it"s')) == [
        *PROOF,
        "fused-0000.params",
        "fused-symbol.json",
        *("model.onnx", "model.py", "model.safetensors"),
    ]
    assert {x: Path(x).read_bytes() for x in before} == before

    np.savez("inputs", **net.inputs())
    np.save(
        "wanted",
        graphs.tensors(net, "original")[f"output 1 ({net.graph.heads[0].node.name}) on input 1"],
    )
    for variant, last, absent, call in (
        ("fused", "net.hybr", "onnxruntime", "net(*map(mx.nd.array, given.values())).asnumpy()"),
        ("onnxruntime", "session =", "mxnet", "session.run(None, given)[0]"),
    ):
        pattern = rf"^Saved {variant},.*?To load it:\n(.*?^{last}[^\n]*)"
        printed = re.search(pattern, done.stdout, re.DOTALL | re.MULTILINE)[1]
        code = USER.format(lines=printed, absent=absent, call=call)
        assert cli(["-c", code], [sys.executable]).returncode == 0


def test_a_wrong_rewrite_is_a_mismatch_and_is_not_saved(net):
    needs.packages("onnx", "onnxruntime")
    # Both variants share the fault, so they agree with each other.
    swapped = plant(
        "graph.rewrite.steps",
        '(*x["admit"]), read(*x["forget"])',
        '(*x["forget"]), read(*x["admit"])',
    )
    options = ["--input", "data=3,2,4", "--variants", "fused,onnxruntime", "--save", "faster"]
    done = cli(["model", "net", *options, *QUICK], **swapped)
    assert done.returncode == 1
    assert [row["status"] for row in csv_rows()] == ["mismatch"] * 2
    assert "fused is not saved" in done.stdout
    assert not Path("faster").exists()


@pytest.mark.slow
def test_a_full_disk_keeps_the_measurement_and_resuming_saves():
    wide = S.FullyConnected(S.var("data"), num_hidden=1000)
    graphs.save(S.sum(wide, axis=1), "net", data=(1, 1000))
    options = ["--input", "data=1,1000", "--save", "faster", *QUICK]
    done = cli(["model", "net", *options], LARGEST_FILE="1500000")
    assert done.returncode == 2
    assert "cannot write fused-0000.params: File too large" in done.stderr
    assert "--resume out" in done.stdout
    assert not Path("faster").exists()
    before = by_variant()["fused"]
    assert (before["status"], bool(before["speedup"])) == ("ok", True)
    assert cli("--resume out").returncode == 0
    assert sorted(os.listdir("faster")) == [*PROOF, "fused-0000.params", "fused-symbol.json"]
    assert by_variant()["fused"]["speedup"] == before["speedup"]


def test_an_operator_that_has_no_translation_is_named():
    needs.packages("onnx", "onnxruntime")
    from rnnbench.graph.writers.onnx_file import Unsupported, export

    with pytest.raises(Unsupported, match="no translation for gammaln"):
        export(graphs.rewritten(graphs.model_of(S.gammaln(S.var("data")), data=(2,))))


def test_a_changed_model_is_not_resumed(net):
    assert not rnnbench.run_model("net", {"data": (3, 2, 4)}, budget="1s", output="out").complete
    Path("net-0000.params").write_bytes(Path("net-0000.params").read_bytes()[:-1] + b"?")
    with pytest.raises(rnnbench.UsageError, match=r"net-0000\.params has changed"):
        rnnbench.resume("out")


class Net(mx.gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.cell, self.layer = mx.gluon.rnn.LSTMCell(4), mx.gluon.rnn.GRU(3, layout="NTC")
        self.norm, self.unused = mx.gluon.nn.BatchNorm(axis=2), mx.gluon.nn.Dense(1, in_units=1)
        self.initialize(mx.init.Uniform(0.5))

    def hybrid_forward(self, F, x, states):
        output, states = self.cell.unroll(3, x, states, merge_outputs=True)
        return self.layer(self.norm(output)), states


@pytest.fixture
def example():
    x, h, c = (mx.nd.random.normal(shape=shape) for shape in ((2, 3, 5), (2, 4), (2, 4)))
    return x, [h, c]


def test_a_live_block_is_trained_verified_and_profiled(example):
    block = Net()
    block(*example)
    results = rnnbench.run_model(
        block, example, mode="training", explain=True, runs=2, output="out"
    )
    assert [row["status"] for row in by_variant().values()] == ["ok", "ok"]
    assert "The recurrent parts take" in " ".join(repr(results).split())
    original = results._run.cases[0].measurements[0].explanation.operators
    calls = {(x.operator, x.category): x.calls for x in original}
    assert calls["FullyConnected", "recurrent parts"] == 6
    assert calls["BatchNorm", "other operators"] == 1


def test_a_fused_block_is_called_as_the_original_is(example):
    block = Net()
    fused = fuse(block, *example)
    assert len(list(fused.collect_params())) == 6
    for given in (example, (example[0][:1], [each[:1] for each in example[1]])):
        (got, (_, got_c)), (wanted, (_, wanted_c)) = fused(*given), block(*given)
        graphs.assert_same(
            *({0: x.asnumpy(), 1: c.asnumpy()} for x, c in ((got, got_c), (wanted, wanted_c)))
        )


def test_a_block_fused_for_training_keeps_its_trainer_and_checkpoints(example):
    plain, block = Net(), Net()
    plain(*example)
    plain.save_parameters("start.params")
    block.load_parameters("start.params")
    trainers = [
        mx.gluon.Trainer(x.collect_params(), "sgd", {"learning_rate": 0.1}) for x in (plain, block)
    ]
    for name, net, trainer in zip(
        "ab", (plain, fuse(block, *example, training=True)), trainers, strict=True
    ):
        for _ in range(3):
            with mx.autograd.record():
                loss = net(*example)[0].square().sum()
            loss.backward()
            trainer.step(1, ignore_stale_grad=True)
        mx.nd.waitall()  # BatchNorm moves its running mean in backward, unknown to the engine
        net.save_parameters(f"{name}.params")
    start, a, b = (
        {k: v.asnumpy() for k, v in mx.nd.load(f"{x}.params").items()} for x in ("start", *"ab")
    )
    assert np.abs(a["cell.h2h_weight"] - start["cell.h2h_weight"]).max() > 1e-3
    graphs.assert_same(b, a)
    net.load_parameters("start.params")
    np.testing.assert_array_equal(block.cell.h2h_weight.data().asnumpy(), start["cell.h2h_weight"])


def test_fuse_refuses_what_it_cannot_prove(example, monkeypatch):
    with pytest.raises(ValueError, match="give example inputs"):
        fuse(Net())
    with pytest.raises(ValueError, match="not a HybridBlock"):
        fuse(lambda x: x, example[0])
    right = variants.fused

    def wrong(program, training):
        graph, weights = right(program, training)
        return variants.Program(graph, {name: 1.01 * x for name, x in weights.items()})

    monkeypatch.setattr(variants, "fused", wrong)
    with pytest.raises(ValueError, match="does not compute what the original does"):
        fuse(Net(), *example)
