"""The public functions. docs/reference/api.md describes them."""

import os
import tempfile
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from rnnbench import conversion
from rnnbench.base import units, values
from rnnbench.base.errors import UsageError
from rnnbench.base.options import lists_options
from rnnbench.conversion import Conversion, ConversionError
from rnnbench.measure.contenders import baseline_label
from rnnbench.measure.launch import may_go_on
from rnnbench.measure.options import MeasuringOptions
from rnnbench.measure.tracker import ProgressCallback
from rnnbench.outcome import Interrupted, Results
from rnnbench.report import files
from rnnbench.report.content import selection, tuned
from rnnbench.report.content.case_table import chosen_columns
from rnnbench.report.content.view import View
from rnnbench.report.ownership import write_chart
from rnnbench.results import comparison, shards, store
from rnnbench.results.comparison import Comparison
from rnnbench.results.gate import DEFAULT_MARGIN
from rnnbench.results.model import Gate, Run
from rnnbench.runner import Benchmark, PathLike
from rnnbench.workloads.model.from_python import as_files
from rnnbench.workloads.model.options import ConvertOptions
from rnnbench.workloads.registry import WORKLOADS, load_run

if TYPE_CHECKING:
    from rnnbench.report.charts.style import ChartFigure

__all__ = ["Comparison", "Conversion", "ConversionError", "Interrupted", "Results", "UsageError"]


@lists_options(WORKLOADS["rnn"].options, MeasuringOptions)
def run(
    *, output: PathLike | None = None, progress: ProgressCallback | None = None, **options: Any
) -> Results:
    """Benchmark RNNs. Options are those of `rnnbench run`; `explain=True` adds the profile."""
    return Benchmark.new("rnn", options, output).execute(progress)


@lists_options(WORKLOADS["ops"].options, MeasuringOptions)
def run_ops(
    *, output: PathLike | None = None, progress: ProgressCallback | None = None, **options: Any
) -> Results:
    """Benchmark operators. Options are those of `rnnbench ops`, with `names` and `inputs`."""
    return Benchmark.new("ops", options, output).execute(progress)


@lists_options(WORKLOADS["metrics"].options, MeasuringOptions)
def run_metrics(
    *, output: PathLike | None = None, progress: ProgressCallback | None = None, **options: Any
) -> Results:
    """Benchmark metric updates. Options are those of `rnnbench metrics`, with `names`."""
    return Benchmark.new("metrics", options, output).execute(progress)


@lists_options(WORKLOADS["model"].options, MeasuringOptions)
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
        given = as_files(model, inputs, Path(folder), options.get("mode"), options.get("free"))
        return Benchmark.new("model", given | options, output).execute(progress)


@lists_options(ConvertOptions)
def convert(model: Any, inputs: Any = None, **options: Any) -> Conversion:
    """Write a saved model or a HybridBlock in other formats. Options are those of the command."""
    with tempfile.TemporaryDirectory() as folder:
        files = as_files(model, inputs, Path(folder), free=options.get("free"))
        done = conversion.convert(files | options, not isinstance(model, str | os.PathLike))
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
    return Benchmark.to_resume(path, limits).execute(progress)


def load(path: PathLike) -> Results:
    """Open a stored run, by its folder or its `results.json`."""
    path = values.path(path, "the run")
    return Results(load_run(path), store.folder_of(path))


def _loaded(source: Results | PathLike) -> Results:
    if not isinstance(source, Results | str | os.PathLike):
        kind = type(source).__name__
        raise UsageError(f"give each run as its Results or its path, not as a {kind}")
    return source if isinstance(source, Results) else load(source)


def _each_run(source: Results | PathLike) -> list[Results]:
    """Loads each run that the source names. A folder may hold several, as pytest saves them."""
    if isinstance(source, Results):
        return [source]
    source = values.path(source, "the run")
    return list(map(load, [source] if os.path.isfile(source) else store.runs_under(source)))


def compare(
    old: Results | PathLike,
    new: Results | PathLike,
    *,
    on: str = "time",
    fail_slower: str | None = None,
    drift: str | None = None,
    strict: bool = False,
    where: Any = None,
) -> Comparison:
    """Returns what changed from `old` to `new`. Percentages are written as `"10%"`."""
    on = values.choice(on, "--on", ("time", "speedup"))
    gate = Gate(DEFAULT_MARGIN, True) if (strict := values.boolean(strict, "--strict")) else None
    if fail_slower is not None:
        gate = Gate(units.parse_percent(fail_slower, "--fail-slower"), strict)
    allowance = None if drift is None else units.parse_percent(drift, "--drift")
    olds, news = _each_run(old), _each_run(new)
    chosen = None
    if wanted := [*selection.conditions(where), *(x for y in olds + news for x in y._where)]:
        views = [each._view.whole for each in olds + news]
        chosen = [row for rows in selection.matching_rows(views, wanted) for row in rows]
    runs = ([each._run for each in side] for side in (olds, news))
    return comparison.compare(next(runs), next(runs), on, gate, allowance, chosen)


