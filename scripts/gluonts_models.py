"""Trains GluonTS predictors, converts each, and compares forecasts and speed with the original's.

    .venv-gluonts/bin/python scripts/gluonts_models.py [NAME...] [--to onnx,torch] [--keep DIR]

`scripts/test --all` makes that environment. The converted predictor runs in another process, which
cannot import MXNet or rnnbench. Its weighted quantile loss must lie within the scatter that the
original shows between seeds, and so must each of its quantiles.
"""

import argparse
import logging
import pickle
import runpy
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

HORIZON, BATCH, SERIES, SEEDS, SAMPLES = 24, 8, 11, 8, 400
LEVELS = [0.01, 0.1, 0.5, 0.9, 0.99]


def series(has_features: bool = False, is_joint: bool = False) -> list[dict]:
    import pandas as pd

    random, hours = np.random.RandomState(0), np.arange(1500)
    promoted = random.rand(SERIES, 1, hours.size) < 0.1
    rates = [(3 + 4 * n) * (1.3 + np.sin(hours * np.pi / 12 + n)) for n in range(SERIES)]
    counts = random.poisson(np.array(rates) * (1 + promoted[:, 0])).astype("float32")
    start = pd.Period("2024-01-01 00:00", "h")
    if is_joint:
        return [{"start": start, "target": counts[:, : 1500 - 7 * n]} for n in range(SERIES)]
    found = [{"start": start, "target": each, "item_id": str(n)} for n, each in enumerate(counts)]
    for n, each in enumerate(found if has_features else ()):
        each.update(feat_static_cat=np.array([n, n % 2]), feat_static_real=np.float32([n, 1, 2]))
        each.update(feat_dynamic_real=promoted[n].astype("float32"))
    return found


def estimators() -> dict:
    """Each with its dataset."""
    from gluonts import mx as models
    from gluonts.mx import distribution as outputs

    common = {"prediction_length": HORIZON, "batch_size": BATCH}
    common["trainer"] = models.Trainer(epochs=2, num_batches_per_epoch=30, learning_rate=0.01)
    deepar = partial(models.DeepAREstimator, "h", **common)
    features = {f"use_feat_{x}": True for x in ("static_cat", "static_real", "dynamic_real")}
    lstnet = {"num_series": SERIES, "skip_size": 24, "ar_window": 24, "channels": 48}
    return {
        "deepar": (deepar, series),
        "deepar-gru-gaussian": (
            partial(deepar, cell_type="gru", distr_output=outputs.GaussianOutput()),
            series,
        ),
        "deepar-features-negative-binomial": (
            partial(
                deepar,
                distr_output=outputs.NegativeBinomialOutput(),
                cardinality=[SERIES, 2],
                **features,
            ),
            partial(series, has_features=True),
        ),
        "deepar-600": (partial(deepar, context_length=600), series),
        "lstnet": (
            partial(models.LSTNetEstimator, context_length=168, **lstnet, **common),
            partial(series, is_joint=True),
        ),
        "deepfactor": (partial(models.DeepFactorEstimator, "h", **common), series),
        "mqrnn": (partial(models.MQRNNEstimator, freq="h", **common), series),
    }


def quantiles_and_loss(predictor: object, dataset: list[dict]) -> tuple[np.ndarray, float]:
    from gluonts.evaluation import make_evaluation_predictions

    samples = SAMPLES if dataset[0]["target"].ndim == 1 else 1  # LSTNet draws nothing
    forecasts, truths = make_evaluation_predictions(dataset, predictor, num_samples=samples)
    found = np.array([[each.quantile(q) for q in LEVELS] for each in forecasts])
    true = np.array([each.values[-HORIZON:].reshape(found.shape[2:]) for each in truths])[:, None]
    levels = np.reshape(LEVELS, (-1, *[1] * (found.ndim - 2)))
    losses = 2 * np.abs((found - true) * ((true <= found) - levels))
    return found, float(losses.mean() / np.abs(true).mean())


