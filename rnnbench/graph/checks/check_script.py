"""Checks the model in this folder against the original's outputs, which check.npz holds.

    python check.py [FORMAT...]

It needs NumPy and the format's runtime. With no format named, it checks each whose runtime is
installed. It exits with 1 if a model differs, or if none could be checked.
"""

from __future__ import annotations

import hashlib
import importlib.util
import json
import runpy
import sys
from pathlib import Path
from typing import Any, Callable, Iterator, List

import numpy as np

HERE = Path(__file__).resolve().parent
# A softmax hides errors in its small probabilities, so their logarithms are compared too.
SMALLEST_PROBABILITY, LOG_LIMIT = 1e-20, 0.01

Run = Callable[[List[Any]], List[Any]]


def load_onnx(names: list[str], file: str = "model.onnx") -> Run:
    import onnxruntime

    path = str(HERE / file)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda inputs: list(session.run(None, dict(zip(names, inputs))))


def load_mxnet(names: list[str]) -> Run:
    vars(np).setdefault("bool", bool)  # MXNet needs this under NumPy 1.24 and later
    import mxnet as mx

    graph, weights = (str(HERE / name) for name in ("fused-symbol.json", "fused-0000.params"))
    net = mx.gluon.SymbolBlock.imports(graph, names, weights)

    def run(inputs: list[Any]) -> list[Any]:
        outputs = net(*(mx.nd.array(each, dtype=each.dtype) for each in inputs))
        return [each.asnumpy() for each in (outputs if isinstance(outputs, list) else [outputs])]

    return run


def load_torch(names: list[str]) -> Run:
    import torch

    model = runpy.run_path(str(HERE / "model.py"))["load"]().requires_grad_(False)

    def run(inputs: list[Any]) -> list[Any]:
        outputs = model(*map(torch.tensor, inputs))
        return [each.numpy() for each in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


RUNTIMES: dict[str, tuple[str, Callable[[list[str]], Run]]] = {
    "onnx": ("onnxruntime", load_onnx),
    "onnx-int8": ("onnxruntime", lambda names: load_onnx(names, "model-int8.onnx")),
    "mxnet": ("mxnet", load_mxnet),
    "torch": ("torch", load_torch),
}


def gap(got: Any, wanted: Any) -> float:
    """The largest difference, where the original is finite."""
    differences = np.abs(got.astype("float64") - wanted)[np.isfinite(wanted)]
    return float(np.nan_to_num(differences, nan=np.inf).max(initial=0))


def trials_of(name: str, manifest: dict[str, Any]) -> dict[int, Any]:
    return {n: trial for n, trial in enumerate(manifest["trials"]) if name in trial["limits"]}


def differences(name: str, stored: Any, manifest: dict[str, Any]) -> Iterator[str]:
    run, outputs = RUNTIMES[name][1](manifest["inputs"]), manifest["outputs"]
    trials = trials_of(name, manifest)
    for number, trial in trials.items():
        results = run([stored[f"trial{number}_input{n}"] for n in range(len(manifest["inputs"]))])
        if len(results) != len(outputs):
            yield f"it has {len(results)} outputs, and should have {len(outputs)}"
        for n, (output, got, limit) in enumerate(zip(outputs, results, trial["limits"][name])):
            wanted, where = stored[f"trial{number}_output{n}"], f"{output!r} on {trial['name']!r}"
            if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
                yield f"{where} is {got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}"
            elif limit is not None and gap(got, wanted) > limit:
                yield f"{where} differs by {gap(got, wanted):.2g}; the limit is {limit:.2g}"
            elif limit and trial["usual"] and manifest["probabilities"][n] and "int8" not in name:
                logs = (np.log(np.maximum(x, SMALLEST_PROBABILITY)) for x in (got, wanted))
                if (amount := gap(*logs)) > LOG_LIMIT:
                    yield f"{where} differs by {amount:.2g} in a log probability"
    # No value of a random output can be compared, so only the files that were proved pass.
    if not trials or None in trials[min(trials)]["limits"][name]:
        for file, digest in manifest["formats"][name].items():
            if hashlib.sha256((HERE / file).read_bytes()).hexdigest() != digest:
                yield f"{file} has changed, and its outputs cannot be compared"


def main(wanted: list[str]) -> int:
    stored = np.load(HERE / "check.npz")
    manifest, passed = json.loads(str(stored["manifest"])), []
    for name in wanted or manifest["formats"]:
        if name not in manifest["formats"]:
            print(f"{name}: no such format here; there is {', '.join(manifest['formats'])}")
            return 1
        if not importlib.util.find_spec(RUNTIMES[name][0]):
            print(f"{name}: not checked, since {RUNTIMES[name][0]} is not installed")
            passed += [False] if wanted else []
            continue
        try:
            problem = next(differences(name, stored, manifest), "")
        except Exception as error:  # a runtime's errors have no common type
            problem = f"it does not run: {error}"
        count = len(trials_of(name, manifest))
        verdict = f"agrees on {count} inputs" if count else "unchanged; no inputs could be made up"
        print(f"{name}: DIFFERS: {problem}" if problem else f"{name}: {verdict}")
        passed.append(not problem)
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
