"""Models for `adversary.py`, composed from the idioms that people use.

Each is a function of its batch and length, so plain MXNet gives the truth at any size. Inside a
model a sequence is always (steps, batch, width).
"""

import math
import random

import numpy as np

vars(np).setdefault("bool", bool)  # MXNet needs this under NumPy 1.24 and later
import mxnet as mx  # noqa: E402
from mxnet.gluon import nn, rnn  # noqa: E402

WIDTH, VOCABULARY = 6, 300


def _convolved(net, F, x):
    return F.transpose(
        net.layer("conv", nn.Conv1D, 4, 3, padding=1)(F.transpose(x, (1, 2, 0))), (2, 0, 1)
    )


def _embedded(net, F, x):
    return net.layer("embed", nn.Embedding, VOCABULARY, 4)(x)


# What each takes, and what it makes of it.
FRONTS = {
    "plain": ("features", lambda net, F, x: x),
    "scaled": ("features", lambda net, F, x: x / math.sqrt(net.steps)),
    "dense": ("features", lambda net, F, x: F.relu(net.dense("front", 4)(x))),
    "convolved": ("features", _convolved),
    "normed": ("features", lambda net, F, x: net.layer("norm", nn.LayerNorm)(x)),
    "embedded": ("float32", _embedded),
    "embedded int32": ("int32", _embedded),
    "hashed int64": ("int64", lambda net, F, x: _embedded(net, F, x / 7 % 40)),
    "one hot": ("float32", lambda net, F, x: F.one_hot(x % 9, 9)),
}


def _unrolled(make, by_length=False):
    def run(net, F, x):
        lengths = net.lengths if by_length else None
        cell = net.layer("cell", make)
        return cell.unroll(net.steps, x, None, "TNC", True, lengths)[0]

    return run


def _from_zeros_of_the_batch(net, F, x):
    layer = net.layer("stock", rnn.GRU, WIDTH, input_size=4)
    return layer(net.dense("narrow", 4)(x), layer.begin_state(net.batch, func=F.zeros))[0]


def _by_hand(net, F, x):
    h = c = F.zeros((net.batch, WIDTH))
    outputs = []
    for step in F.split(x, net.steps, axis=0, squeeze_axis=True):
        gates = net.dense("own", 4 * WIDTH)(step) + net.dense("fed_back", 4 * WIDTH)(h)
        admit, forget, candidate, emit = F.split(gates, 4)
        c = F.sigmoid(forget + 1.0) * c + F.sigmoid(admit) * F.tanh(candidate)
        h = F.sigmoid(emit) * F.tanh(c)
        outputs.append(h)
    return F.stack(*outputs)


