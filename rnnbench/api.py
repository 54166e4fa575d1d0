"""The public functions. docs/api.md describes them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, cast

from rnnbench import requests, units
from rnnbench.errors import UsageError
from rnnbench.measure.options import Limits
from rnnbench.outcome import Interrupted, Results
from rnnbench.report import files
from rnnbench.report.view import View
from rnnbench.results import comparison, shards, store
from rnnbench.results.comparison import Comparison
from rnnbench.runner import PathLike, Request, Tell
from rnnbench.workloads.values import choice

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Comparison", "Interrupted", "Results", "UsageError"]


def run(
    *,
    output: PathLike | None = None,
    progress: Tell | None = None,
    **options: Unpack[requests.RnnRun],
) -> Results:
    """Benchmark RNNs. Options are those of `rnnbench run`; `explain=True` adds the profile."""
    return requests.rnn_request(options, output).carry_out(progress)


def run_ops(
    *,
    output: PathLike | None = None,
    progress: Tell | None = None,
    **options: Unpack[requests.OpsRun],
) -> Results:
    """Benchmark operators. Options are those of `rnnbench ops`, with `names` and `inputs`."""
    return requests.ops_request(options, output).carry_out(progress)


def run_metrics(
    *,
    output: PathLike | None = None,
    progress: Tell | None = None,
    **options: Unpack[requests.MetricsRun],
) -> Results:
    """Benchmark metric updates. Options are those of `rnnbench metrics`, with `names`."""
    return requests.metrics_request(options, output).carry_out(progress)


def resume(path: PathLike, *, progress: Tell | None = None, **limits: Unpack[Limits]) -> Results:
    """Go on with a stored run, with its settings and, if given, new limits."""
    return Request.to_resume(path, cast(Limits, requests.given(limits, Limits))).carry_out(progress)


def load(path: PathLike) -> Results:
    """Open a stored run, by its folder or its `results.json`."""
    return Results(store.load(path), store.folder_of(path))


def _loaded(source: Results | PathLike) -> Results:
    return source if isinstance(source, Results) else load(source)


def compare(
    old: Results | PathLike,
    new: Results | PathLike,
    *,
    on: str = "time",
    fail_slower: str | None = None,
    drift: str | None = None,
) -> Comparison:
    """What changed from `old` to `new`. Percentages are written as `"10%"`."""
    on = choice(on, ("time", "speedup"), "--on")
    margin = None if fail_slower is None else units.parse_percent(fail_slower, "--fail-slower")
    allowance = None if drift is None else units.parse_percent(drift, "--drift")
    return comparison.compare(_loaded(old)._run, _loaded(new)._run, on, margin, allowance)


def overlay(*sources: Results | PathLike) -> View:
    """Runs named by their folders, with as much of the path as tells them apart."""
    loaded = list(map(_loaded, sources))
    paths = [Path(os.path.abspath(each.folder)).parts for each in loaded]
    for depth in range(1, max(map(len, paths), default=0) + 1):
        names = ["/".join(parts[-depth:]).encode(errors="replace").decode() for parts in paths]
        if len(set(names)) == len(names):
            return View({name: each._run for name, each in zip(names, loaded, strict=True)})
    raise UsageError("name each run once" if sources else "name at least one run")


def plot(*sources: Results | PathLike, output: PathLike | None = None) -> list[Path]:
    """Write the charts, tables and page of one run, or of several overlaid, and list the files.

    They go into `output`; by default a single run's own folder, or else a new dated one.
    """
    loaded = list(map(_loaded, sources))
    view = overlay(*loaded)
    own = loaded[0].folder if len(loaded) == 1 else None
    folder = Path(output) if output is not None else own or store.dated_folder()
    if os.path.exists(folder / store.RESULTS) and not (own and folder.samefile(own)):
        raise UsageError(
            f"{folder} holds another run, whose report would be lost; try a new --output"
        )
    return files.write_report(view, folder)


def merge(*sources: Results | PathLike, output: PathLike) -> Results:
    """Join shards, or other runs with the same settings on like hardware, into a new run."""
    if not sources:
        raise UsageError("name at least one run")
    merged = shards.merge([(str(each.folder), each._run) for each in map(_loaded, sources)])
    with store.claim(Path(output), new=True) as folder:
        folder.save(merged)
        results = Results(merged, folder.path)
        files.write_report(results._view, folder.path)
    return results
