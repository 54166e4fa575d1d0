"""Redraws the charts and tables of docs/reference/findings.md from the runs in docs/findings/.

    .venv/bin/python scripts/findings.py

It measures nothing. It leaves the page's sentences alone, so read them again after a new run.
"""

import math
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import rnnbench
from rnnbench.base.accuracy import error_text
from rnnbench.base.units import figure, ratio_text, speedup_text
from rnnbench.findings.summaries import Part, parts, summarize
from rnnbench.findings.words.speedups import parts_table
from rnnbench.report.formats.tabular import markdown_table
from rnnbench.results.rows import Row
from rnnbench.results.stats import Estimate
from rnnbench.workloads.rnn.against import recovered_share

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/reference/findings.md"
RUNS = ROOT / "docs/findings"
TIMINGS = ["case", "fused ms", "cells ms", "speedup (95%)"]

Record = dict[str, Any]
Table = Iterator[list[str]]
"""The headings, then the lines."""


def grouped(records: Iterable[Any], key: Callable[[Any], Any]) -> dict[Any, list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for record in records:
        groups.setdefault(key(record), []).append(record)
    return groups


@cache
def loaded(run: str) -> rnnbench.Results:
    return rnnbench.load(RUNS / run)


@cache
def stored(run: str) -> list[Record]:
    """Each record also says whether it is int8 in name only."""
    results = loaded(run)
    pairs = zip(results.records(), results._view.rows, strict=True)
    return [{**record, "stays_float32": row.stays_float32} for record, row in pairs]


def title(record: Record) -> str:
    return "{cell} {mode} {batch},{steps},{hidden}".format(**record)


def speedup(record: Record) -> str:
    if record["status"] != "ok":
        return record["status"]
    text = speedup_text(Estimate(record["speedup"], record["speedup_low"], record["speedup_high"]))
    if "int8" not in record["variant"]:
        return text
    if record["stays_float32"]:
        return "stays float32"
    return f"{text}, error {error_text(record['max_error'])}"


def span(values: list[float]) -> str:
    return " to ".join(dict.fromkeys(f"{ratio_text(x)}x" for x in (min(values), max(values))))


def measured(run: str) -> dict[str, Record]:
    """The fused layer's rows, by case."""
    return {x["case_id"]: x for x in stored(run) if (x["variant"], x["status"]) == ("fused", "ok")}


def fused_rows() -> list[Row]:
    return [row for row in loaded("deepbench")._view.rows if not row.is_baseline]


def summary() -> Table:
    rows = fused_rows()
    groups = parts([rows], lambda row: row.case.group)
    headings, lines = parts_table("group", [*groups, Part("all", summarize(rows))])
    yield from (headings, *lines)


def by_size() -> Table:
    bands = {50: "1 to 50", 100: "51 to 100", 1000: "101 to 1,000", math.inf: "over 1,000"}

    def band(row: Row) -> float:
        return min(x for x in bands if row.case.spec["batch"] * row.case.spec["steps"] <= x)

    found = sorted(grouped(fused_rows(), band).items())
    headings, lines = parts_table("batch x steps", [Part(bands[k], summarize(x)) for k, x in found])
    yield from (headings, *lines)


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
    yield ["case", "Zen 3", "Zen 4"]
    zen3, zen4 = measured("deepbench"), measured("variants")
    for case, record in zen4.items():
        if case in zen3:
            yield [title(record), speedup(zen3[case]), speedup(record)]


def tuned() -> Table:
    yield [
        "case",
        "variant",
        "best setting",
        "gain (95%)",
        "speedup at the defaults",
        "speedup with both tuned",
    ]
    for row in loaded("tuned")._view.rows:
        who, speedups = row.contender, (row.default_speedup, row.speedup)
        setting = f"{who.threads} threads, {who.hybridize}" + (f", {who.env}" if who.env else "")
        found = (
            (setting, speedup_text(row.setting_speedup)) if row.is_tuned else ("the default", "")
        )
        ratios = ("" if row.is_baseline else speedup_text(each) for each in speedups)
        yield [row.case.title, who.variant, *found, *ratios]


def against(baseline: str, rivals: tuple[str, ...], *runs: str) -> Table:
    """A line for each case, with the baseline's time and each rival's speedup."""
    yield ["case", f"{baseline} ms", *rivals]
    for run in runs:
        titles = {row.case.id: row.heading for row in loaded(run)._view.rows}
        for case, rows in grouped(stored(run), lambda record: record["case_id"]).items():
            by_name = {row["variant"]: row for row in rows}
            time = figure(by_name[baseline]["time_ms"])
            yield [titles[case], time, *(speedup(by_name[name]) for name in rivals)]


def variants() -> Table:
    return against("unfused", ("fused", "packed", "torch", "onnxruntime"), "variants")


def gru_training() -> Table:
    return against("unfused", ("fused",), "gru-training")


def real_use() -> Table:
    return against("unfused", ("fused", "layerwise"), "dropout", "padded")


def model() -> Table:
    rivals = ("fused", "onnxruntime", "onnxruntime-int8", "torch")
    return against("original", rivals, "model", "model-wide", "model-ocr")


def int8() -> Table:
    yield ["cell", "hidden", "batches", "cases", "speedup", "largest error"]
    timed = (x for x in stored("int8") if x["variant"] == "onnxruntime-int8" and x["speedup"])

    def kind(record: Record) -> tuple[str, str, str]:
        if record["stays_float32"]:
            return "any", "stays float32", "all"
        hidden = "1,024 or more" if record["hidden"] >= 1024 else str(record["hidden"])
        return record["cell"], hidden, "1 to 4" if record["batch"] <= 4 else "8 or more"

    for names, records in sorted(grouped(timed, kind).items(), reverse=True):
        error = error_text(max(record["max_error"] for record in records))
        yield [*names, str(len(records)), span([record["speedup"] for record in records]), error]


def cells() -> Table:
    yield ["cell", "mode", "time, over the fused LSTM's", "hoisted's speedup", "gap won back"]
    for rows in grouped(stored("cells"), lambda x: x["case_id"]).values():
        by_name = {row["variant"]: row for row in rows}
        hoisted, fused = by_name["hoisted"], by_name["lstm/fused"]
        share = ""
        if hoisted["verdict"] == fused["verdict"] == "faster":
            recovered = recovered_share(fused["speedup"], hoisted["speedup"])
            share = "all" if recovered >= 1 else f"{recovered:.0%}"
        yield [fused["cell"], fused["mode"], speedup(fused), speedup(hoisted), share]


def compiled() -> Table:
    return against("torch-cells", ("torch-compile", "torch"), "compiled")


def kernels() -> Table:
    return against("fused", ("compiled", "packed", "torch", "onnxruntime"), "kernels")


def traffic() -> Table:
    rivals = ("unfused", "hoisted", "packed", "layerwise", "compiled", "torch", "onnxruntime")
    return against("fused", rivals, "traffic")


def operators() -> Table:
    return against("nd", ("numpy", "torch"), "operators")


TABLES = {
    table.__name__: table
    for table in (
        *(summary, by_size, losses, two_cpus, tuned, variants),
        *(gru_training, real_use, model, int8, cells, compiled, kernels, traffic, operators),
    )
}


def with_tables(page: str) -> str:
    """Each `<!-- name -->` line is followed by the table of that name."""

    def rebuilt(found: re.Match[str]) -> str:
        headings, *lines = TABLES[found[1]]()
        return f"<!-- {found[1]} -->\n{markdown_table(headings, lines)}"

    return re.sub(r"<!-- (\w+) -->\n(?:\|.*\n)*", rebuilt, page)


def redraw(page: str) -> None:
    """The text names each chart as `findings/RUN/CHART.png`."""
    shown = re.findall(r"findings/([\w-]+)/([\w-]+\.png)\)", page)
    for run in dict(shown):
        with tempfile.TemporaryDirectory() as folder:
            rnnbench.plot(RUNS / run, output=folder)
            for chart in (chart for owner, chart in shown if owner == run):
                print(shutil.copy(Path(folder, chart), RUNS / run))


def redraw_examples(page: Path) -> None:
    """Each `rnnbench chart` command there is followed by its picture, under `docs/charts/`."""
    for command in re.findall(r"^rnnbench (chart .*)", page.read_text().replace("\\\n", ""), re.M):
        *words, output = shlex.split(command)
        with tempfile.TemporaryDirectory() as folder:
            picture = Path(folder, output).with_suffix(".png")
            line = [sys.executable, "-m", "rnnbench", *words, picture]
            subprocess.run(line, check=True, cwd=ROOT, capture_output=True)
            print(shutil.copy(picture, ROOT / "docs/charts"))


if __name__ == "__main__":
    text = with_tables(PAGE.read_text())
    PAGE.write_text(text)
    redraw(text + (ROOT / "README.md").read_text() + (ROOT / "docs/cells.md").read_text())
    redraw_examples(ROOT / "docs/charts.md")
    redraw_examples(ROOT / "docs/reference/charts.md")
