"""Times a variant against itself, to show the smallest difference this machine can resolve."""

import math
import tempfile
from collections.abc import Mapping
from dataclasses import replace as replace_field
from typing import Any

from msgspec.structs import replace

from rnnbench.measure.stages.precision import DEFAULT_AIM
from rnnbench.measure.tracker import ProgressCallback
from rnnbench.results import stats
from rnnbench.results.model import CaseResult, Measurement, Run
from rnnbench.results.rows import rows_by_case
from rnnbench.runner import Benchmark, PathLike

_CASE = {"cell": "lstm", "shape": "16,25,512", "mode": "inference", "variants": "fused"}


def with_twins(run: Run) -> Run:
    """Returns the run with every contender listed twice, each time with a worker of its own."""
    both = run.contenders + [replace(x, label=f"{x.label} again") for x in run.contenders]
    cases = [CaseResult(each.case, [Measurement() for _ in both]) for each in run.cases]
    return replace(run, contenders=both, cases=cases, aim=DEFAULT_AIM)


def twin_request(options: Mapping[str, Any], output: PathLike) -> Benchmark:
    """Prepares a benchmark of one LSTM case, in which `fused` is timed against itself."""
    request = Benchmark.new("rnn", {**_CASE, **options}, output)
    run = with_twins(request.get_run())
    return replace_field(request, get_run=lambda: run)


def measure_noise(options: Mapping[str, Any], on_progress: ProgressCallback) -> list[str]:
    """Times a variant against itself, and returns sentences on what this machine can resolve."""
    with tempfile.TemporaryDirectory() as folder:
        return resolution(twin_request(options, folder).execute(on_progress, charts=False)._run)


def resolution(run: Run) -> list[str]:
    """Returns sentences on the smallest difference that a run of twins can resolve.

    A variant's speedup over its twin would be exactly 1 on a machine without noise.
    """
    sentences = []
    for row in rows_by_case(run)[0]:
        if row.status != "ok":
            sentences.append(f"{row.label} could not be measured: {row.reason}")
        elif row.speedup and row.contender.label == f"{run.procedure.baseline} again":
            value, low, high = row.speedup
            assert low is not None and high is not None
            # A difference shows once it clears the interval, wherever chance has put that.
            smallest = math.expm1(max(abs(math.log(low)), abs(math.log(high))))
            sd = math.sqrt(stats.variance(row.speedup_logs))
            sentences += [
                f"{row.label} runs at {value:.3f}x ({low:.3f}-{high:.3f}) its own speed on "
                f"{row.heading}; passes scatter by {sd:.1%}.",
                f"A default run resolves differences of about {smallest:.1%} and more. For smaller "
                "ones, use --precision.",
            ]
    return sentences
