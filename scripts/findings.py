"""Redraws the charts and tables of docs/findings.md from the runs stored in docs/findings/.

    .venv/bin/python scripts/findings.py

It measures nothing. It leaves the page's sentences alone, so read them again after a new run.
"""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import rnnbench
from rnnbench.report.tabular import markdown_table
from rnnbench.results.stats import Estimate
from rnnbench.units import figure, mean_text, ratio_text, speedup_text

PAGE = Path(__file__).resolve().parents[1] / "docs" / "findings.md"
RUNS = PAGE.with_suffix("")
TIMINGS = ["case", "fused ms", "cells ms", "speedup (95%)"]
VERDICTS = ("faster", "no clear difference", "slower")

Record = dict[str, Any]
Table = Iterator[list[str]]
"""The headings, then the lines."""


def grouped(records: Iterable[Record], key: Callable[[Record], Any]) -> dict[Any, list[Record]]:
    groups: dict[Any, list[Record]] = {}
    for record in records:
        groups.setdefault(key(record), []).append(record)
    return groups


@cache
def stored(run: str) -> list[Record]:
    return rnnbench.load(RUNS / run).records()


def title(record: Record) -> str:
    return "{cell} {mode} {batch},{steps},{hidden}".format(**record)


def speedup(record: Record) -> str:
    if record["status"] != "ok":
        return record["status"]
    return speedup_text(Estimate(record["speedup"], record["speedup_low"], record["speedup_high"]))


def listed(records: list[Record], column: str) -> str:
    return ", ".join(map(str, sorted({record[column] for record in records})))


def length(record: Record) -> str:
    steps = record["steps"]
    return "1" if steps == 1 else "25 or 50" if steps <= 50 else "96 or more"


def measured(run: str) -> dict[str, Record]:
    """The fused layer's rows, by case."""
    return {x["case_id"]: x for x in stored(run) if (x["variant"], x["status"]) == ("fused", "ok")}


def by_length(records: Iterable[Record]) -> list[tuple[tuple[str, str], list[Record]]]:
    everything = list(records)
    groups = grouped(everything, lambda record: (record["mode"], length(record)))
    return [*sorted(groups.items()), (("all", ""), everything)]


def mean_speedup(records: Iterable[Record]) -> str:
    return mean_text(record["speedup"] for record in records)


def summary() -> Table:
    yield ["mode", "steps", "cases", "geometric mean", "range", *VERDICTS]
    for names, records in by_length(measured("deepbench").values()):
        values = [record["speedup"] for record in records]
        verdicts = Counter(record["verdict"] for record in records)
        yield [
            *names,
            str(len(records)),
            mean_speedup(records),
            " to ".join(dict.fromkeys(f"{ratio_text(x)}x" for x in (min(values), max(values)))),
            *(str(verdicts[verdict]) for verdict in VERDICTS),
        ]


def timings(run: str, record: Record) -> list[str]:
    [cells] = (
        x for x in stored(run) if (x["case_id"], x["variant"]) == (record["case_id"], "unfused")
    )
    return [title(record), figure(record["time_ms"]), figure(cells["time_ms"]), speedup(record)]


def losses() -> Table:
    yield TIMINGS
    lost = (record for record in measured("deepbench").values() if record["verdict"] == "slower")
    for record in sorted(lost, key=lambda record: record["speedup"]):
        yield timings("deepbench", record)


def two_cpus() -> Table:
    yield ["mode", "steps", "cases on both", "Zen 4", "Zen 3", "opposite verdicts"]
    zen3 = measured("zen3")
    for names, ours in by_length(x for case, x in measured("deepbench").items() if case in zen3):
        theirs = [zen3[record["case_id"]] for record in ours]
        verdicts = ({a["verdict"], b["verdict"]} for a, b in zip(ours, theirs, strict=True))
        opposite = sum(pair == {"faster", "slower"} for pair in verdicts)
        yield [*names, str(len(ours)), mean_speedup(ours), mean_speedup(theirs), str(opposite)]


def instruction_sets() -> Table:
    yield ["oneDNN's kernels", *TIMINGS]
    for run, kernels in (("widths", "AVX-512"), ("avx2", "AVX2")):
        for record in measured(run).values():
            yield [kernels, *timings(run, record)]


def variants() -> Table:
    rivals = ("fused", "packed", "torch", "onnxruntime")
    yield ["case", "unfused ms", *rivals]
    for case, rows in grouped(stored("variants"), title).items():
        by_name = {row["variant"]: row for row in rows}
        cells = figure(by_name["unfused"]["time_ms"])
        yield [case, cells, *(speedup(by_name[name]) for name in rivals)]


def left_out() -> Table:
    """Each line stands for every combination of its values."""
    yield ["cell", "mode", "hidden", "steps", "batch", "cases"]
    missing = (x for x in stored("deepbench") if x["variant"] == "fused" and x["status"] != "ok")
    blocks = grouped(missing, lambda x: (x["cell"], x["mode"], x["hidden"], x["steps"]))
    for varying in ("steps", "hidden"):
        fixed = [name for name in ("cell", "mode", "hidden", "steps", "batch") if name != varying]
        merged: dict[Any, list[Record]] = {}
        for block in blocks.values():
            merged.setdefault(tuple(listed(block, name) for name in fixed), []).extend(block)
        blocks = merged
    for block in sorted(
        blocks.values(), key=lambda x: (x[0]["cell"], x[0]["mode"], x[0]["hidden"])
    ):
        sizes = (listed(block, name) for name in ("cell", "mode", "hidden", "steps", "batch"))
        yield [*sizes, str(len(block))]


TABLES = {
    table.__name__: table
    for table in (summary, losses, two_cpus, instruction_sets, variants, left_out)
}


def with_tables(page: str) -> str:
    """Each `<!-- name -->` line is followed by the table of that name."""

    def rebuilt(found: re.Match[str]) -> str:
        headings, *lines = TABLES[found[1]]()
        return f"<!-- {found[1]} -->\n{markdown_table(headings, lines)}"

    return re.sub(r"<!-- (\w+) -->\n(?:\|.*\n)*", rebuilt, page)


def redraw(page: str) -> None:
    """The page names each chart as `findings/RUN/CHART.png`."""
    shown = re.findall(r"\(findings/(\w+)/([\w-]+\.png)\)", page)
    for run in dict(shown):
        with tempfile.TemporaryDirectory() as folder:
            rnnbench.plot(RUNS / run, output=folder)
            for chart in (chart for owner, chart in shown if owner == run):
                print(shutil.copy(Path(folder, chart), RUNS / run))


if __name__ == "__main__":
    text = with_tables(PAGE.read_text())
    PAGE.write_text(text)
    redraw(text)
