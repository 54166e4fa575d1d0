"""Saves a small tagger as Gluon users write one, to try `rnnbench model` on.

    .venv/bin/python scripts/example_model.py [PREFIX [HIDDEN]]

It has an embedding, two layers of bidirectional LSTM cells over 40 tokens, and a dense head. The
weights are random, and the cells have 128 units unless told otherwise.
"""

import sys

from rnnbench.base.mxnet_api import mx

TOKENS = 40
nn, rnn = mx.gluon.nn, mx.gluon.rnn


class Tagger(mx.gluon.HybridBlock):
    def __init__(self, hidden):
        super().__init__(prefix="")
        self.embedding = nn.Embedding(5000, 128)
        self.cells = rnn.HybridSequentialRNNCell()
        for _ in range(2):
            self.cells.add(rnn.BidirectionalCell(rnn.LSTMCell(hidden), rnn.LSTMCell(hidden)))
        self.head = nn.Dense(20, flatten=False)

    def hybrid_forward(self, F, tokens):
        outputs, _ = self.cells.unroll(TOKENS, self.embedding(tokens), merge_outputs=True)
        return F.softmax(self.head(outputs))


if __name__ == "__main__":
    prefix = sys.argv[1] if sys.argv[1:] else "tagger"
    net = Tagger(int(sys.argv[2]) if sys.argv[2:] else 128)
    net.initialize(mx.init.Xavier())
    net.hybridize()
    net(mx.nd.zeros((1, TOKENS)))
    net.export(prefix)
    print(f"Wrote {prefix}-symbol.json and {prefix}-0000.params")
