"""Checks of `rnnbench.gluon.pack`, run as a script so that either MXNet can run them."""

import numpy as np

from rnnbench.gluon import pack
from rnnbench.worker.frameworks.mxnet_adapter import IS_V2, gluon_array, mx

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


for layer in map(ready, [rnn.LSTM(6, 2, bidirectional=True), rnn.GRU(6, layout="NTC"), rnn.RNN(6)]):
    block = pack(layer)
    assert same(block(x), layer(x))
    states = [each + 0.5 for each in block.begin_state(3 if layer._layout == "NTC" else 4)]
    (output, finals), (expected, expected_finals) = block(x, states), layer(x, states)
    assert all(
        same(a, b) for a, b in zip([output, *finals], [expected, *expected_finals], strict=True)
    )

    # Prepared weights must not go stale when the parameter changes.
    block.save_parameters("packed.params")
    with mx.autograd.record():
        loss = block(x).sum()
    loss.backward()
    mx.gluon.Trainer(block.collect_params(), "sgd", {"learning_rate": 0.1}).step(1)
    assert not same(block(x), layer(x))
    block.load_parameters("packed.params")
    assert same(block(x), layer(x))

assert "projection" in refusal(rnn.LSTM(6, projection_size=3))
assert "sequence lengths" in refusal(rnn.LSTM(6, use_sequence_length=True))
assert "state clipping" in refusal(rnn.LSTM(6, state_clip_min=-1, state_clip_max=1))
assert "no weights yet" in refusal(rnn.GRU(6))
assert "not a GRUCell" in refusal(rnn.GRUCell(6))
if not IS_V2:
    frozen = ready(rnn.GRU(6))
    frozen.l0_i2h_weight.grad_req = "null"
    assert "grad_req" in refusal(frozen)
    model = mx.gluon.nn.HybridSequential()
    model.add(pack(layer))
    model.hybridize()
    assert same(model(x), layer(x))
print("all checked")
