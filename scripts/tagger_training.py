"""Trains one tagger twice, with a layer-norm cell as it is and compiled, and times both.

    .venv/bin/python scripts/tagger_training.py

A word's tag depends on the words before and after it, so the network is bidirectional. Batches
differ in length, and so do the sentences within them. Both runs start from the same weights and
see the same batches. Run nothing else meanwhile. It exits with 1 if their losses differ.
"""

import os
import sys
import time

from harness import environment

os.environ.update(environment())

import numpy as np

from rnnbench.base.mxnet_api import mx
from rnnbench.gluon import compile_cell

# isort: split
from example_cells import LayerNormLSTM

WORDS, TAGS, EMBEDDING, HIDDEN, BATCH, UPDATES = 50, 9, 64, 128, 16, 300
_LAST_UPDATES = 30
_LIMIT = 0.05
"""The share by which the two losses may differ. Training magnifies rounding."""


def batches():
    """Yields words and tags of (time, batch), and each sentence's length."""
    numbers = np.random.default_rng(0)
    for _ in range(UPDATES):
        lengths = numbers.integers(5, numbers.integers(20, 61), BATCH)
        words = numbers.integers(1, WORDS, (lengths.max(), BATCH))
        words[np.arange(len(words))[:, None] >= lengths] = 0
        kinds = np.pad(words % 3, ((2, 1), (0, 0)))
        tags = 3 * kinds[:-3] + kinds[3:]
        # One tag in ten is noise, so that the loss has a floor well above 0.
        tags = np.where(
            numbers.random(tags.shape) < 0.1, numbers.integers(0, TAGS, tags.shape), tags
        )
        yield map(mx.nd.array, (words, tags, lengths))


def train(is_compiled: bool) -> tuple[list[float], float]:
    """Returns each update's loss, and the seconds of it all, compiling included."""
    mx.random.seed(0)
    nn, parts = mx.gluon.nn, mx.gluon.nn.Sequential()
    cell = mx.gluon.rnn.BidirectionalCell(*(LayerNormLSTM(HIDDEN, EMBEDDING) for _ in range(2)))
    embedding, head = (
        nn.Embedding(WORDS, EMBEDDING),
        nn.Dense(TAGS, None, True, False, in_units=2 * HIDDEN),
    )
    parts.add(embedding, cell, head)
    parts.initialize(mx.init.Xavier())
    trainer = mx.gluon.Trainer(parts.collect_params(), "adam", {"learning_rate": 0.003})
    began, losses = time.perf_counter(), []
    if is_compiled:
        layer = compile_cell(cell)
    else:
        for each in cell._children.values():
            each.hybridize()

        def layer(x, _, lengths):
            return cell.unroll(len(x), x, None, "TNC", True, lengths)[0]

    for words, tags, lengths in batches():
        with mx.autograd.record():
            scores = head(layer(embedding(words), None, lengths)).log_softmax()
            loss = -mx.nd.SequenceMask(scores.pick(tags, -1), lengths, True).sum() / lengths.sum()
        loss.backward()
        trainer.step(1)
        losses.append(loss.asscalar())
    return losses, time.perf_counter() - began


def main() -> int:
    finals = []
    for name, is_compiled in (("cells", False), ("compiled", True)):
        losses, seconds = train(is_compiled)
        finals.append(np.mean(losses[-_LAST_UPDATES:]))
        print(
            f"| {name} | {losses[0]:.4f} | {losses[49]:.4f} | {finals[-1]:.4f} | {seconds:.1f} s |"
        )
    return int(abs(finals[1] / finals[0] - 1) > _LIMIT)


if __name__ == "__main__":
    sys.exit(main())
