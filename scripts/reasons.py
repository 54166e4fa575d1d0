"""Checks by experiment how rnnbench divides a gap among its causes, and what that costs.

    .venv/bin/python scripts/reasons.py [weights operators leaders]
    .venv/bin/python scripts/reasons.py cost --released CHECKOUT [--times 10]

Run nothing else meanwhile. It exits with 1 if a figure misses its target.
"""

import argparse
import csv
import statistics
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import RNNBENCH, Line, ours, timed

from rnnbench.findings.reasons import reason
from rnnbench.report.content import reasons
from rnnbench.results import gap
from rnnbench.workloads.profiling import category_name

WEIGHTS = "preparing weights"
FIRST_COMMAND = ["--cell", "lstm", "--shape", "64,50,500"]


def _divided(
    cell: str, shapes: list[str], variants: str = "fused,unfused", mode: str = "inference"
):
    """The first shape's parts and its pair, and each row's time."""
    view = ours(cell=cell, shape=shapes, mode=mode, variants=variants, explain=True)._view
    first = view.cases[0][0].case.id
    [pair] = (
        x for x in reasons.with_evidence(view) if (x.row.case.id, x.row.label) == (first, "fused")
    )
    times = [{row.label: row.time.value for row in rows} for rows in view.cases]
    found = reason(pair, partial(category_name, view.workload))
    towards_gap = -1 if pair.saved_ms > 0 else 1
    return {name: towards_gap * ms for name, ms in found.changes}, pair, times


def _within(what: str, part: float, measured: float, pair: gap.Pair) -> Line:
    rest = pair.unexplained_ms / abs(pair.saved_ms)
    figure = f"{part:.3g} ms given, {measured:.3g} ms measured; {rest:.0%} of the gap unexplained"
    return what, "within 25%", figure, abs(measured - part) <= 0.25 * part


def weights() -> Iterator[Line]:
    """`packed` is the fused layer without the preparing of weights."""
    for cell, shape in (("lstm", "1,25,512"), ("gru", "1,1,1024"), ("lstm", "8,10,1024")):
        parts, pair, [times] = _divided(cell, [shape], "fused,unfused,packed")
        removed = times["fused"] - times["packed"]
        yield _within(f"weights, {cell} {shape}", abs(parts[WEIGHTS]), removed, pair)


def operators() -> Iterator[Line]:
    """At a batch and a width of 1, nothing but the operators' fixed cost is left of the gap."""
    for cell, shape in (("rnn-relu", "1,672,32"), ("lstm", "1,150,256"), ("gru", "16,100,128")):
        parts, pair, (_, tiny) = _divided(cell, [shape, f"1,{shape.split(',')[1]},1"])
        left = tiny["unfused"] - tiny["fused"]
        yield _within(f"operators, {cell} {shape}", parts[gap.FIXED], left, pair)


def leaders() -> Iterator[Line]:
    expected = {
        ("lstm", "64,50,500", "inference"): ("matrix products", "gate arithmetic"),
        ("lstm", "64,50,500", "training"): ("matrix products", "gate arithmetic"),
        ("rnn-relu", "1,672,32", "inference"): (gap.FIXED,),
        ("lstm", "1,25,512", "inference"): (WEIGHTS,),
    }
    for (cell, shape, mode), causes in expected.items():
        parts, _, _ = _divided(cell, [shape], mode=mode)
        figure = ", ".join(f"{name} {ms:.3g}" for name, ms in parts.items())
        yield f"{cell} {mode} {shape}", " or ".join(causes), figure, next(iter(parts)) in causes


def cost(released: str, times: int) -> Iterator[Line]:
    """The first command, in turn in this checkout and in a released one."""
    checkouts = [str(Path(__file__).parents[1]), released]
    seconds: dict[str, list[float]] = {each: [] for each in checkouts}
    margins: dict[str, list[float]] = {each: [] for each in checkouts}
    for number in range(times):
        for checkout in checkouts[:: -1 if number % 2 else 1]:
            with tempfile.TemporaryDirectory() as folder:
                command = [*RNNBENCH, *FIRST_COMMAND, "--output", folder]
                seconds[checkout].append(timed(command, checkout)[0])
                lines = Path(folder, "results.csv").read_text(encoding="utf-8-sig").splitlines()
            for row in (x for x in csv.DictReader(lines) if x["variant"] == "fused"):
                margins[checkout].append(
                    100 * (float(row["speedup_high"]) / float(row["speedup"]) - 1)
                )
    for what, unit, found in (("duration", " s", seconds), ("interval", "%", margins)):
        now, before = (statistics.median(found[each]) for each in checkouts)
        figure = f"{now:.1f}{unit} against {before:.1f}{unit}"
        yield (
            f"the first command's median {what}",
            "no more than the released",
            figure,
            now <= before,
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=["weights", "operators", "leaders"])
    parser.add_argument("--released", metavar="CHECKOUT")
    parser.add_argument("--times", type=int, default=10)
    options, missed = parser.parse_args(), False
    checks = {"weights": weights, "operators": operators, "leaders": leaders}
    checks["cost"] = lambda: cost(options.released, options.times)
    for name in options.checks:
        for what, target, figure, is_met in checks[name]():
            print(f"| {what} | {target} | {figure} | {'met' if is_met else 'MISSED'} |", flush=True)
            missed |= not is_met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
