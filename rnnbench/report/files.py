"""Writes the files of a report."""

from collections.abc import Sequence
from pathlib import Path

from rnnbench.report.content.records import column_names, records
from rnnbench.report.content.view import View
from rnnbench.report.formats.markdown import markdown_report
from rnnbench.report.formats.tabular import csv_text, json_text
from rnnbench.report.ownership import ReportFolder
from rnnbench.workloads.base import Workload
from rnnbench.workloads.charts import COMMON_CHARTS


def results_csv(view: View) -> str:
    return csv_text(column_names(view.workload), records(view))


def export_json(view: View, name: str) -> str:
    return json_text(view.workload.presentation.exports[name](view.cases))


def check_writable(workload: Workload, folder: Path) -> ReportFolder:
    """Returns the folder for a report, or raises UsageError if a user's file is in the way.

    This is called before measuring too, so that a long run does not end in a refusal.
    """
    charts = [*COMMON_CHARTS, *(chart.name for chart in workload.presentation.charts)]
    names = [
        "results.csv",
        "report.md",
        "report.html",
        *(f"{x}.json" for x in workload.presentation.exports),
    ]
    return ReportFolder(folder, names + [f"{x}.{kind}" for x in charts for kind in ("png", "svg")])


def _write_tables(
    view: View, folder: ReportFolder, chart: tuple[str, str] | None, columns: Sequence[str] = ()
) -> list[Path]:
    contents = {
        "results.csv": results_csv(view),
        "report.md": markdown_report(view, chart, columns),
    }
    contents |= {
        f"{name}.json": export_json(view, name) for name in view.workload.presentation.exports
    }
    return [folder.write(name, text.encode()) for name, text in contents.items()]


def write_tables(view: View, folder: Path) -> list[Path]:
    """Writes the files that are quick to make, even after an interruption."""
    return _write_tables(view, check_writable(view.workload, folder), None)


def write_report(view: View, path: Path, columns: Sequence[str] = ()) -> list[Path]:
    from rnnbench.report.formats.page import page_html

    folder, charts = check_writable(view.workload, path), []
    if any(row.time or row.estimated for row in view.rows):
        from rnnbench.report.charts import rendered_charts  # matplotlib takes a second to load

        charts = list(rendered_charts(view))
    main = (charts[0].title, f"{charts[0].name}.png") if charts else None
    written = _write_tables(view, folder, main, columns)
    for chart in charts:
        written.append(folder.write(f"{chart.name}.png", chart.png))
        written.append(folder.write(f"{chart.name}.svg", chart.svg))
    page = page_html(view, charts)
    return [*written, folder.write("report.html", page.encode())]
