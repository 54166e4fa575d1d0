"""Checks the model in this folder against the original's outputs, which check.npz holds.

    python check.py [FORMAT...]

It needs NumPy and the format's runtime. With no format named, it checks each whose runtime is
installed. It exits with 1 if a model differs, or if it cannot tell. Files that have changed since
the check are named, but only their behaviour is judged.
"""

from __future__ import annotations

import hashlib
import importlib.util
import io
import json
import runpy
import sys
import tokenize
from pathlib import Path
from typing import Any, Callable, Iterator, List

import numpy as np

HERE = Path(__file__).resolve().parent
# A softmax hides errors in its small probabilities, so their logarithms are compared too.
SMALLEST_PROBABILITY, LOG_LIMIT = 1e-20, 0.01
MOST_CALLS_FOR_IDS = 1000

Runner = Callable[[List[Any]], List[Any]]


def load_onnx(names: list[str], file: str = "model.onnx") -> Runner:
    import onnxruntime

    path = str(HERE / file)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda inputs: list(session.run(None, dict(zip(names, inputs))))


def load_mxnet(names: list[str]) -> Runner:
    vars(np).setdefault("bool", bool)  # MXNet needs this under NumPy 1.24 and later
    import mxnet as mx

    graph, weights = (str(HERE / name) for name in ("fused-symbol.json", "fused-0000.params"))
    net = mx.gluon.SymbolBlock.imports(graph, names, weights)

    def run(inputs: list[Any]) -> list[Any]:
        outputs = net(*(mx.nd.array(each, dtype=each.dtype) for each in inputs))
        return [each.asnumpy() for each in (outputs if isinstance(outputs, list) else [outputs])]

    return run


def load_torch(names: list[str]) -> Runner:
    import torch

    model = runpy.run_path(str(HERE / "model.py"))["load"]().requires_grad_(False)

    def run(inputs: list[Any]) -> list[Any]:
        outputs = model(*map(torch.tensor, inputs))
        return [each.numpy() for each in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


RUNTIMES: dict[str, tuple[str, Callable[[list[str]], Runner]]] = {
    "onnx": ("onnxruntime", load_onnx),
    "onnx-int8": ("onnxruntime", lambda names: load_onnx(names, "model-int8.onnx")),
    "mxnet": ("mxnet", load_mxnet),
    "torch": ("torch", load_torch),
}


def gap(got: Any, wanted: Any, scale: float = np.inf) -> float:
    """Returns the largest difference.

    A value past `scale`, such as a mask's, is judged by its own size.
    """
    with np.errstate(all="ignore"):
        differences = np.abs(got.astype("float64") - wanted)
        differences /= np.maximum(np.abs(wanted) / (scale or 1), 1)
    return float(np.nan_to_num(differences[np.isfinite(wanted)], nan=np.inf).max(initial=0))


def digest(path: Path) -> str:
    """Hashes a file. A Python file's comments and empty lines do not count."""
    content = path.read_bytes()
    if path.suffix == ".py":
        lines = content.decode().splitlines()
        for token in tokenize.tokenize(io.BytesIO(content).readline):
            if token.type == tokenize.COMMENT:
                lines[token.start[0] - 1] = lines[token.start[0] - 1][: token.start[1]]
        content = "\n".join(filter(None, map(str.rstrip, lines))).encode()
    return hashlib.sha256(content).hexdigest()


def trials_of(name: str, manifest: dict[str, Any]) -> dict[int, Any]:
    return {n: trial for n, trial in enumerate(manifest["trials"]) if name in trial["limits"]}


def inputs_of(number: int, stored: Any, manifest: dict[str, Any]) -> list[Any]:
    return [stored[f"trial{number}_input{n}"] for n in range(len(manifest["inputs"]))]


def broken_ids(run: Runner, inputs: list[Any], manifest: dict[str, Any]) -> Iterator[str]:
    """Tries every row of each embedding table, and describes those that give a NaN.

    The stored inputs use few rows of an embedding table, so the others are tried for NaN.
    """
    if any(np.isnan(each).any() for each in run(inputs)):
        return
    for n, name in enumerate(manifest["inputs"]):
        count, example = manifest["vocabularies"].get(name, 0), inputs[n]
        stride = max(example.size, count // MOST_CALLS_FOR_IDS)
        for start in range(0, count, stride):
            ids = (start + np.arange(example.size)).clip(0, count - 1).astype(example.dtype)
            results = run([*inputs[:n], ids.reshape(example.shape), *inputs[n + 1 :]])
            if any(np.isnan(each).any() for each in results):
                yield f"it gives NaN on the ids from {start} in {name!r}"


def differences(name: str, stored: Any, manifest: dict[str, Any]) -> Iterator[str]:
    run, outputs = RUNTIMES[name][1](manifest["inputs"]), manifest["outputs"]
    trials = trials_of(name, manifest)
    for number, trial in trials.items():
        results = run(inputs_of(number, stored, manifest))
        if len(results) != len(outputs):
            yield f"it has {len(results)} outputs, and should have {len(outputs)}"
        for n, (output, got, limit) in enumerate(zip(outputs, results, trial["limits"][name])):
            wanted, where = stored[f"trial{number}_output{n}"], f"{output!r} on {trial['name']!r}"
            if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
                yield f"{where} is {got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}"
            elif limit is not None and (amount := gap(got, wanted, trial["scales"][n])) > limit:
                yield f"{where} differs by {amount:.2g}; the limit is {limit:.2g}"
            elif limit and trial["usual"] and manifest["probabilities"][n] and "int8" not in name:
                logs = (np.log(np.maximum(x, SMALLEST_PROBABILITY)) for x in (got, wanted))
                if (amount := gap(*logs)) > LOG_LIMIT:
                    yield f"{where} differs by {amount:.2g} in a log probability"
    if trials:
        yield from broken_ids(run, inputs_of(min(trials), stored, manifest), manifest)


def verdict(name: str, stored: Any, manifest: dict[str, Any]) -> tuple[bool, str]:
    try:
        problem = next(differences(name, stored, manifest), "")
        files = manifest["formats"][name].items()
        changed = ", ".join(file for file, its in files if digest(HERE / file) != its)
    except Exception as error:  # a runtime's errors have no common type
        problem, changed = f"it does not run: {error}", ""
    since = f"; changed since the check: {changed}" if changed else ""
    trials = trials_of(name, manifest)
    if problem:
        return False, f"DIFFERS: {problem}{since}"
    if trials and None not in trials[min(trials)]["limits"][name]:
        return True, f"agrees on {len(trials)} inputs{since}"
    why = "an output is random or has ties" if trials else "no inputs could be made up"
    if changed:
        return False, f"CANNOT TELL, since {why}{since}"
    return True, f"unchanged since the check; values cannot be compared, since {why}"


def main(wanted: list[str]) -> int:
    try:
        stored = dict(np.load(HERE / "check.npz"))
        manifest, passed = json.loads(str(stored["manifest"])), []
    except Exception as error:  # NumPy and zipfile raise errors of many kinds
        print(f"check.npz is missing or damaged ({error}); copy it again, or convert again")
        return 1
    for name in wanted or manifest["formats"]:
        if name not in manifest["formats"]:
            print(f"{name}: no such format here; there is {', '.join(manifest['formats'])}")
            return 1
        if not importlib.util.find_spec(RUNTIMES[name][0]):
            print(f"{name}: not checked, since {RUNTIMES[name][0]} is not installed")
            passed += [False] if wanted else []
            continue
        is_right, text = verdict(name, stored, manifest)
        print(f"{name}: {text}")
        passed.append(is_right)
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
