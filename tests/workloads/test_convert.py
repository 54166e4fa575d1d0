"""`convert` as a user meets it: the files, their checks, and what is said when it cannot."""

import os
import signal
import sys
import zipfile
from pathlib import Path

import graphs
import needs
import numpy as np
import pytest
from graphs import Cell, S, mx, steps_of
from running import cli, finish, plant, start, wait_until

import rnnbench
from rnnbench.measure.environment import host

ODD = 'in/put "1"=é\n'
PROOF = ["check.md", "check.npz", "check.py"]
WITHOUT = """
import runpy, sys
sys.modules.update(dict.fromkeys({!r}))
runpy.run_path("out/check.py", run_name="__main__")
"""


@pytest.fixture(autouse=True)
def with_onnx():
    needs.packages("onnx", "onnxruntime")


def tagger(data="data", head=S.softmax):
    steps = S.split(S.var(data), 3, axis=0, squeeze_axis=True)
    last = Cell().unroll(list(steps), 4, [S.zeros((0, 4))] * 2)[-1][0]
    return head(S.FullyConnected(last, num_hidden=5, name="scores"), name="tags *")


def session():
    import onnxruntime

    return onnxruntime.InferenceSession("out/model.onnx")


def check(*absent):
    return cli(["-c", WITHOUT.format(["rnnbench", "onnx", *absent])], [sys.executable])


def test_the_files_keep_their_names_take_any_batch_and_prove_themselves():
    import onnx

    symbol = tagger(ODD)
    model = graphs.save(symbol, "net", **{ODD: (3, 1, 4)})
    given = ["--input", f"{ODD}=3,1,4", "--free", f"{ODD}:0"]
    done = cli(["convert", "net", *given, "--to", "mxnet,onnx", "--output", "out"])
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(os.listdir("out")) == [
        *PROOF,
        "fused-0000.params",
        "fused-symbol.json",
        "model.onnx",
    ]
    described = [(x.name, x.shape) for x in session().get_inputs() + session().get_outputs()]
    assert described == [(ODD, ["steps", "batch", 4]), ("tags *_output", ["batch", 5])]
    data = np.random.RandomState(0).randn(3, 6, 4).astype("float32")
    given = {k: mx.nd.array(x) for k, x in (model.weights | {ODD: data}).items()}
    wanted = symbol.bind(mx.cpu(), given).forward()[0].asnumpy()
    np.testing.assert_allclose(session().run(None, {ODD: data})[0], wanted, atol=1e-6)
    page = Path("out/check.md").read_text()
    assert "tags \\*\\_output" in page and "(3,2,4); " in page and "(3,3,4); " in page

    assert check().stdout.count("agrees") == 2
    assert check("mxnet").returncode == check("onnxruntime").returncode == 0
    assert check("mxnet", "onnxruntime").returncode == 1
    saved = onnx.load("out/model.onnx")
    [weight] = (x for x in saved.graph.initializer if x.name == "scores_bias")
    changed = onnx.numpy_helper.to_array(weight) + np.float32([0.01, 0, 0, 0, 0])
    weight.CopyFrom(onnx.numpy_helper.from_array(changed, weight.name))
    onnx.save(saved, "out/model.onnx")
    done = check("mxnet")
    assert done.returncode == 1 and "DIFFERS" in done.stdout

    again = cli("convert net --input *=3,1,4 --output out")
    assert again.returncode == 2 and "would overwrite" in again.stderr


def test_all_that_cannot_be_written_is_listed_with_a_head_and_the_other_format_is_kept():
    def head(x, name):
        return S.gammaln(S.gamma(S.exp(x, name="last good"), name="g1"), name="g2")

    graphs.save(tagger(head=head), "net", data=(3, 2, 4))
    done = cli("convert net --input data=3,2,4 --to onnx,mxnet --output out")
    assert done.returncode == 1
    assert done.stderr == (
        "rnnbench: onnx is not written: ONNX has no translation for gamma (node g1); "
        "gammaln (node g2); to stop before that, try --head 'last good'\n"
    )
    assert sorted(os.listdir("out")) == [*PROOF, "fused-0000.params", "fused-symbol.json"]
    assert rnnbench.convert("net", {"data": (3, 2, 4)}, head="last good", output="cut").ok
    with pytest.raises(rnnbench.ConversionError, match="gammaln") as raised:
        rnnbench.convert("net", {"data": (3, 2, 4)}, output="a/b")
    assert not raised.value.conversion.files and not Path("a").exists()


