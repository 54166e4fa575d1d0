"""Trains a small tagger, and gives its accuracy, speed and file size in float32 and in int8.

    .venv/bin/python scripts/int8_accuracy.py

The text comes from a hidden Markov model, whose states are the tags. A word fits several tags, so
the model must use its neighbours and is often unsure, which is where int8 could change an answer.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

import rnnbench
from rnnbench.base.mxnet_api import mx

TAGS, WORDS, LENGTH, STEPS = 12, 300, 25, 150
random = np.random.RandomState(0)
NEXT_TAG = random.dirichlet([0.2] * TAGS, TAGS).cumsum(1)
WORD_OF_TAG = random.dirichlet([0.15] * WORDS, TAGS).cumsum(1)


def sentences(count: int) -> tuple[np.ndarray, np.ndarray]:
    tags = [random.randint(0, TAGS, count)]
    for _ in range(LENGTH - 1):
        tags.append((NEXT_TAG[tags[-1], :-1] < random.rand(count, 1)).sum(1))
    tags = np.stack(tags, 1)
    return (WORD_OF_TAG[tags, :-1] < random.rand(count, LENGTH, 1)).sum(2).astype("float32"), tags


def trained() -> mx.gluon.HybridBlock:
    net, layers = mx.gluon.nn.HybridSequential(), mx.gluon.nn
    lstm = mx.gluon.rnn.LSTM(512, layout="NTC", bidirectional=True, input_size=128)
    net.add(layers.Embedding(WORDS, 128), lstm, layers.Dense(TAGS, flatten=False))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    trainer = mx.gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.003})
    for _ in range(STEPS):
        words, tags = map(mx.nd.array, sentences(32))
        with mx.autograd.record():
            loss = mx.gluon.loss.SoftmaxCrossEntropyLoss()(net(words), tags)
        loss.backward()
        trainer.step(32)
        mx.nd.waitall()
    return net


if __name__ == "__main__":
    mx.random.seed(0)
    np.random.seed(0)
    net, (words, tags), accuracies = trained(), sentences(2000), []
    with tempfile.TemporaryDirectory() as folder:
        np.savez(data := Path(folder, "held-out.npz"), data=sentences(64)[0])
        done = rnnbench.convert(net, (1, LENGTH), data=data, to="onnx,onnx-int8", output=folder)
        print(*(line for line in done.lines if "int8," in line), sep="\n")
        for file in (Path(folder, name) for name in ("model.onnx", "model-int8.onnx")):
            session = onnxruntime.InferenceSession(file)
            chosen = [session.run(None, {"data": each[None]})[0].argmax(2) for each in words]
            accuracies.append((np.concatenate(chosen) == tags).mean())
            print(f"{file.name}: {accuracies[-1]:.2%} of tags, {file.stat().st_size / 1e6:.2f} MB")
        del session
        variants = "onnxruntime,onnxruntime-int8"
        print(
            rnnbench.run_model(
                net, (1, LENGTH), data=data, variants=variants, output=f"{folder}/run"
            )
        )
    raise SystemExit(bool(accuracies[0] - accuracies[1] > 0.01))