def without_mxnet(folder: Path, name: str, dataset: list[dict]) -> tuple[np.ndarray, float]:
    (folder / "dataset.pickle").write_bytes(pickle.dumps(dataset))
    done = subprocess.run(
        [sys.executable, __file__, "--child", folder, name], stdout=subprocess.PIPE, check=True
    )
    return pickle.loads(done.stdout)


def child(folder: str, name: str) -> None:
    sys.modules.update(mxnet=None, rnnbench=None)
    predictor = runpy.run_path(f"{folder}/out/predictor.py")["load"](name)
    dataset = pickle.loads(Path(folder, "dataset.pickle").read_bytes())
    sys.stdout.buffer.write(pickle.dumps(quantiles_and_loss(predictor, dataset)))


def speedup(original: object, converted: object, dataset: list[dict]) -> str:
    """Of `predict` on one batch, in alternating rounds."""
    times = np.zeros((12, 2))
    for row, column in np.ndindex(times.shape):
        time.sleep(0.2)  # until the other's threads have stopped spinning
        began = time.perf_counter()
        list((original, converted)[column].predict(dataset[:BATCH]))
        times[row, column] = time.perf_counter() - began
    (before, after), ratios = np.median(times[2:], 0) * 1e3, times[2:, 0] / times[2:, 1]
    return f"{np.median(ratios):.1f}x ({before:.0f} to {after:.0f} ms)"


def trial(name: str, formats: list[str], folder: Path) -> None:
    import mxnet as mx
    from gluonts.model.predictor import Predictor

    import rnnbench

    make, make_dataset = estimators()[name]
    dataset = make_dataset()
    original, began = make().train(dataset), time.perf_counter()
    # A forecast needs its dynamic features to reach past the target.
    recent = [each | {"target": each["target"][..., :-HORIZON]} for each in dataset]
    try:
        rnnbench.convert(original, recent, to=formats, output=folder / "out")
    except rnnbench.UsageError as error:
        return print(f"| {name} | refused: {error} |", flush=True)
    print(f"| {name} | checked in {time.perf_counter() - began:.0f} s |", flush=True)
    seeded = [
        mx.random.seed(seed) or quantiles_and_loss(original, dataset) for seed in range(SEEDS)
    ]
    quantiles, losses = map(np.array, zip(*seeded, strict=True))
    for each in formats:
        if each == "mxnet":
            converted = Predictor.deserialize(folder / "out/predictor")
            got, loss = quantiles_and_loss(converted, dataset)
        else:
            converted = runpy.run_path(str(folder / "out/predictor.py"))["load"](each)
            got, loss = without_mxnet(folder, each, dataset)
        # Each seed's distance from the others' mean, for each level, and the converted model's.
        others = (quantiles.sum(0) - quantiles) / (SEEDS - 1)
        apart = [
            np.abs(x - y).swapaxes(0, 1).reshape(len(LEVELS), -1).mean(1)
            for x, y in zip([*quantiles, got], [*others, others[0]], strict=True)
        ]
        usual = np.mean(apart[:-1], 0) + 1e-4 * np.abs(got).max()
        print(
            f"| | {each}: loss {loss:.4f}, the seeds' {losses.min():.4f} to {losses.max():.4f}; "
            f"quantiles {max(apart[-1] / usual):.2f} times as far off as a seed's; "
            f"{speedup(original, converted, recent)} |",
            flush=True,
        )
        assert abs(loss - losses.mean()) <= 5 * losses.std(ddof=1) + 1e-4 * loss, "the loss differs"
        assert max(apart[-1] / usual) < 1.5, "the quantiles differ"
    return None


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--to", default="onnx")
    parser.add_argument("--keep", metavar="DIR", help="leave the files there")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        sys.exit(child(*options.child))
    with tempfile.TemporaryDirectory() as scratch:
        for chosen in options.names or estimators():
            trial(chosen, options.to.split(","), Path(options.keep or scratch, chosen))
