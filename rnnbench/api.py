"""The public functions. docs/api.md describes them."""

import os
import tempfile
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rnnbench import conversion, units, values
from rnnbench.conversion import Conversion, ConversionError
from rnnbench.errors import UsageError
from rnnbench.measure.contenders import baseline_label
from rnnbench.measure.launch import may_go_on
from rnnbench.measure.state import ProgressCallback
from rnnbench.outcome import Interrupted, Results
from rnnbench.report import files
from rnnbench.report.content.view import View
from rnnbench.results import comparison, shards, store
from rnnbench.results.comparison import Comparison
from rnnbench.results.gate import DEFAULT_MARGIN
from rnnbench.results.model import Gate, Run
from rnnbench.runner import PathLike, Request
from rnnbench.workloads.model.from_python import as_files
from rnnbench.workloads.registry import WORKLOADS, load_run

__all__ = ["Comparison", "Conversion", "ConversionError", "Interrupted", "Results", "UsageError"]


def run(
    *, output: PathLike | None = None, progress: ProgressCallback | None = None, **options: Any
) -> Results:
    """Benchmark RNNs. Options are those of `rnnbench run`; `explain=True` adds the profile."""
    return Request.new("rnn", options, output).execute(progress)


def run_ops(
    *, output: PathLike | None = None, progress: ProgressCallback | None = None, **options: Any
) -> Results:
    """Benchmark operators. Options are those of `rnnbench ops`, with `names` and `inputs`."""
    return Request.new("ops", options, output).execute(progress)


def run_metrics(
    *, output: PathLike | None = None, progress: ProgressCallback | None = None, **options: Any
) -> Results:
    """Benchmark metric updates. Options are those of `rnnbench metrics`, with `names`."""
    return Request.new("metrics", options, output).execute(progress)


def run_model(
    model: Any,
    inputs: Any = None,
    *,
    output: PathLike | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> Results:
    """Benchmark a saved model or a HybridBlock. Options are those of `rnnbench model`."""
    with tempfile.TemporaryDirectory() as folder:
        given = as_files(model, inputs, options.get("mode"), Path(folder))
        return Request.new("model", given | options, output).execute(progress)


def convert(model: Any, inputs: Any = None, **options: Any) -> Conversion:
    """Write a saved model or a HybridBlock in other formats. Options are those of the command."""
    with tempfile.TemporaryDirectory() as folder:
        done = conversion.convert(as_files(model, inputs, None, Path(folder)) | options)
    if not done.ok:
        raise ConversionError(done)
    return done


def tune(model: Any = None, inputs: Any = None, **options: Any) -> Results:
    """Find each variant's best setting, for a model or for the cases of `run`."""
    if model is None and inputs is None:
        return run(**options, tune=True)
    return run_model(model, inputs, **options, tune=True)


def resume(path: PathLike, *, progress: ProgressCallback | None = None, **limits: Any) -> Results:
    """Go on with a stored run, with its settings and any new `budget`, `timeout`, `max_memory`."""
    return Request.to_resume(path, limits).execute(progress)


def load(path: PathLike) -> Results:
    """Open a stored run, by its folder or its `results.json`."""
    path = values.path(path, "the run")
    return Results(load_run(path), store.folder_of(path))


def _loaded(source: Results | PathLike) -> Results:
    return source if isinstance(source, Results) else load(source)


def _runs(source: Results | PathLike) -> list[Run]:
    if isinstance(source, Results):
        return [source._run]
    source = values.path(source, "the run")
    return [
        load_run(each)
        for each in ([source] if os.path.isfile(source) else store.runs_under(source))
    ]


def compare(
    old: Results | PathLike,
    new: Results | PathLike,
    *,
    on: str = "time",
    fail_slower: str | None = None,
    drift: str | None = None,
    strict: bool = False,
) -> Comparison:
    """What changed from `old` to `new`. Percentages are written as `"10%"`."""
    on = values.choice(on, "--on", ("time", "speedup"))
    gate = Gate(DEFAULT_MARGIN, True) if (strict := values.boolean(strict, "--strict")) else None
    if fail_slower is not None:
        gate = Gate(units.parse_percent(fail_slower, "--fail-slower"), strict)
    allowance = None if drift is None else units.parse_percent(drift, "--drift")
    return comparison.compare(_runs(old), _runs(new), on, gate, allowance)


def _names(loaded: list[Results]) -> list[str]:
    """Their labels, or else their folders, with as much of the path as tells them apart."""
    paths = [Path(os.path.abspath(each.folder)).parts for each in loaded]
    for labels in ([each._run.label for each in loaded], [""] * len(loaded)):
        for depth in range(1, max(map(len, paths), default=0) + 1):
            folders = ["/".join(x[-depth:]).encode(errors="replace").decode() for x in paths]
            names = [label or folder for label, folder in zip(labels, folders, strict=True)]
            if len(set(names)) == len(names):
                return names
    raise UsageError("name each run once" if loaded else "name at least one run")


def _rebased(run: Run, baseline: str | None) -> Run:
    if baseline is None:
        return run
    label = baseline_label(baseline, run.contenders)
    return replace(run, settings=replace(run.settings, baseline=label))


def overlay(*sources: Results | PathLike, baseline: str | None = None) -> View:
    loaded = list(map(_loaded, sources))
    runs = (_rebased(each._run, baseline) for each in loaded)
    return View(dict(zip(_names(loaded), runs, strict=True)))


def plot(
    *sources: Results | PathLike, output: PathLike | None = None, baseline: str | None = None
) -> list[Path]:
    """Write the charts, tables and page of one run, or of several overlaid, and list the files.

    They go into `output`; by default a single run's own folder, or else a new dated one.
    """
    loaded = list(map(_loaded, sources))
    return files.write_report(overlay(*loaded, baseline=baseline), report_folder(loaded, output))


def report_folder(loaded: list[Results], output: PathLike | None) -> Path:
    own = loaded[0].folder if len(loaded) == 1 else None
    given = None if output is None else Path(values.path(output, "--output"))
    folder = given or own or store.dated_folder()
    if os.path.exists(folder / store.RESULTS) and not (own and folder.samefile(own)):
        raise UsageError(
            f"{folder} holds another run, whose report would be lost; try a new --output"
        )
    return folder


def merge(*sources: Results | PathLike, output: PathLike) -> Results:
    """Join shards, or other runs with the same settings on like hardware, into a new run."""
    if not sources:
        raise UsageError("name at least one run")
    loaded = list(map(_loaded, sources))
    merged = shards.merge([(str(each.folder), each._run) for each in loaded])
    for each in loaded:
        merged.private |= store.load_private(each.folder)
    with store.claim(Path(values.path(output, "--output")), new=True) as folder:
        files.check_writable(WORKLOADS[merged.settings.workload], folder.path)
        folder.save(merged if may_go_on(merged) else replace(merged, private={}))
        results = Results(merged, folder.path)
        files.write_report(results._view, folder.path)
    return results
