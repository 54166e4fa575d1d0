"""Writes the files of a report."""

from pathlib import Path

from rnnbench.report.markdown import markdown_report
from rnnbench.report.opperf import opperf_json
from rnnbench.report.tabular import csv_text
from rnnbench.report.view import View
from rnnbench.results.rows import COLUMNS
from rnnbench.results.store import write_file, writing


def results_csv(view: View) -> str:
    return csv_text(COLUMNS, (row.record() for row in view.rows))


def write_tables(view: View, folder: Path) -> list[Path]:
    """The files that are quick to make, even after an interruption."""
    contents = {"results.csv": results_csv(view), "report.md": markdown_report(view)}
    if view.workload == "ops":
        contents["opperf.json"] = opperf_json(view)
    for name, text in contents.items():
        write_file(folder / name, text.encode())
    return [folder / name for name in contents]


def write_report(view: View, folder: Path) -> list[Path]:
    from rnnbench.report.page import page_html

    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    written = write_tables(view, folder)
    images = []
    if any(row.time for row in view.rows):
        from rnnbench.report.charts import rendered_charts  # matplotlib takes a second to load

        for chart in rendered_charts(view):
            for suffix, content in (("png", chart.png), ("svg", chart.svg)):
                written.append(folder / f"{chart.name}.{suffix}")
                write_file(written[-1], content)
            images.append((chart.title, chart.svg))
    write_file(folder / "report.html", page_html(view, images).encode())
    return [*written, folder / "report.html"]
