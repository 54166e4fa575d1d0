"""Valid labels and predictions for a metric."""

from __future__ import annotations

import numpy as np

from rnnbench.base import seeded
from rnnbench.base.arrays import Array

from ..protocol import Job
from .kinds import REGRESSION, kind_of

TOP_K = 5


def labels_and_predictions(job: Job) -> tuple[Array, Array]:
    """Returns seeded labels and predictions for the job's metric.

    Predictions are probabilities, and right often enough that no metric is near zero.
    """
    sizes, dtype = job.spec["params"], job.spec["dtype"]
    batch, classes = shape = sizes["batch"], sizes["classes"]
    weights = seeded.uniform(job.seed, "predictions", shape, "float64", 0.01, 1)
    if kind_of(job.spec["metric"]) in REGRESSION:
        # Of the predictions' shape, since these metrics would silently broadcast another.
        labels = weights + seeded.uniform(job.seed, "labels", shape, "float64", 0, 1)
        labels /= labels.sum(axis=1, keepdims=True)
    else:
        labels = seeded.stream(job.seed, "labels").randint(classes, size=batch)
        weights[np.arange(0, batch, 2), labels[::2]] += 1
    predictions = weights / weights.sum(axis=1, keepdims=True)
    if job.spec["metric"] == "binaryaccuracy":
        predictions = predictions[:, 1]  # it takes the probability of class 1 alone
    return labels.astype(dtype), predictions.astype(dtype)