def _both_ways():
    return rnn.BidirectionalCell(rnn.LSTMCell(WIDTH // 2), rnn.LSTMCell(WIDTH // 2))


CELLS = {
    "lstm": _unrolled(lambda: rnn.LSTMCell(WIDTH)),
    "gru": _unrolled(lambda: rnn.GRUCell(WIDTH)),
    "vanilla": _unrolled(lambda: rnn.RNNCell(WIDTH)),
    "both ways": _unrolled(_both_ways),
    "both ways by length": _unrolled(_both_ways, by_length=True),
    "layer": lambda net, F, x: net.layer("stock", rnn.LSTM, WIDTH, 2, input_size=4)(
        net.dense("narrow", 4)(x)
    ),
    "zeros of the batch": _from_zeros_of_the_batch,
    "by hand": _by_hand,
}


def _masked(net, F, y, value):
    return F.SequenceMask(y, net.lengths, use_sequence_length=True, value=value)


def _attended(net, F, y):
    weights = F.softmax(_masked(net, F, net.dense("score", 1)(y), -1e9), axis=0)
    return F.sum(F.broadcast_mul(weights, y), axis=0)


def _under_where(net, F, y):
    return F.max(F.where(_masked(net, F, F.ones_like(y), 0), y, F.ones_like(y) * -1e4), axis=0)


def _positions(net, F, y):
    return F.broadcast_add(y, F.sin(F.arange(net.steps)).reshape((-1, 1, 1)))


POOLS = {
    "none": lambda net, F, y: y,
    "mean": lambda net, F, y: F.mean(y, axis=0),
    "max": lambda net, F, y: F.max(y, axis=0),
    "last": lambda net, F, y: F.SequenceLast(y),
    "last by length": lambda net, F, y: F.SequenceLast(y, net.lengths, use_sequence_length=True),
    "masked": lambda net, F, y: _masked(net, F, y, -1e9),
    "attended": _attended,
    "under where": _under_where,
    "divided by steps": lambda net, F, y: F.sum(y, axis=0) / net.steps,
    "round number": lambda net, F, y: y * (3 / net.steps),
    "divided by batch": lambda net, F, y: y / net.batch,
    "centred on the batch": lambda net, F, y: F.broadcast_sub(y, F.mean(y, 1, keepdims=True)),
    "second half": lambda net, F, y: F.slice_axis(y, 0, net.steps // 2, None),
    "capped": lambda net, F, y: F.mean(
        F.concat(*(f(F.slice(y, (None,), (12,))) for f in (F.relu, F.zeros_like)), dim=0), axis=0
    ),
    "rows": lambda net, F, y: y.reshape((-1, WIDTH)),
    "regrouped": lambda net, F, y: F.softmax(y.reshape((-1, net.batch, WIDTH)), axis=0),
    "positions": _positions,
}
HEADS = {
    "none": lambda net, F, y: y,
    "scores": lambda net, F, y: net.dense("head", 3)(y),
    "softmax": lambda net, F, y: F.softmax(net.dense("head", 3)(F.tanh(y))),
    "log sigmoid": lambda net, F, y: F.log(F.sigmoid(net.dense("head", 3)(F.tanh(y)) * 12)),
    "loss": lambda net, F, y: -F.mean(F.log_softmax(net.dense("head", 3)(F.tanh(y))), axis=-1),
    "by mode": lambda net, F, y: y if mx.autograd.is_training() else F.sigmoid(y),
}
FLAGS = {
    "none": {},
    "frozen": {"grad_req": "null"},
    "slow": {"lr_mult": 0.01},
    "no decay": {"wd_mult": 0},
}
"""For one of the parameters."""


class Model(mx.gluon.HybridBlock):
    def __init__(self, seed):
        super().__init__()
        draw = random.Random(seed)
        self.kinds = [draw.choice(list(each)) for each in (FRONTS, CELLS, POOLS, HEADS, FLAGS)]
        self.layout = draw.choice(["NT", "TN"])
        self.example = draw.choice([1, 2, 4]), draw.choice([4, 6, 10])
        self._values = np.random.RandomState(seed)
        self.takes_lengths = any(
            word in kind
            for kind in self.kinds
            for word in ("length", "masked", "attended", "where")
        )
        mx.random.seed(seed)
        self(*(mx.nd.array(x, dtype=x.dtype) for x in self.inputs(*self.example)))
        flagged = draw.choice(list(self.collect_params().values()))
        for name, value in FLAGS[self.kinds[4]].items():
            setattr(flagged, name, value)

    def __str__(self):
        return "{}; {} at batch {}, steps {}".format(
            ", ".join(self.kinds), self.layout, *self.example
        )

    def layer(self, name, make, *arguments, **options):
        """Made when it is first needed."""
        if not hasattr(self, name):
            setattr(self, name, make(*arguments, **options))
            getattr(self, name).initialize(mx.init.Uniform(0.5))
        return getattr(self, name)

    def dense(self, name, units):
        return self.layer(name, nn.Dense, units, flatten=False)

    def inputs(self, batch, steps):
        """Also makes the model one of these sizes."""
        self.batch, self.steps = batch, steps
        kind, lengths = FRONTS[self.kinds[0]][0], self._values.randint(1, steps + 1, batch)
        if kind == "features":
            x = self._values.randn(batch, steps, 3).astype("float32")
        else:
            x = self._values.randint(
                1, 2**31 - 1 if kind == "int64" else VOCABULARY, (batch, steps)
            )
            x = (x * (np.arange(steps) < lengths[:, None])).astype(kind)
        x = x if self.layout == "NT" else np.ascontiguousarray(x.swapaxes(0, 1))
        return [x, lengths.astype("float32")][: 1 + self.takes_lengths]

    def hybrid_forward(self, F, x, lengths=None):
        vars(self)["lengths"] = lengths
        y = FRONTS[self.kinds[0]][1](self, F, F.swapaxes(x, 0, 1) if self.layout == "NT" else x)
        for table, kind in zip((CELLS, POOLS, HEADS), self.kinds[1:4], strict=True):
            y = table[kind](self, F, y)
        return y
