"""Builds real recurrent graphs from public packages, with random weights, and converts each.

    python -m venv real && real/bin/pip install '.[onnx,torch]' numpy==1.23.5 \
        'gluonts[mxnet]==0.16.3' cython wheel pillow pyyaml portalocker sacrebleu sacremoses
    real/bin/pip install --no-deps --no-build-isolation gluonnlp==0.10.0 cnocr==1.2.3 \
        gluoncv==0.10.5.post0 sockeye==1.18.106
    real/bin/python scripts/real_models.py [NAME...] [--to torch] [--keep DIR]

Beside `convert`'s own checks, each file is compared here with the original, run by MXNet's executor
at three batch sizes. That comparison shares no code with rnnbench.
"""

import argparse
import collections
import collections.abc
import runpy
import sys
import tempfile
import time
import types
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import mxnet as mx
import numpy as np
import onnxruntime
from mxnet import gluon

import rnnbench

S = mx.sym
Shapes = Callable[[int], dict[str, tuple[int, ...]]]
"""From a batch size to each input's shape."""
Model = tuple[S.Symbol, Shapes]
STEPS, WORDS, BATCH = 12, 50, 4


def traced(block: gluon.HybridBlock, *arguments: object, call: Callable | None = None) -> S.Symbol:
    def flat(value: object) -> list:
        if isinstance(value, list | tuple):
            return [x for each in value for x in flat(each)]
        return [] if value is None else [value]

    return S.Group(flat((call or block)(*arguments)))


def ids(batch: int) -> dict:
    return {"ids": (batch, STEPS)}


def with_lengths(batch: int) -> dict:
    return {"ids": (batch, STEPS), "lengths": (batch,)}


def embedded(width: int = 16) -> S.Symbol:
    return S.Embedding(S.var("ids"), input_dim=WORDS, output_dim=width, name="embed")


def module_language_model(make: Callable) -> Model:
    outputs, _ = make().unroll(STEPS, embedded(), merge_outputs=True)
    scores = S.FullyConnected(S.Reshape(outputs, shape=(-3, 0)), num_hidden=WORDS)
    return S.softmax(scores), ids


def _stack(*cells: object) -> object:
    stack = mx.rnn.SequentialRNNCell()
    for cell in cells:
        stack.add(cell)
    return stack


def convolutional_cell() -> Model:
    cell = gluon.contrib.rnn.Conv2DLSTMCell((2, 6, 6), 3, 3, 3, i2h_pad=1)
    outputs, _ = cell.unroll(3, S.var("frames"), merge_outputs=True)
    return outputs, lambda n: {"frames": (n, 3, 2, 6, 6)}


def zoo_with_lstm(name: str) -> Model:
    """The usual OCR layout: columns of image features as steps."""
    features = gluon.model_zoo.vision.get_model(name).features[:-2](S.var("image"))
    columns = S.transpose(S.max(features, axis=2), (2, 0, 1))
    outputs, _ = mx.rnn.FusedRNNCell(32, 2, bidirectional=True).unroll(
        1, columns, layout="TNC", merge_outputs=True
    )
    return S.log_softmax(S.FullyConnected(outputs, num_hidden=11, flatten=False)), lambda n: {
        "image": (n, 3, 64, 128)
    }


def cnocr_model(name: str) -> Model:
    # Only these packages' pretrained models and augmenters need OpenCV.
    sys.modules.setdefault("cv2", types.ModuleType("cv2"))
    sys.modules.setdefault("gluoncv", _without_init("gluoncv"))
    sys.modules.setdefault("gluoncv.model_zoo", _without_init("gluoncv", "model_zoo"))
    sys.modules.setdefault("cnocr", _without_init("cnocr"))
    from cnocr.hyperparams.cn_hyperparams import CnHyperparams
    from cnocr.symbols.crnn import gen_network

    settings = CnHyperparams()
    settings._loss_type, settings._num_classes = None, 40
    return gen_network(name, settings)[0], lambda n: {"data": (n, 1, 32, 280)}


