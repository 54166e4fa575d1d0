"""How often `compare --fail-slower 10%` fails, in simulation at the noise of the stored findings.

    .venv/bin/python scripts/gate_rates.py [TRIES]

Each simulated run has the rows and the numbers of passes of a stored one. A row's passes scatter
as they did there, and the whole run is off by the default drift.
"""

import math
import random
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

from rnnbench.results import stats, store
from rnnbench.results.block import Block
from rnnbench.results.comparison import compare
from rnnbench.results.gate import DEFAULT_DRIFT
from rnnbench.results.model import Gate, Run

FINDINGS = Path(__file__).parents[1] / "docs/findings"
Slowdown = Callable[[int], float]
"""From a row's number to its true time in the new run, over that in the old."""


def measured_cases(name: str) -> Run:
    run = store.load(FINDINGS / name)
    run.cases = [x for x in run.cases if x.passes_done and not x.pending]
    run.families = {}
    return run


def failure_rate(name: str, slowdown: Slowdown, tries: int, seed: int = 0) -> float:
    draw, pair = random.Random(seed), [measured_cases(name), measured_cases(name)]
    rows = [[x for case in run.cases for x in case.measurements if x.passes] for run in pair]
    scatter = [statistics.stdev(stats.time_logs(row.passes)) for row in rows[0]]
    failures = 0
    for _ in range(tries):
        for is_new, side in enumerate(rows):
            drift = draw.gauss(0, math.log1p(DEFAULT_DRIFT["time"]))
            for number, row in enumerate(side):
                ns = 1e7 * (slowdown(number) if is_new else 1)
                times = [ns * math.exp(draw.gauss(drift, scatter[number])) for _ in row.passes]
                row.passes = [[Block([round(each)])] for each in times]
        failures += compare(pair[:1], pair[1:], "time", Gate(0.1), None).tripped
    return failures / tries


def main(tries: int) -> None:
    changes: dict[str, Slowdown] = {
        "identical": lambda _: 1,
        "every row 20% slower": lambda _: 1.2,
        "every row 35% slower": lambda _: 1.35,
        "the first row doubled": lambda number: 2 if number == 0 else 1,
    }
    print(f"| Noise of | {' | '.join(changes)} |\n|{'---|' * (1 + len(changes))}")
    for name in ("quick", "variants", "deepbench"):
        rates = [f"{failure_rate(name, each, tries):.1%}" for each in changes.values()]
        print(f"| `{name}` | {' | '.join(rates)} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
