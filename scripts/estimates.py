"""Holds one run's estimates against full measurements of the same cases.

    .venv/bin/python scripts/estimates.py ESTIMATED MEASURED...

It measures nothing. Use runs from one machine, such as DeepBench at 15 minutes and at an hour.
"""

import statistics
import sys
from collections.abc import Iterator

import rnnbench
from rnnbench.report.formats.tabular import markdown_table

HEADINGS = [
    "Estimated cases",
    "Measured",
    "In their intervals",
    "Median error",
    "Worst",
    "Wrong side",
]
KINDS = {
    "All": lambda _: True,
    "Training": lambda record: record["mode"] == "training",
    "1,500 steps": lambda record: record["steps"] == 1500,
}


def pairs(estimated: str, measured: list[str]) -> list[dict]:
    """Each measured record, with the estimate that was made of it."""
    guesses = {
        (x["case_id"], x["variant"]): {k: v for k, v in x.items() if k.startswith("estimated_")}
        for x in rnnbench.load(estimated).records()
        if x["estimated_speedup"]
    }
    records = (record for run in measured for record in rnnbench.load(run).records())
    found = {(x["case_id"], x["variant"]): x for x in records if x["speedup"]}
    return [found[key] | guess for key, guess in guesses.items() if key in found]


def wrong_side(record: dict) -> bool:
    """The estimate's whole interval lies on the other side of 1x from the measurement."""
    if record["speedup"] > 1:
        return record["estimated_speedup_high"] < 1
    return record["estimated_speedup_low"] > 1


def lines(records: list[dict]) -> Iterator[list[str]]:
    for kind, wanted in KINDS.items():
        if some := list(filter(wanted, records)):
            errors = [abs(x["estimated_speedup"] / x["speedup"] - 1) for x in some]
            inside = sum(
                x["estimated_speedup_low"] <= x["speedup"] <= x["estimated_speedup_high"]
                for x in some
            )
            yield [
                kind,
                str(len(some)),
                f"{inside} ({inside / len(some):.0%})",
                f"{statistics.median(errors):.0%}",
                f"{max(errors):.0%}",
                str(sum(map(wrong_side, some))),
            ]


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    print(markdown_table(HEADINGS, lines(pairs(sys.argv[1], sys.argv[2:]))), end="")
