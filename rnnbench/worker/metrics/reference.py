"""Each metric's value in float64 NumPy."""

from __future__ import annotations

from typing import Callable

import numpy as np

from rnnbench.base.arrays import Array
from rnnbench.base.errors import Unsupported

from ..frameworks.numpy_adapter import NumpyTask
from ..protocol import Job
from ..task import Tensors
from .data import TOP_K, labels_and_predictions
from .kinds import kind_of


def _of_label(labels: Array, predictions: Array) -> Array:
    """Returns each row's predicted probability of its true class."""
    return predictions[np.arange(len(labels)), labels.astype(int)]


def _within_top(k: int) -> Callable[[Array, Array], Array]:
    """Returns the function that computes top-k accuracy."""
    return lambda y, p: np.mean((p > _of_label(y, p)[:, None]).sum(axis=1) < k)


def _cross_entropy(labels: Array, predictions: Array) -> Array:
    return -np.log(_of_label(labels, predictions)).mean()


def _f1(labels: Array, predictions: Array) -> Array:
    chosen = predictions.argmax(axis=1)
    return 2 * (chosen * labels).sum() / max(chosen.sum() + labels.sum(), 1)


def _matthews(labels: Array, predictions: Array) -> Array:
    """Returns the correlation between the labels and the chosen classes, as one-hot rows."""
    count, classes = predictions.shape
    chosen = predictions.argmax(axis=1)
    true, guessed = (np.bincount(x.astype(int), minlength=classes) for x in (labels, chosen))
    spread = float(count**2 - true @ true) * float(count**2 - guessed @ guessed)
    return (count * (chosen == labels).sum() - true @ guessed) / (np.sqrt(spread) or 1)


def _cosine(labels: Array, predictions: Array) -> Array:
    lengths = np.linalg.norm(labels, axis=1) * np.linalg.norm(predictions, axis=1)
    return ((labels * predictions).sum(axis=1) / lengths).mean()


_VALUES: dict[str, Callable[[Array, Array], Array]] = {
    "acc": _within_top(1),
    "top_k_acc": _within_top(TOP_K),
    "f1": _f1,
    "fbeta": _f1,  # beta is 1 by default
    "mcc": _matthews,
    "pcc": _matthews,
    "binaryaccuracy": lambda y, p: np.mean((p > 0.5) == y),
    "loss": lambda y, p: p.mean(),
    "meancosinesimilarity": _cosine,
    "meanpairwisedistance": lambda y, p: np.linalg.norm(y - p, axis=1).mean(),
    "perplexity": lambda y, p: np.exp(_cross_entropy(y, p)),
    "mae": lambda y, p: np.abs(y - p).mean(),
    "mse": lambda y, p: ((y - p) ** 2).mean(),
    "rmse": lambda y, p: np.sqrt(((y - p) ** 2).mean()),
    "ce": _cross_entropy,
    "nll_loss": _cross_entropy,
    "pearsonr": lambda y, p: ((y - y.mean()) * (p - p.mean())).mean() / (y.std() * p.std()),
}


class Reference(NumpyTask):
    def __init__(self, job: Job) -> None:
        kind = kind_of(job.spec["metric"])
        if kind not in _VALUES:
            raise Unsupported(f"rnnbench has no formula for {kind}")
        self._compute = _VALUES[kind]
        self._data = [each.astype(float) for each in labels_and_predictions(job)]

    def call(self) -> None:
        self._value = self._compute(*self._data)

    def tensors(self) -> Tensors:
        yield "value", np.array([self._value], float)
