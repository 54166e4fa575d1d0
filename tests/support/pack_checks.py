"""Checks of `pack` and `layerwise`, run as a script so that either MXNet can run them."""

import itertools

import numpy as np

from rnnbench.base.mxnet_api import IS_V2, gluon_array, mx
from rnnbench.gluon import layerwise, pack, user_blocks

rnn = mx.gluon.rnn
x = gluon_array(np.random.RandomState(0).rand(3, 4, 5).astype("float32"), mx.cpu())


def ready(layer):
    layer.initialize(mx.init.Uniform(0.3))
    layer(x)
    return layer


def same(a, b):
    return np.allclose(a.asnumpy(), b.asnumpy(), atol=1e-6)


def refusal(layer):
    try:
        pack(layer)
    except ValueError as error:
        return str(error)
    return "accepted"


def drawn(*shape):
    return gluon_array(np.random.RandomState(1).rand(*shape).astype("float32"), mx.cpu())


def agree(block, layer, shape):
    batch = shape[layer._layout.index("N")]
    states = [drawn(*each.shape) for each in block.begin_state(batch)]
    (got, finals), (wanted, wanted_finals) = (f(drawn(*shape), states) for f in (block, layer))
    pairs = zip([got, *finals], [wanted, *wanted_finals], strict=True)
    return all(a.shape == b.shape and same(a, b) for a, b in pairs)


# Layers as small as these would not be padded.
user_blocks._LEAST_PADDED_WEIGHTS = 0
SHAPES = [(3, 4, 5), (5, 7, 5), (1, 1, 5), (7, 5, 5), (8, 2, 5)]
layers = [rnn.LSTM(6, 2, bidirectional=True), rnn.GRU(6, layout="NTC"), rnn.RNN(6)]
for layer, convert in itertools.product(map(ready, layers), (pack, layerwise)):
    block = convert(layer)
    assert same(block(x), layer(x))
    assert all(agree(block, layer, shape) for shape in SHAPES)

    # Prepared weights must not go stale when the parameter changes, at any shape.
    block.save_parameters("packed.params")
    with mx.autograd.record():
        loss = block(x).sum()
    loss.backward()
    assert agree(block, layer, SHAPES[1])
    mx.gluon.Trainer(block.collect_params(), "sgd", {"learning_rate": 0.1}).step(1)
    assert not any(agree(block, layer, shape) for shape in SHAPES[:2])
    block.load_parameters("packed.params")
    assert all(agree(block, layer, shape) for shape in SHAPES[:2])
    block.rnn_param.data()[:] = 0.1
    assert not agree(block, layer, SHAPES[1])

# Many lengths share a few graphs, which calls at the steady shape do not discard.
block = pack(layer)
for steps in [*range(1, 33)] * 4:
    assert agree(block, layer, (1, 1, 5)) and agree(block, layer, (steps, 1, 5))
assert 5 <= len(block._compiled.by_key[None, True].padded) <= 9
block.hybridize()
assert dict(block._flags)["static_shape"]

projected = ready(rnn.LSTM(6, 2, projection_size=3))
assert all(agree(pack(projected), projected, shape) for shape in SHAPES[:1])

layer = ready(rnn.LSTM(6, 2, bidirectional=True, dropout=0.5))
block, lengths = layerwise(layer), gluon_array(np.array([3, 1, 2, 3], "int32"), mx.cpu())
for padded in (x, drawn(5, 4, 5)):
    output, (h, c) = block(padded, block.begin_state(4), lengths)
    alone, (h_alone, c_alone) = layer(padded[:2, 2:3], layer.begin_state(1))
    assert same(output[:2, 2:3], alone) and same(h[:, 2:3], h_alone) and same(c[:, 2:3], c_alone)
    assert not output.asnumpy()[2:, 2].any()
with mx.autograd.record():
    assert not same(block(x), block(x))

holder = mx.gluon.Block()
holder.layer = layer
holder.layer = pack(holder.layer)
assert same(holder.layer(x), layer(x))

assert "sequence lengths" in refusal(rnn.LSTM(6, use_sequence_length=True))
assert "state clipping" in refusal(rnn.LSTM(6, state_clip_min=-1, state_clip_max=1))
assert "no weights yet" in refusal(rnn.GRU(6))
assert "not a GRUCell" in refusal(rnn.GRUCell(6))
if not IS_V2:
    frozen = ready(rnn.GRU(6))
    frozen.l0_i2h_weight.grad_req = "null"
    assert "grad_req" in refusal(frozen)
    for convert in (pack, layerwise):
        model = mx.gluon.nn.HybridSequential()
        model.add(convert(layer))
        model.hybridize()
        assert same(model(x), layer(x))
print("all checked")
