"""Finds a model's files. It only lists and reads them: nothing there is run or changed."""

import hashlib
import os
import re
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rnnbench.base.errors import UsageError
from rnnbench.base.units import size_text
from rnnbench.graph.readers.predictor import CONFIG, NESTING, PARAMETERS, PREFIX, TRANSFORMATION
from rnnbench.graph.readers.real_data import MOST_PIECES
from rnnbench.graph.writers import literal

_SUFFIX = "-symbol.json"
_LARGEST_GRAPH_BYTES = 2**28
_LARGEST_DATA_BYTES = 2**29
_PREDICTOR_GRAPH = f"{PREFIX}{_SUFFIX}"
_PREDICTOR_FILES = [PARAMETERS, TRANSFORMATION, NESTING, CONFIG]


class ModelFiles(NamedTuple):
    graph: Path
    weights: Path | None
    notes: list[str]
    predictor: tuple[Path, ...] = ()
    """The other files of a GluonTS predictor."""

    @property
    def name(self) -> str:
        return _prefix(self.graph)


def _prefix(graph: Path) -> str:
    return re.sub(r"([-_.]symbol)?\.json$", "", graph.name, flags=re.I) or graph.name


def find_files(given: str, params: str | None) -> ModelFiles:
    """Finds the graph and its weights. `given` is either one, their prefix or their folder."""
    path = Path(os.path.expanduser(given))
    if path.suffix == ".params" and path.is_file():
        params, path = params or str(path), path.with_name(re.sub(r"-\d+$", "", path.stem))
    if predictor := _predictor_files(path):
        return find_files(str(path / _PREDICTOR_GRAPH), params)._replace(predictor=predictor)
    graph = _find_graph(path)
    if graph.stat().st_size > _LARGEST_GRAPH_BYTES:
        raise UsageError(f"{graph} is larger than {_LARGEST_GRAPH_BYTES >> 20} MB, the limit")
    if params is None:
        return _with_weights(graph)
    if not os.path.isfile(os.path.expanduser(params)):
        raise UsageError(f"--params {params} is not a file")
    return ModelFiles(graph, Path(os.path.expanduser(params)), [])


def _predictor_files(folder: Path) -> tuple[Path, ...]:
    """Lists a GluonTS predictor's other files, if `predictor.serialize` wrote the folder."""
    found = tuple(filter(os.path.isfile, (folder / name for name in _PREDICTOR_FILES)))
    has_graph = os.path.isfile(folder / _PREDICTOR_GRAPH)
    if not has_graph and os.path.isfile(folder / "prediction_net-network.json"):
        raise UsageError(
            f"{folder} is a GluonTS predictor that names its classes and holds no graph, so "
            "loading it would run them. If you trust it, run this in Python, with your dataset: "
            "import pathlib, rnnbench; from gluonts.model.predictor import Predictor; "
            f"predictor = Predictor.deserialize(pathlib.Path({literal(str(folder))})); "
            'rnnbench.convert(predictor, dataset, to="onnx", output="out")'
        )
    return found if has_graph and [x.name for x in found[:2]] == _PREDICTOR_FILES[:2] else ()


def _listed(folder: Path, suffix: str) -> list[Path]:
    """Lists the files with this suffix, but no hidden ones, such as the `._` copies of macOS."""
    found = (x for x in folder.iterdir() if x.name.lower().endswith(suffix) and x.name[0] != ".")
    return sorted(filter(Path.is_file, found))


def _find_graph(path: Path) -> Path:
    for each in (path, Path(f"{path}{_SUFFIX}"), Path(f"{path}.json")):
        if each.is_file():
            return each
    if not path.is_dir():
        raise UsageError(
            f"there is no model at {path}: no such file or folder, nor {path}{_SUFFIX}"
        )
    graphs = _listed(path, "symbol.json") or _listed(path, ".json")
    if len(graphs) != 1:
        names = ", ".join(each.name for each in graphs[:10])
        found = f"{len(graphs)} graphs ({names}); name one" if graphs else f"no *{_SUFFIX}"
        raise UsageError(f"{path} holds {found}")
    return graphs[0]


def _with_weights(graph: Path) -> ModelFiles:
    """Pairs the graph with the weights beside it, of the last epoch, if there are any."""
    beside = _listed(graph.parent, ".params")
    pattern = re.compile(re.escape(_prefix(graph)) + r"(?:-(\d+))?\.params", re.I)
    epochs = {int(m[1] or -1): x for x in beside if (m := pattern.fullmatch(x.name))}
    if epochs:
        last = epochs[max(epochs)]
        several = f"Of {len(epochs)} epochs, the last is used: {last.name}; --params picks another."
        return ModelFiles(graph, last, [several] if len(epochs) > 1 else [])
    if len(beside) == 1 and len(_listed(graph.parent, ".json")) <= 1:
        return ModelFiles(graph, beside[0], [f"The weights are taken from {beside[0].name}."])
    seeded = "No weights were found beside the graph, so seeded ones are used; --params names them."
    return ModelFiles(graph, None, [seeded])


def check_data_size(path: str) -> None:
    """Refuses a data file whose arrays would be too large.

    Reads the archive's table of contents, since a small file may inflate to any size.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
    except (OSError, zipfile.BadZipFile, NotImplementedError, ValueError):
        size = 0  # whoever reads it says what is wrong
    if os.path.isfile(path) and (size := max(size, os.path.getsize(path))) > _LARGEST_DATA_BYTES:
        raise UsageError(
            f"--data {path} holds {size_text(size)}, and the limit is "
            f"{_LARGEST_DATA_BYTES >> 20} MB; save fewer rows, since at most {MOST_PIECES} calls "
            "are checked"
        )


def digest(path: str) -> str:
    found = hashlib.sha256()
    try:
        with open(path, "rb") as file:
            while chunk := file.read(2**20):
                found.update(chunk)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    return found.hexdigest()


def array_shape(path: str) -> list[int]:
    try:
        array = np.lib.format.open_memmap(path, "r")  # type: ignore[no-untyped-call,unused-ignore]
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # NumPy parses the header as Python, with errors of many kinds
        raise UsageError(f"{path} is not a whole .npy file of numbers ({error})") from None
    if array.dtype.kind not in "biuf" or not array.size or not array.ndim:
        raise UsageError(
            f"{path} holds {array.dtype} of shape {array.shape}, not an array of numbers"
        )
    return list(array.shape)
