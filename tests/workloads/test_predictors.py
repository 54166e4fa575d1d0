"""GluonTS predictors. Only the first test needs GluonTS; the others write its folders."""

import ast
import json
import re
from pathlib import Path

import graphs
import needs
import numpy as np
import pytest
from graphs import Cell, S, mx
from running import cli

import rnnbench
from rnnbench.graph.ir.sizes import Sizes
from rnnbench.graph.rewrite.lags import shorten_lags
from rnnbench.graph.runtime.network import Network

FIELDS = ["feat_static_real", "past_time_feat", "past_target", "past_is_pad"]
AFTERWARDS = """
import numpy as np, rnnbench
from pathlib import Path
from gluonts.model.predictor import Predictor

wanted = np.array([x.samples for x in predictor.predict(dataset, num_samples=2000)])
np.save("wanted", wanted)
Path("classes").mkdir()
predictor.serialize(Path("classes"))
Path("graph").mkdir()
predictor.as_symbol_block_predictor(dataset=dataset).serialize(Path("graph"))
rnnbench.convert("graph", to="mxnet", output="fused")
fused = Predictor.deserialize(Path("fused/predictor"))
np.save("fused", [x.samples for x in fused.predict(dataset, num_samples=2000)])
"""
IN_THE_SERVICE = """
import numpy as np
from gluonts.evaluation import make_evaluation_predictions

assert len(list(make_evaluation_predictions(dataset, predictor, num_samples=7)[0])) == len(dataset)
np.save("converted", [x.samples for x in predictor.predict(dataset, num_samples=2000)])
"""


@pytest.mark.slow
def test_the_manuals_page_takes_a_predictor_to_a_service_without_mxnet():
    page = (needs.ROOT / "docs/reference/gluonts.md").read_text()
    dataset, converting, serving = re.findall(r"```py\n(.*?)```", page, re.S)
    blocked = "import sys; sys.modules.update(mxnet=None, rnnbench=None)\n"
    for code in (dataset + converting + AFTERWARDS, blocked + dataset + serving + IN_THE_SERVICE):
        done = cli(["-c", code], [needs.gluonts()])
        assert done.returncode == 0, done.stderr
    assert "loading the predictor without MXNet" in Path("out/check.md").read_text()
    wanted, *others = (np.load(f"{name}.npy") for name in ("wanted", "fused", "converted"))
    bounds = np.quantile(wanted, [0.1, 0.5, 0.9], axis=1, keepdims=True)
    for samples in others:
        assert samples.shape == wanted.shape
        # Each of 2,000 draws on both sides, so a share's sd is at most 0.016.
        assert np.abs((samples < bounds).mean(2).T - [0.1, 0.5, 0.9]).max() < 0.08
    refused = cli("convert classes --output never")
    assert refused.returncode == 2 and "holds no graph" in refused.stderr
    pasted = ast.parse(refused.stderr.partition("with your dataset: ")[2])
    assert "deserialize(pathlib.Path('classes'))" in ast.unparse(pasted)


def test_a_predictor_that_needs_mxnet_to_load_is_refused():
    from rnnbench.base.errors import Unsupported
    from rnnbench.graph.checks.predictor_check import check_loads

    Path("predictor.py").write_text("def load():\n    import mxnet\n")
    with pytest.raises(Unsupported, match=r"does not load without MXNet: .*mxnet"):
        check_loads(".")


def step(name, **arguments):
    return {"__kind__": "instance", "class": f"gluonts.transform.{name}", "kwargs": arguments}


def folder(*steps):
    """Its graph takes 3 static features, and 2 features at each of 5 steps."""
    static, features, target = (S.var(f"data{n}") for n in range(3))
    rows = S.concat(features, S.expand_dims(target, 2), dim=2)
    steps_in = [S.concat(x, static) for x in S.split(rows, 5, squeeze_axis=True)]
    last = Cell().unroll(steps_in, 6, [S.zeros((0, 4))] * 2)[-1][0]
    Path("net").mkdir()
    graphs.save(
        S.expand_dims(last, 1), "net/prediction_net", data0=(2, 3), data1=(2, 5, 2), data2=(2, 5)
    )
    fields = {
        "target_field": "target",
        "is_pad_field": "is_pad",
        "time_series_fields": ["time_feat"],
    }
    splitter = step("InstanceSplitter", past_length=5, future_length=4, **fields)
    documents = {
        "parameters": {"input_names": FIELDS, "batch_size": 2, "prediction_length": 4},
        "input_transform": step("Chain", transformations=[*steps, splitter]),
    }
    for name, document in documents.items():
        Path(f"net/{name}.json").write_text(json.dumps(document))


