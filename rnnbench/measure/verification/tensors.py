"""Has workers save their tensors, and measures how far two sets of them are apart."""

import math
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rnnbench.base.accuracy import difference
from rnnbench.measure.execution.case_workers import CaseWorkers
from rnnbench.results.model import Case, Contender, Measurement
from rnnbench.results.rounding import gpu_limit
from rnnbench.results.store import writing
from rnnbench.worker.protocol import CallShape


class Difference(NamedTuple):
    error: float
    tensor: str
    least_limit: float = 0.0
    """The wider of the two sides' limits."""


class Snapshot(NamedTuple):
    folder: Path
    not_finite: list[str]
    least_limit: float = 0.0
    """The limit that a GPU's shortcuts need, which may be wider than the case's own."""


def take_snapshots(
    workers: CaseWorkers,
    scratch: Path,
    *,
    keep: bool = True,
    only: Sequence[Contender] | None = None,
    shapes: Sequence[CallShape] = (),
) -> dict[Contender, Snapshot]:
    """Saves the tensors of each member's last call, or of a new call at each of `shapes`.

    Without `keep`, they are only checked to be finite.
    """
    with writing(scratch):
        folders = {each: Path(tempfile.mkdtemp(dir=scratch)) for each in workers.members}
    more = {"shapes": shapes} if shapes else {}
    found = workers.request_all(
        "snapshot", lambda each: {"folder": str(folders[each]) if keep else None, **more}, only
    )
    return {each: Snapshot(folders[each], not_finite) for each, not_finite in found.items()}


def with_gpu_limits(
    snapshots: Mapping[Contender, Snapshot],
    case: Case,
    measurements: Mapping[Contender, Measurement],
) -> dict[Contender, Snapshot]:
    """Returns the snapshots, each with the error limit that its GPU's shortcuts need."""
    return {
        contender: snapshot._replace(least_limit=gpu_limit(case, measurements[contender]))
        for contender, snapshot in snapshots.items()
    }


def discard_snapshots(scratch: Path) -> None:
    for folder in scratch.iterdir():
        shutil.rmtree(folder, ignore_errors=True)


def largest_difference(
    got: Snapshot, wanted: Snapshot, partial: bool = False, outputs_only: bool = False
) -> Difference:
    """Returns the worst tensor's name and its largest difference relative to its largest element.

    With `partial`, tensors that only `got` has do not count. With `outputs_only`, as for an
    approximation, tensors that only `wanted` has do not.
    """
    sides = (wanted,) if partial else (got,) if outputs_only else (got, wanted)
    names = sorted({file.name for each in sides for file in each.folder.iterdir()})
    differences = [
        Difference(_error(got.folder / name, wanted.folder / name), name.removesuffix(".npy"))
        for name in names
    ]
    # With nothing to compare, nothing is proven.
    worst = max(differences, default=Difference(math.inf, "the result"))
    return worst._replace(least_limit=max(got.least_limit, wanted.least_limit))


def _error(got_file: Path, wanted_file: Path) -> float:
    if not (got_file.exists() and wanted_file.exists()):
        return math.inf
    return difference(*(np.load(file, mmap_mode="r") for file in (got_file, wanted_file))).error
