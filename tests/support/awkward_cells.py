"""Cells in which a careless hoist would go wrong, and cells that cannot be hoisted at all."""

from rnnbench.base.mxnet_api import mx

nn, rnn = mx.gluon.nn, mx.gluon.rnn


class Fed(rnn.HybridRecurrentCell):
    """A tanh cell whose input first passes through `before(F, x, cell)`."""

    def __init__(self, hidden, input_size=0, before=lambda F, x, cell: x):
        super().__init__()
        self.hidden, self.before = hidden, before
        with self.name_scope():
            self.from_input = nn.Dense(hidden, in_units=input_size)
            self.from_state = nn.Dense(hidden, in_units=hidden)

    def state_info(self, batch_size=0):
        return [{"shape": (batch_size, self.hidden), "__layout__": "NC"}]

    def hybrid_forward(self, F, x, states):
        h = F.tanh(self.from_input(self.before(F, x, self)) + self.from_state(states[0]))
        return h, [h]


ROWS_ALONE = {
    "softmax": lambda F, x, _: F.softmax(x),
    "centred": lambda F, x, _: F.broadcast_sub(x, F.mean(x, axis=1, keepdims=True)),
    "groups": lambda F, x, _: F.L2Normalization(x.reshape((0, 2, -1)), mode="spatial").flatten(),
    "dropout": lambda F, x, _: F.Dropout(x, p=0.3),
    "two dropouts": lambda F, x, _: F.Dropout(x, p=0.3) + F.Dropout(x, p=0.3),
}
ROWS_MIXED = {
    "centred on the batch": lambda F, x, _: F.broadcast_sub(x, F.mean(x, axis=0, keepdims=True)),
    "softmax over the batch": lambda F, x, _: F.softmax(x, axis=0),
    "scaled by the largest": lambda F, x, _: F.broadcast_div(x, F.max(F.abs(x)).reshape((1, 1))),
    "reversed batch": lambda F, x, _: F.flip(x, 0),
    "attention": lambda F, x, _: F.dot(F.softmax(F.dot(x, x, transpose_b=True)), x),
    "one mask for the batch": lambda F, x, _: F.Dropout(x, p=0.3, axes=(0,)),
    "by the step's number": lambda F, x, cell: x * (1 + cell._counter),
    "noise": lambda F, x, _: x + F.random.normal_like(x),
}


def unhybridizable(hidden, input_size=0):
    return Fed(hidden, input_size, lambda F, x, _: x / x.shape[1])


class Imperative(rnn.RecurrentCell):
    def __init__(self, hidden, input_size=0):
        super().__init__()
        self.inner = rnn.GRUCell(hidden, input_size=input_size)

    def state_info(self, batch_size=0):
        return self.inner.state_info(batch_size)

    def forward(self, x, states):
        return self.inner(x * float(x.max().asscalar() > -9), states)


def variational(hidden, input_size=0):
    cell = rnn.LSTMCell(hidden, input_size=input_size)
    return mx.gluon.contrib.rnn.VariationalDropoutCell(cell, 0.2, 0.2, 0.2)


def two_in_one(hidden, input_size=0):
    cells = rnn.HybridSequentialRNNCell()
    cells.add(rnn.GRUCell(hidden))
    cells.add(rnn.ResidualCell(rnn.LSTMCell(hidden)))
    return cells


class ClippedInPlace(rnn.LSTMCell):
    """A graph drops the write, which usual values never reach."""

    def hybrid_forward(self, F, x, states, **weights):
        output, states = super().hybrid_forward(F, x, states, **weights)
        F.clip(states[1], -50, 50, out=states[1])
        return output, states


def reservoir(hidden, input_size=0):
    cell = rnn.GRUCell(hidden, input_size=input_size)
    cell.h2h_weight.grad_req = "null"
    return cell