def _names(loaded: list[Results]) -> list[str]:
    """Returns the runs' labels, or else as much of their folders' paths as tells them apart."""
    paths = [Path(os.path.abspath(each.folder)).parts for each in loaded]
    for labels in ([each._run.label for each in loaded], [""] * len(loaded)):
        for depth in range(1, max(map(len, paths), default=0) + 1):
            folders = ["/".join(x[-depth:]).encode(errors="replace").decode() for x in paths]
            names = [label or folder for label, folder in zip(labels, folders, strict=True)]
            if len(set(names)) == len(names):
                return names
    if not loaded:
        raise UsageError("name at least one run")
    raise UsageError("name each run once; to set its parts side by side, draw it by a column")


def _rebased(run: Run, baseline: str | None) -> Run:
    """Returns the run with `baseline` as the variant that speedups are taken against."""
    if baseline is None:
        return run
    label = baseline_label(baseline, run.contenders)
    return replace(run, procedure=replace(run.procedure, baseline=label))


def overlay(*sources: Results | PathLike, baseline: str | None = None, where: Any = None) -> View:
    """Returns one view of the runs, each under a distinct name, with only the selected rows."""
    loaded = list(map(_loaded, sources))
    runs = (_rebased(each._run, baseline) for each in loaded)
    view = View(dict(zip(_names(loaded), runs, strict=True)))
    if any(each._where for each in loaded):
        parts = (view.keeping(chain(*cases)) for cases in view.by_run.values())
        kept = list(map(selection.select, parts, (each._where for each in loaded)))
        view = view.keeping(row for part in kept for row in part.rows)
        view.selection = list(dict.fromkeys(each for part in kept for each in part.selection))
    return selection.select(view, selection.conditions(where))


def chart(
    *runs: Results | PathLike,
    where: Any = None,
    y: str | None = None,
    x: str | None = None,
    by: str | None = None,
    panel: str | None = None,
    kind: str | None = None,
    title: str | None = None,
    caption: str | None = None,
    rename: Any = None,
    scale: str | None = None,
    size: str | tuple[float, float] | None = None,
    baseline: str | None = None,
    output: PathLike | None = None,
) -> "ChartFigure":
    """Draw one chart of stored runs, as a matplotlib Figure. Options are those of `rnnbench chart`.

    `where` is a list of texts such as `"batch<=8"`, or a dict of values. `rename` is a dict, or a
    list of texts such as `"unfused=cells"`. A file is written only if `output` names one.
    """
    # matplotlib takes most of a second to load.
    from rnnbench.report.charts.drawing import draw, with_renames
    from rnnbench.report.charts.request import users_request

    path = None if output is None else Path(values.path(output, "--output"))
    if path and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError(f"--output {units.quoted(path)} must end in .png, .svg or .pdf")
    view, wanted = overlay(*runs, baseline=baseline), selection.conditions(where)
    if tuned.SETTING in (x, by, panel, *(each.column for each in wanted)):
        view = tuned.with_defaults(view)
    view = selection.select(view, wanted)
    axes = {"y": y, "x": x, "by": by, "panel": panel, "kind": kind, "scale": scale}
    request = users_request(view, **axes, title=title, caption=caption, size=size)
    figure = draw(view, with_renames(view, request, rename)).figure
    if path:
        write_chart(path, figure.file_content(path.suffix.lower()[1:], figure.print_dpi))
    return figure


def plot(
    *sources: Results | PathLike,
    output: PathLike | None = None,
    baseline: str | None = None,
    where: Any = None,
    columns: Any = None,
) -> list[Path]:
    """Write the charts, tables and page of one run, or of several overlaid, and list the files.

    They go into `output`; by default a whole single run's own folder, or else a new dated one.
    `columns` chooses what the table of `report.md` holds.
    """
    loaded = list(map(_loaded, sources))
    view = overlay(*loaded, baseline=baseline, where=where)
    chosen = chosen_columns(view, columns)
    return files.write_report(view, report_folder(loaded, view, output), chosen)


def report_folder(loaded: list[Results], view: View, output: PathLike | None) -> Path:
    """Returns the folder that a report goes into, and refuses one that holds another run.

    A report of some rows never takes the place of the report of all.
    """
    is_whole = view is view.whole
    own = loaded[0].folder if len(loaded) == 1 and is_whole else None
    given = None if output is None else Path(values.path(output, "--output"))
    folder = given or own or store.dated_folder()
    if os.path.exists(folder / store.RESULTS) and not (own and folder.samefile(own)):
        run = "another run" if is_whole else "a whole run"
        raise UsageError(f"{folder} holds {run}, whose report would be lost; try a new --output")
    return folder


def merge(*sources: Results | PathLike, output: PathLike) -> Results:
    """Join shards, or other runs with the same settings on like hardware, into a new run."""
    if not sources:
        raise UsageError("name at least one run")
    loaded = list(map(_loaded, sources))
    if any(each._where for each in loaded):
        raise UsageError("merge takes whole runs, and not a selection from one")
    merged = shards.merge([(str(each.folder), each._run) for each in loaded])
    for each in loaded:
        merged.private |= store.load_private(each.folder)
    with store.claim(Path(values.path(output, "--output")), new=True) as folder:
        files.check_writable(WORKLOADS[merged.procedure.workload], folder.path)
        folder.save(merged if may_go_on(merged) else replace(merged, private={}))
        results = Results(merged, folder.path)
        files.write_report(results._view, folder.path)
    return results