def _without_init(package: str, *inner: str) -> types.ModuleType:
    module = types.ModuleType(".".join([package, *inner]))
    module.__path__ = [str(Path(mx.__file__).parents[1].joinpath(package, *inner))]
    return module


def gluonnlp_language_model(name: str) -> Model:
    from gluonnlp.model import train

    block = getattr(train, name)("lstm", WORDS, 16, 16, 2, tie_weights=True)
    states = [S.zeros((2, 0, 16))] * 2 if name == "StandardRNN" else [[S.zeros((1, 0, 16))] * 2] * 2
    return traced(block, S.transpose(S.var("ids")), states)[0], ids


def gluonnlp_cell(kind: str) -> Model:
    import gluonnlp as nlp

    if kind == "projection":
        cell = nlp.model.LSTMPCellWithClip(16, 8, cell_clip=3, projection_clip=3, input_size=16)
        states = [S.zeros((0, 8)), S.zeros((0, 16))]
        outputs, final = cell.unroll(
            STEPS, embedded(), states, merge_outputs=True, valid_length=S.var("lengths")
        )
        return S.Group([outputs, *final]), with_lengths
    cell = gluon.rnn.BidirectionalCell(gluon.rnn.GRUCell(8), gluon.rnn.GRUCell(8))
    states, lengths = [S.zeros((0, 8))] * 2, S.var("lengths")
    memory, _ = cell.unroll(STEPS, embedded(), states, merge_outputs=True, valid_length=lengths)
    mask = S.expand_dims(S.SequenceMask(S.ones_like(S.sum(memory, 2)), lengths, True, axis=1), 1)
    attention = nlp.model.attention_cell._get_attention_cell(kind, units=16, num_heads=2)
    return traced(attention, S.mean(memory, 1, keepdims=True), memory, memory, mask), with_lengths


def sockeye_model(cell: str, attention: str, lhuc: bool = False) -> Model:
    """The training graph: an encoder, attention and a decoder that is fed the target."""
    vars(collections).setdefault("Iterable", collections.abc.Iterable)
    from sockeye import decoder, encoder, rnn, rnn_attention

    config = partial(rnn.RNNConfig, cell, 16, 2, 0.0, 0.0, residual=True, lhuc=lhuc)
    source = encoder.get_encoder(encoder.RecurrentEncoderConfig(config(), reverse_input=False))
    lengths = S.var("lengths")
    memory, lengths, _ = source.encode(embedded(), lengths, STEPS)
    looking = rnn_attention.AttentionConfig(attention, 16, False, 16, 16, False, num_heads=2)
    target = decoder.get_decoder(decoder.RecurrentDecoderConfig(STEPS, config(), looking))
    words = S.Embedding(S.var("target_ids"), input_dim=WORDS, output_dim=16)
    decoded = target.decode_sequence(memory, lengths, STEPS, words, S.var("unused"), 5)
    scores = S.FullyConnected(
        decoded[0] if isinstance(decoded, tuple) else decoded, num_hidden=WORDS, flatten=False
    )
    return S.softmax(scores), lambda n: with_lengths(n) | {"target_ids": (n, 5)}


def gluonts_model(name: str) -> Model:
    from gluonts.mx.block.encoder import RNNEncoder
    from gluonts.mx.block.rnn import RNN
    from gluonts.mx.model.lstnet._network import LSTNetPredict

    if name == "rnn":
        return traced(RNN("gru", 16, 2, bidirectional=True), S.var("series")), lambda n: {
            "series": (n, STEPS, 3)
        }
    if name == "encoder":
        block = RNNEncoder("lstm", 16, 2, True)
        return traced(block, S.var("series"), S.var("static"), S.var("dynamic")), lambda n: {
            "series": (n, STEPS, 1)
        }
    block = LSTNetPredict(
        num_series=5, channels=8, kernel_size=3, rnn_cell_type="gru", rnn_num_layers=1,
        rnn_num_cells=8, skip_rnn_cell_type=name, skip_rnn_num_layers=1, skip_rnn_num_cells=4,
        skip_size=4, ar_window=6, context_length=24, lead_time=0, prediction_length=2,
        dropout_rate=0.1, output_activation="tanh", scaling=True, dtype=np.float32,
    )  # fmt: skip
    shapes = lambda n: dict.fromkeys(("series", "observed"), (n, 5, 24))  # noqa: E731
    return traced(block, S.var("series"), S.var("observed")), shapes