def test_a_runtime_that_crashes_costs_only_its_own_format():
    graphs.save(tagger(), "net", data=(3, 2, 4))
    crash = plant(
        "graph.writers.onnx_file", "return export(program, interface)", "__import__('os').abort()"
    )
    done = cli("convert net --input data=3,2,4 --to mxnet,onnx --output out", **crash)
    assert done.returncode == 1 and "Saved mxnet" in done.stdout
    assert done.stderr.startswith("rnnbench: onnx is not written: the worker crashed")
    assert sorted(os.listdir("out")) == [*PROOF, "fused-0000.params", "fused-symbol.json"]
    assert check().stdout.startswith("mxnet: agrees")


def test_a_live_block_is_converted_and_checked_on_real_data():
    net = mx.gluon.rnn.GRU(6, 2, bidirectional=True, input_size=3)
    net.initialize()
    np.savez("real", data=np.random.RandomState(0).randn(5, 7, 3))
    done = rnnbench.convert(net, (5, 2, 3), data="real.npz", output="out")
    assert "your data" in str(done) and Path("out/model.onnx").absolute() in done.files
    x = mx.nd.random.normal(shape=(9, 4, 3))
    np.testing.assert_allclose(
        session().run(None, {"data": x.asnumpy()})[0], net(x).asnumpy(), atol=1e-6
    )


@pytest.mark.parametrize("to", ["onnx", "onnx-int8"])
def test_no_value_of_the_users_is_stored_and_the_check_still_repeats(to):
    """The positions are of a kind whose valid values only the user's example shows."""
    rows = S.gather_nd(S.var("table", shape=(50, 4)), S.var("places", dtype="int32"))
    graphs.save(S.FullyConnected(rows * S.var("x"), num_hidden=3), "net", places=(1, 6), x=(6, 4))
    draw = np.random.RandomState(1)
    example = {"places": draw.permutation(50)[None, :6], "x": draw.randn(6, 4).astype("float32")}
    real = {"places": draw.randint(10, 50, (1, 18)), "x": draw.randn(18, 4).astype("float32")}
    np.savez("real", **real)
    assert "your data" in str(
        rnnbench.convert("net", example, data="real.npz", to=to, output="out")
    )
    stored = [x for name, x in np.load("out/check.npz").items() if "input" in name]
    assert stored and not any(x.any() for x in stored if x.dtype.kind == "i")
    assert not any(np.isin(x, [*example["x"], *real["x"]]).any() for x in stored)
    assert "agrees on" in check().stdout


def test_data_past_the_limit_is_refused_before_it_is_inflated():
    graphs.save(tagger(), "net", data=(3, 2, 4))
    with zipfile.ZipFile("real.npz", "w") as archive:
        archive.writestr("data.npy", "")
        archive.getinfo("data.npy").file_size = 3 * 2**30
    with pytest.raises(rnnbench.UsageError, match=r"holds 3(\.0+)? GB, and the limit is 512 MB"):
        rnnbench.convert("net", {"data": (3, 2, 4)}, data="real.npz", output="out")


def test_a_model_that_would_not_fit_is_refused_before_it_is_built(monkeypatch):
    monkeypatch.setattr(host, "available_memory", lambda: 2**28)
    graphs.save(tagger(), "net", data=(3, 2, 4))
    with pytest.raises(rnnbench.UsageError, match=r"needs about .* GB of memory, and 0\.2 GB"):
        rnnbench.convert("net", {"data": (3, 10**6, 4)}, output="out")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("net --input data=3,2,4", "try --output"),
        ("net --input data=3,2,4 --to onxx --output out", "onnx"),
        (
            "net --output out",
            "try rnnbench convert net --input data=3,BATCH,FEATURES --to onnx --output out",
        ),
        ("bare --input data=3,2,4 --output out", "no weights were found"),
    ],
)
def test_wrong_usage_exits_with_2_and_writes_nothing(arguments, message):
    graphs.save(tagger(), "net", data=(3, 2, 4))
    tagger().save("bare-symbol.json")
    done = cli(f"convert {arguments}")
    assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 1
    assert not Path("out").exists()


def test_an_interruption_leaves_nothing():
    graphs.save(Cell().unroll(steps_of(300), 4)[-1][0], "net", data=(300, 2, 4))
    process = start("convert net --input data=300,2,4 --output out")
    wait_until(lambda: list(Path().glob("out/.rnnbench-*/model.onnx")))
    process.send_signal(signal.SIGINT)
    assert finish(process).returncode == 130
    assert not Path("out").exists()
