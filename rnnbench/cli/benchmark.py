"""Starts or resumes a run, shows its progress and prints it, for every command that measures."""

import os
import shlex
import shutil
import sys
from typing import Any

from rnnbench.base.errors import UsageError
from rnnbench.base.options import declared, flag_of
from rnnbench.base.units import count_text, duration_text
from rnnbench.cli import options, output
from rnnbench.cli.progress import progress_display
from rnnbench.measure.options import LimitOptions, MeasuringOptions
from rnnbench.measure.planning.plan import Plan
from rnnbench.measure.stages.precision import TYPICAL_SD
from rnnbench.measure.tracker import budget_seconds
from rnnbench.outcome import Interrupted, Results, Stopped
from rnnbench.report.content import gate_text, summary
from rnnbench.results.model import Run
from rnnbench.results.store import RESULTS
from rnnbench.runner import Benchmark
from rnnbench.workloads.registry import WORKLOADS


def run_benchmark(workload: str, values: dict[str, Any], **implied: Any) -> int:
    """Runs the workload with the typed options, prints the result, and returns the exit code.

    `implied` are options that the command's name stands for.
    """
    format_name, typed = values.pop("format"), options.typed(values)
    dry_run = typed.pop("dry_run", False)
    if "resume" in typed:
        benchmark = _resumed(workload, typed.pop("resume"), typed)
    else:
        folder = typed.pop("output", None)
        benchmark = Benchmark.new(workload, typed | implied, folder)
        for line in benchmark.get_run().overview:
            output.print_line(line, format_name)
    try:
        with progress_display() as on_progress:
            outcome = benchmark.preview(on_progress) if dry_run else benchmark.execute(on_progress)
    except (Interrupted, Stopped) as stop:
        _print_outcome(stop.results, format_name, stop)
        return 2
    if isinstance(outcome, Results):
        _print_outcome(outcome, format_name)
        return 0 if outcome.ok else 1
    _print_plan(*outcome, format_name)
    return 0


def _resumed(workload: str, path: str, typed: dict[str, Any]) -> Benchmark:
    """Prepares to resume a stored run, and refuses any typed option that is not a limit."""
    if fixed := [name for name in typed if name not in declared(LimitOptions)]:
        spec = declared(WORKLOADS[workload].options, MeasuringOptions).get(fixed[0])
        name = flag_of(fixed[0], spec) if spec else f"--{fixed[0]}"
        name = spec.metavar if spec and spec.form == "argument" else name
        raise UsageError(
            f"--resume keeps the run's own settings, so {name} cannot be given; it takes only "
            "--budget, --timeout, --max-memory and --no-estimate"
        )
    return Benchmark.to_resume(path, typed)


def _program() -> str:
    """Returns what the user can type to start this rnnbench again."""
    started = sys.argv[0]
    if started.endswith("__main__.py"):
        return shlex.join([sys.executable, "-m", "rnnbench"])
    return shlex.quote(
        os.environ.get("RNNBENCH_PROGRAM")
        or ("rnnbench" if shutil.which("rnnbench") == started else started)
    )


def _resume_command(results: Results) -> str:
    run, folder = results._run, str(results.folder)
    words = ["--resume", f"./{folder}" if folder.startswith("-") else folder]
    cheapest = min((x.latest.predicted_s or 0 for x in run.cases if x.latest.pending), default=0)
    # The same budget again must be enough for at least one more case.
    if (needed := 1.5 * cheapest + 30) > budget_seconds(run):
        words += ["--budget", duration_text(needed)]
    return f"{_program()} {shlex.join(words)}"


def _print_outcome(results: Results, format_name: str, stop: BaseException | None = None) -> None:
    if stop:
        output.warn(["Interrupted." if isinstance(stop, Interrupted) else f"Stopped: {stop}."])
    output.print_view(results._view, format_name)
    if format_name in ("csv", "json", "latex"):
        for line in summary.instructions(results._view, for_owner=True):
            output.print_line(line, format_name)
    if (results.folder / RESULTS).exists():
        output.print_line(f"Saved in {results.folder}", format_name)
        if not results.complete:
            if results._run.delivery and any(x.latest.pending for x in results._run.cases):
                output.print_line("--save waits until every case is measured.", format_name)
            output.print_line("To go on:", format_name)
            output.print_line(_resume_command(results), format_name)
    for line in gate_text.paired_gate(results._view) if not stop else ():
        output.print_line(line, format_name)


def _print_plan(run: Run, plans: list[Plan], format_name: str) -> None:
    chosen = [each for plan in plans for each in plan.chosen]
    left_out = [each for plan in plans for each in plan.left_out]
    entries = [(x.result, "run", x.seconds) for x in chosen]
    entries += [(x.result, "over budget", x.seconds) for x in left_out]
    for result in run.cases:
        if not result.pending and not result.begun and result.measurements[0].reason:
            entries.append((result, result.measurements[0].reason, 0.0))
    estimated = frozenset().union(*(plan.estimated for plan in plans))
    records = [
        {
            "case_id": result.case.id,
            "plan": fate,
            "predicted_s": round(seconds, 1) or None,
            "estimated": result.case.id in estimated,
        }
        for result, fate, seconds in entries
    ]
    output.warn(run.notes)
    output.print_records(("case_id", "plan", "predicted_s", "estimated"), records, format_name)
    total = duration_text(sum(plan.seconds for plan in plans))
    summary = f"{count_text(len(chosen), 'case')} would run"
    summary += f" and {len(estimated)} would be estimated" if estimated else ""
    summary += f", in about {total}"
    if left_out:
        everything = duration_text(sum(each.seconds for each in chosen + left_out))
        summary += f". Measuring all {len(chosen + left_out):,} would take about {everything}"
    if run.procedure.precision:
        summary += (
            f". That counts the passes after each pilot, if passes scatter by {TYPICAL_SD:.0%}"
        )
    output.print_line(f"{summary}. These predictions sharpen as cases are measured.", format_name)