def deepar_training(cell: str) -> Model:
    """Up to the distribution's parameters: its samplers are not among ONNX's."""
    from gluonts.mx.distribution import GaussianOutput
    from gluonts.mx.model.deepar._network import DeepARTrainingNetwork

    block = DeepARTrainingNetwork(
        num_layers=2, num_cells=16, cell_type=cell, history_length=15, context_length=8,
        prediction_length=4, distr_output=GaussianOutput(), dropout_rate=0.1, lags_seq=[1, 2, 7],
        cardinality=[WORDS], embedding_dimension=[3],
    )  # fmt: skip
    sizes = {
        "ids": (1,),
        "static": (1,),
        "past_time": (15, 2),
        "past": (15,),
        "past_observed": (15,),
    }
    sizes |= {"past_is_pad": (15,), "future_time": (4, 2), "future": (4,), "future_observed": (4,)}
    found = block.distribution(*map(S.var, sizes))
    outputs = [found.base_distribution.mu, found.base_distribution.sigma, found.scale]
    return S.Group(outputs), lambda n: {name: (n, *rest) for name, rest in sizes.items()}


def fixed_batch() -> Model:
    """As MXNet's early examples were written, with the batch in the graph."""
    cell = mx.rnn.LSTMCell(16)
    outputs, _ = cell.unroll(STEPS, embedded(), [S.zeros((BATCH, 16))] * 2)
    scores = S.FullyConnected(S.concat(*outputs, dim=0), num_hidden=WORDS)
    return S.softmax(S.Reshape(scores, shape=(STEPS, BATCH, WORDS))), ids


R = mx.rnn
_CELLS = {
    "lstm": lambda: _stack(R.LSTMCell(16, "a_"), R.DropoutCell(0.2), R.LSTMCell(16, "b_")),
    "bigru": lambda: R.BidirectionalCell(R.GRUCell(16, "a_"), R.GRUCell(16, "b_")),
    "residual": lambda: _stack(
        R.ResidualCell(R.RNNCell(16)), R.ZoneoutCell(R.GRUCell(16), 0.1, 0.1)
    ),
    "fused": lambda: R.FusedRNNCell(16, 3, "gru", bidirectional=True, dropout=0.2),
}
MODELS: dict[str, Callable[[], Model]] = {
    **{f"mx.rnn-{name}": partial(module_language_model, x) for name, x in _CELLS.items()},
    "gluon-convlstm": convolutional_cell,
    "mx.rnn-fixed-batch": fixed_batch,
    **{
        f"zoo-{x}": partial(zoo_with_lstm, x)
        for x in ("resnet18_v1", "mobilenet0.25", "squeezenet1.1")
    },
    **{
        f"cnocr-{x}": partial(cnocr_model, x)
        for x in ("conv-lite-lstm", "densenet-lite-gru", "conv-lstm")
    },
    **{f"gluonnlp-{x}": partial(gluonnlp_language_model, x) for x in ("StandardRNN", "AWDRNN")},
    **{
        f"gluonnlp-{x}": partial(gluonnlp_cell, x)
        for x in ("projection", "scaled_luong", "normed_mlp", "multi_head")
    },
    "sockeye-lstm-mlp": partial(sockeye_model, "lstm", "mlp"),
    "sockeye-gru-dot": partial(sockeye_model, "gru", "dot", lhuc=True),
    "sockeye-lnlstm-mhdot": partial(sockeye_model, "lnlstm", "mhdot"),
    **{f"gluonts-{x}": partial(gluonts_model, x) for x in ("rnn", "encoder")},
    "gluonts-lstnet": partial(gluonts_model, "lstm"),
    **{f"gluonts-deepar-{x}": partial(deepar_training, x) for x in ("lstm", "gru")},
}