TWO_FEATURES = step("AddTimeFeatures", output_field="time_feat", time_features=["hour", "day"])


def test_a_folder_gives_its_shapes_and_names_and_none_of_its_classes_is_run():
    needs.packages("onnx", "onnxruntime")
    folder(TWO_FEATURES, {"class": "os.mkdir", "args": ["was run"]})
    done = rnnbench.convert("net", to="mxnet,onnx", output="out")
    assert "feat_static_real (any,3)" in str(done)
    assert json.loads(Path("out/predictor.json").read_text())["input_names"] == FIELDS[:3]
    assert (
        json.loads(Path("out/predictor/parameters.json").read_text())["input_names"] == FIELDS[:3]
    )
    assert not Path("was run").exists()
    with pytest.raises(rnnbench.UsageError, match="would overwrite"):
        rnnbench.convert("net", to="mxnet", output="out")


def test_sizes_that_only_the_dataset_knows_are_asked_for():
    folder(step("VstackFeatures", output_field="time_feat", input_fields=["feat_dynamic_real"]))
    with pytest.raises(rnnbench.UsageError, match="--input past_time_feat=2,5,FEATURES"):
        rnnbench.convert("net", to="mxnet", output="out")
    assert "data0 (any,3)" in str(
        rnnbench.convert("net", {"data1": (2, 5, 2)}, to="mxnet", output="out")
    )


@pytest.mark.parametrize(
    ("file", "name", "size"),
    [("parameters.json", "batch_size", 2), ("input_transform.json", "past_length", 5)],
)
def test_a_size_that_is_not_whole_is_named(file, name, size):
    folder(TWO_FEATURES)
    path = Path("net", file)
    path.write_text(path.read_text().replace(f'"{name}": {size}', f'"{name}": {size}.5'))
    with pytest.raises(rnnbench.UsageError, match=f"{name} in {file} is {size}.5"):
        rnnbench.convert("net", to="mxnet", output="out")


def test_a_transformation_that_needs_mxnet_cannot_leave_it():
    needs.packages("onnx", "onnxruntime")
    folder(TWO_FEATURES, {"class": "gluonts.mx.model.Splitter"})
    with pytest.raises(rnnbench.ConversionError, match="Splitter outside its network"):
        rnnbench.convert("net", output="out")


def test_lags_are_read_without_copying_the_history():
    history = S.repeat(S.var("data"), 3, axis=0)
    for _ in range(4):
        lags = S.stack(
            *(S.slice_axis(history, 1, -n, 1 - n or None) for n in (1, 2, 5, 7)), axis=-1
        )
        history = S.concat(history, last := S.tanh(S.FullyConnected(lags, num_hidden=1)), dim=1)
    program = graphs.rewritten(graphs.model_of(last, data=(2, 8)), "original")
    shorter = program._replace(graph=shorten_lags(program.graph, Sizes(program.graph)))
    assert max(x.out().shape[1] for x in shorter.graph.nodes() if x.op in ("Concat", "repeat")) == 1
    data = {"data": np.random.RandomState(0).randn(5, 11).astype("float32")}
    np.testing.assert_allclose(
        *(Network(x, mx.cpu(), False).run(data) for x in (program, shorter)), 1e-6
    )


def test_each_category_may_use_all_of_its_own_table():
    columns = zip(S.split(S.var("data"), 2), (9, 2), strict=True)
    symbol = S.concat(*(S.Embedding(x, input_dim=size, output_dim=3) for x, size in columns))
    np.savez("real", data=[[8, 1], [5, 0]])
    assert (
        "your data"
        in graphs.converted(symbol, "mxnet", {"data": (2, 2)}, data="real.npz")["checked"]
    )
