"""Cells that have no fused kernel, and one that has but does not know it.

rnnbench --cell scripts/example_cells.py:LayerNormLSTM --against lstm --shape 1,150,256
"""

from mxnet.gluon import nn, rnn
from mxnet.gluon.contrib.rnn import LSTMPCell


class CellOfLayers(rnn.HybridRecurrentCell):
    def reset(self):
        """Gluon's own would call `reset` on the layers inside, which have none."""
        self._counter = self._init_counter = -1


class HandwrittenLSTM(CellOfLayers):
    def __init__(self, hidden, input_size=0, recurrent_size=None):
        super().__init__()
        self.sizes = recurrent_size or hidden, hidden
        with self.name_scope():
            self.from_input = nn.Dense(4 * hidden, in_units=input_size)
            self.from_state = nn.Dense(4 * hidden, in_units=self.sizes[0])

    def state_info(self, batch_size=0):
        return [{"shape": (batch_size, size), "__layout__": "NC"} for size in self.sizes]

    def gates(self, x, h):
        return self.from_input(x) + self.from_state(h)

    def hybrid_forward(self, F, x, states):
        i, f, g, o = F.split(self.gates(x, states[0]), 4)
        c = F.sigmoid(f) * states[1] + F.sigmoid(i) * F.tanh(g)
        h = F.sigmoid(o) * F.tanh(c)
        return h, [h, c]


class LayerNormLSTM(HandwrittenLSTM):
    """Ba, Kiros and Hinton, 2016, without the norm on the cell state."""

    def __init__(self, hidden, input_size=0):
        super().__init__(hidden, input_size)
        with self.name_scope():
            self.input_norm, self.state_norm = nn.LayerNorm(), nn.LayerNorm()

    def gates(self, x, h):
        return self.input_norm(self.from_input(x)) + self.state_norm(self.from_state(h))


class BatchNormLSTM(HandwrittenLSTM):
    """Its input's statistics are taken at each step, so that norm cannot be hoisted."""

    def __init__(self, hidden, input_size=0):
        super().__init__(hidden, input_size)
        with self.name_scope():
            self.norm = nn.BatchNorm()

    def gates(self, x, h):
        return self.norm(self.from_input(x)) + self.from_state(h)


class PeepholeLSTM(HandwrittenLSTM):
    def __init__(self, hidden, input_size=0):
        super().__init__(hidden, input_size)
        self.peepholes = self.params.get("peepholes_weight", shape=(3, hidden))

    def hybrid_forward(self, F, x, states, peepholes):
        i, f, g, o = F.split(self.gates(x, states[0]), 4)
        to_i, to_f, to_o = F.split(peepholes, 3, axis=0)
        c = F.sigmoid(f + F.broadcast_mul(states[1], to_f)) * states[1]
        c = c + F.sigmoid(i + F.broadcast_mul(states[1], to_i)) * F.tanh(g)
        h = F.sigmoid(o + F.broadcast_mul(c, to_o)) * F.tanh(c)
        return h, [h, c]


class ProjectedLSTM(HandwrittenLSTM):
    """Puts out, and takes back, half of its width."""

    def __init__(self, hidden, input_size=0):
        super().__init__(hidden, input_size, max(hidden // 2, 1))
        with self.name_scope():
            self.projection = nn.Dense(self.sizes[0], use_bias=False, in_units=hidden)

    def hybrid_forward(self, F, x, states):
        h, (_, c) = super().hybrid_forward(F, x, states)
        h = self.projection(h)
        return h, [h, c]


class IndRNN(CellOfLayers):
    """Li and others, 2018: each unit is fed back only to itself."""

    def __init__(self, hidden, input_size=0):
        super().__init__()
        self.hidden = hidden
        with self.name_scope():
            self.from_input = nn.Dense(hidden, in_units=input_size)
            self.feedback = self.params.get("feedback_weight", shape=(1, hidden), init="ones")

    def state_info(self, batch_size=0):
        return [{"shape": (batch_size, self.hidden), "__layout__": "NC"}]

    def hybrid_forward(self, F, x, states, feedback):
        h = F.relu(self.from_input(x) + F.broadcast_mul(states[0], feedback))
        return h, [h]


def zoneout_lstm(hidden, input_size=0):
    return rnn.ZoneoutCell(rnn.LSTMCell(hidden, input_size=input_size), 0.1, 0.1)


def contrib_lstmp(hidden, input_size=0):
    return LSTMPCell(hidden, max(hidden // 2, 1), input_size=input_size)
