"""A variant against itself, which shows the smallest difference this machine can resolve."""

import math

from msgspec.structs import replace

from rnnbench.results import stats
from rnnbench.results.model import Measurement, Run
from rnnbench.results.rows import rows_by_case

CASE = {"cell": "lstm", "shape": "16,25,512", "mode": "inference", "variants": "fused"}


def add_twins(run: Run) -> None:
    """Enter every contender a second time, in a worker of its own."""
    run.contenders += [replace(each, label=f"{each.label} again") for each in run.contenders]
    for result in run.cases:
        result.measurements = [Measurement() for _ in run.contenders]


def resolution(run: Run) -> list[str]:
    """What the twins' speedups, which would be exactly 1 on a silent machine, say."""
    sentences = []
    for row in rows_by_case(run)[0]:
        if row.status != "ok":
            sentences.append(f"{row.label} could not be measured: {row.reason}")
        elif row.speedup and row.contender.label == f"{run.settings.baseline} again":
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
