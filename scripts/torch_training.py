"""Trains two models in MXNet and as generated PyTorch, and times that against PyTorch by hand.

    .venv/bin/python scripts/torch_training.py

Both sides take 200 steps of SGD from the same weights, on the same batches.
"""

import runpy
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

import rnnbench
from rnnbench.base.mxnet_api import mx

S, STEPS, BATCH, HIDDEN, LENGTH, CLASSES = mx.sym, 200, 16, 64, 16, 6
Batches = Iterator[tuple[np.ndarray, np.ndarray]]


def tagger() -> S.Symbol:
    cells = mx.gluon.rnn.HybridSequentialRNNCell()
    for _ in range(2):
        cells.add(mx.gluon.rnn.BidirectionalCell(*(mx.gluon.rnn.LSTMCell(HIDDEN) for _ in "lr")))
    embedded = S.Embedding(S.var("data"), input_dim=60, output_dim=HIDDEN)
    outputs, _ = cells.unroll(LENGTH, embedded, merge_outputs=True)
    return S.FullyConnected(outputs, num_hidden=CLASSES, flatten=False)


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.head = nn.Embedding(60, HIDDEN), nn.Linear(2 * HIDDEN, CLASSES)
        self.lstm = nn.LSTM(HIDDEN, HIDDEN, 2, batch_first=True, bidirectional=True)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.head(self.lstm(self.embedding(tokens.long()))[0])


def sentences(random: np.random.RandomState) -> Batches:
    """A word's tag is given by the word before it."""
    while True:
        words = random.randint(0, 60, (BATCH, LENGTH))
        yield words, np.roll(words, 1, 1) % CLASSES


def one_bias_lstm(steps: list, name: str) -> list:
    """As people write one: a single product, the forget gate's bias raised, gates in any order."""
    weight, bias = S.var(f"{name}_weight"), S.var(f"{name}_bias")
    h, c, outputs = S.zeros((0, HIDDEN)), S.zeros((0, HIDDEN)), []
    for x in steps:
        gates = S.FullyConnected(S.concat(x, h, dim=1), weight, bias, num_hidden=4 * HIDDEN)
        admit, new, forget, emit = S.split(gates, 4)
        c = S.sigmoid(forget + 1) * c + S.sigmoid(admit) * S.tanh(new)
        outputs.append(h := S.sigmoid(emit) * S.tanh(c))
    return outputs


def reader() -> S.Symbol:
    features = S.Convolution(S.var("data"), kernel=(3, 3), pad=(1, 1), num_filter=16)
    features = S.Pooling(S.relu(S.BatchNorm(features)), kernel=(2, 2), stride=(2, 2))
    columns = [S.flatten(each) for each in S.split(features, LENGTH, axis=3, squeeze_axis=True)]
    sides = one_bias_lstm(columns, "forward"), one_bias_lstm(columns[::-1], "backward")[::-1]
    outputs = S.stack(*(S.concat(*pair, dim=1) for pair in zip(*sides, strict=True)))
    return S.FullyConnected(outputs, num_hidden=CLASSES, flatten=False)


class Reader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers = nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)
        self.features, self.head = nn.Sequential(*layers), nn.Linear(2 * HIDDEN, CLASSES)
        self.lstm = nn.LSTM(64, HIDDEN, bidirectional=True)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.lstm(self.features(images).flatten(1, 2).permute(2, 0, 1))[0])


def lines_of_text(random: np.random.RandomState) -> Batches:
    """Four noisy glyphs in a row."""
    glyphs = random.rand(CLASSES, 8, 8)
    while True:
        labels = random.randint(1, CLASSES, (BATCH, 4))
        images = glyphs[labels].transpose(0, 2, 1, 3).reshape(BATCH, 1, 8, 32)
        yield images + 0.1 * random.randn(*images.shape), labels


def ctc(scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    sizes = [LENGTH] * BATCH, [4] * BATCH
    return F.ctc_loss(scores.log_softmax(-1), labels, *sizes, reduction="sum") / BATCH


def ratio(generated: Callable, by_hand: Callable) -> float:
    """Of their times, in alternating rounds."""
    times = np.zeros((300, 2))
    for row, column in np.ndindex(times.shape):
        column ^= row % 2
        began = time.perf_counter()
        (generated, by_hand)[column]()
        times[row, column] = time.perf_counter() - began
    return float(np.median(times[:, 0] / times[:, 1]))


def compare(
    name: str, symbol: S.Symbol, batches: Batches, losses: tuple, by_hand: nn.Module, rate: float
) -> bool:
    example = mx.nd.array(next(batches)[0])
    net = mx.gluon.SymbolBlock(symbol, S.var("data", dtype="float32"))
    net.initialize(mx.init.Uniform(0.15))
    net.hybridize()
    net(example)
    for key, parameter in net.collect_params().items():
        if "embedding" in key or key.endswith(("gamma", "_var")):
            parameter.set_data(mx.nd.random.uniform(0.5, 1.5, parameter.shape) - ("embed" in key))
    with tempfile.TemporaryDirectory() as folder:
        net.export(f"{folder}/net")
        rnnbench.convert(
            f"{folder}/net", {"data": example.shape}, to="torch", output=f"{folder}/out"
        )
        model = runpy.run_path(str(Path(folder, "out/model.py")))["load"]().train()
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": rate})
    optimizer, curves = torch.optim.SGD(model.parameters(), rate), []
    for _ in range(STEPS):
        data, labels = next(batches)
        with mx.autograd.record():
            theirs = losses[0](net(mx.nd.array(data)), mx.nd.array(labels)).mean()
        theirs.backward()
        trainer.step(1)
        theirs = theirs.asscalar()
        optimizer.zero_grad()
        ours = losses[1](model(x := torch.tensor(data, dtype=torch.float32)), torch.tensor(labels))
        ours.backward()
        optimizer.step()
        curves.append((theirs, ours.item()))
    gap = max(abs(a / b - 1) for b, a in curves)
    training = ratio(*(lambda m=m: m(x).sum().backward() for m in (model, by_hand)))
    with torch.no_grad():
        inference = ratio(*(lambda m=m: m(x) for m in (model.eval(), by_hand.eval())))
    losses = f"{curves[0][0]:.3g} to {curves[-1][0]:.3g}"
    print(f"| {name} | {losses} | {gap:.4%} | {training:.2f} | {inference:.2f} |")
    return gap <= 0.01 and max(training, inference) <= 1.1


if __name__ == "__main__":
    mx.random.seed(0)
    np.random.seed(0)
    random = np.random.RandomState(0)
    entropy = mx.gluon.loss.SoftmaxCrossEntropyLoss(), lambda x, y: F.cross_entropy(x.mT, y)
    print("| Model | Loss | Largest gap | Time over by hand: training | Inference |")
    results = [
        compare("Tagger", tagger(), sentences(random), entropy, Tagger(), 2.0),
        compare("CTC", reader(), lines_of_text(random), (mx.nd.ctc_loss, ctc), Reader(), 0.02),
    ]
    raise SystemExit(not all(results))