def values(shapes: dict, random: np.random.RandomState) -> dict:
    def drawn(name: str, shape: tuple) -> np.ndarray:
        if name.endswith(("ids", "lengths")):
            return random.randint(1, STEPS + 1 if name == "lengths" else WORDS, shape)
        return (
            random.randint(0, 2, shape)
            if name.endswith(("observed", "pad"))
            else random.randn(*shape)
        )

    return {name: drawn(name, shape).astype("float32") for name, shape in shapes.items()}


def random_weights(symbol: S.Symbol, shapes: dict, random: np.random.RandomState) -> dict:
    arguments, _, states = symbol.infer_shape(**shapes)
    names = symbol.list_arguments() + symbol.list_auxiliary_states()
    found = {}
    for name, shape in zip(names, arguments + states, strict=True):
        is_scale = name.endswith(("gamma", "_var"))
        bound = np.prod(shape[1:]) ** -0.5 * 1.7 if shape[1:] else 0.2
        found[name] = mx.nd.array(is_scale + random.uniform(-bound, bound, shape))
    return {name: array for name, array in found.items() if name not in shapes}


def in_mxnet(symbol: S.Symbol, weights: dict, inputs: dict) -> list:
    given = weights | {name: mx.nd.array(x) for name, x in inputs.items()}
    sides = symbol.list_arguments(), symbol.list_auxiliary_states()
    arguments, states = ({name: given[name] for name in side} for side in sides)
    return [x.asnumpy() for x in symbol.bind(mx.cpu(), arguments, aux_states=states).forward()]


def converted(to: str, folder: Path) -> Callable[[dict], list]:
    if to == "onnx":
        session = onnxruntime.InferenceSession(folder / "model.onnx")
        return lambda given: session.run(
            None, {x.name: given[x.name] for x in session.get_inputs()}
        )
    import torch

    model = runpy.run_path(str(folder / "model.py"))["load"]().requires_grad_(False)

    def run(given: dict) -> list:
        outputs = model(**{name: torch.tensor(x) for name, x in given.items()})
        return [x.numpy() for x in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


def trial(name: str, to: str, folder: Path) -> str:
    random, (symbol, all_shapes) = np.random.RandomState(0), MODELS[name]()

    def shapes(batch: int) -> dict:
        return {k: x for k, x in all_shapes(batch).items() if k in symbol.list_inputs()}

    weights = random_weights(symbol, shapes(BATCH), random)
    folder.mkdir(parents=True)
    symbol.save(str(folder / "net-symbol.json"))
    mx.nd.save(str(folder / "net-0000.params"), weights)
    began = time.perf_counter()
    rnnbench.convert(folder, shapes(BATCH), to=to, output=folder / "out")
    seconds, error = time.perf_counter() - began, 0.0
    run = converted(to, folder / "out")
    for batch in (1, BATCH, 7):
        inputs = values(shapes(batch), random)
        got = run(inputs)
        if name.endswith("fixed-batch"):  # the original takes one sample as a whole batch of it
            rows = ({"ids": np.tile(row, (BATCH, 1))} for row in inputs["ids"])
            wanted = [np.stack([in_mxnet(symbol, weights, x)[0][:, 0] for x in rows], axis=1)]
        else:
            wanted = in_mxnet(symbol, weights, inputs)
        for a, b in zip(got, wanted, strict=True):
            assert a.shape == b.shape, f"shape {a.shape}, not {b.shape}"
            error = max(error, np.abs(a - b).max() / np.abs(b).max())
    assert error < 1e-4, f"differs by {error:.1e}"
    return f"checked in {seconds:.0f} s; error {error:.1e} at batches 1, {BATCH} and 7"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODELS))
    parser.add_argument("--to", choices=["onnx", "torch"], default="onnx")
    parser.add_argument("--keep", metavar="DIR", help="leave the files there")
    options, failures = parser.parse_args(), 0
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        for each in options.names or MODELS:
            try:
                outcome = trial(each, options.to, Path(options.keep or scratch, each))
            except Exception as problem:
                outcome, failures = f"FAILED: {type(problem).__name__}: {problem}", failures + 1
            print(f"| {each} | {outcome} |", flush=True)
    sys.exit(bool(failures))
