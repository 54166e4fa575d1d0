"""A table with one line for each case, for a pull request or a paper."""

from collections.abc import Callable, Sequence
from typing import Any

from rnnbench.base import values
from rnnbench.base.errors import UsageError
from rnnbench.base.units import figure, speedup_text
from rnnbench.report.content import estimates
from rnnbench.report.content.columns import time_text
from rnnbench.report.content.view import View, with_error
from rnnbench.results.rows import Row

COLUMNS = ("speedup", "time", "throughput", "gflops", "memory")
"""The names that `--columns` takes."""
_USUAL = ("time", "speedup")


def _time(row: Row) -> str:
    return time_text(row) if row.status == "ok" else row.status


def _speedup(row: Row) -> str:
    if not row.speedup or row.is_baseline:
        return ""
    return speedup_text(row.speedup) + with_error([row])


def _setting_speedup(row: Row) -> str:
    if not row.setting_speedup or (row.at_first_setting and not row.is_tuned):
        return ""
    return speedup_text(row.setting_speedup)


def _fault(row: Row | None) -> str:
    """Returns the row's status unless it is `ok`."""
    return row.status if row and row.status != "ok" else ""


def _plain(number: Callable[[Row], float | None]) -> Callable[[Row], str]:
    """Returns a function that writes one of a row's numbers.

    An approximate variant's error stands beside its figure, as it does beside its speedup.
    """

    def text(row: Row) -> str:
        value = number(row) if row.status == "ok" else None
        return figure(value) + with_error([row]) if value else ""

    return text


def _kinds(view: View) -> dict[str, dict[str, Callable[[Row], str]]]:
    """Maps each name in COLUMNS to its headings' endings and the functions that write its cells."""
    first_setting = "default" if any(row.is_tuned for row in view.rows) else "first setting"
    return {
        "speedup": {f"vs {view.baseline_name}": _speedup, f"vs {first_setting}": _setting_speedup},
        "time": {"ms": _time},
        "throughput": {"samples/s": _plain(lambda row: row.samples_per_s)},
        "gflops": {"GFLOP/s": _plain(lambda row: row.gflops)},
        "memory": {"MB": _plain(lambda row: row.measurement.peak_mb)},
    }


def chosen_columns(view: View, given: Any) -> list[str]:
    """Reads `--columns`. Without it, the list is empty."""
    if given is None:
        return []
    chosen = list(dict.fromkeys(values.choices(given, "--columns", COLUMNS)))
    filled = [name for name in COLUMNS if _has_figures(view, name)]
    if lacking := [name for name in chosen if name not in filled]:
        hint = f"they have {', '.join(filled)}" if filled else "none of them has a figure"
        raise UsageError(f"--columns: these rows have no {lacking[0]}; {hint}")
    return chosen


def _has_figures(view: View, name: str) -> bool:
    return bool(case_table(view, [name])[0][1:] or estimates_table(view, [name])[1])


def estimates_table(view: View, chosen: Sequence[str] = ()) -> tuple[list[str], list[list[str]]]:
    """Returns the headings and the lines of the estimated cases, with the chosen figures."""
    words = [
        word for x, word in (("time", "ms"), ("speedup", "speedup")) if x in chosen or not chosen
    ]
    kept = [n for n, x in enumerate(estimates.HEADINGS) if n < 2 or set(x.split()) & set(words)]
    lines = [[line[n] for n in kept] for line in estimates.table(view)]
    return [estimates.HEADINGS[n] for n in kept], [line for line in lines if any(line[2:])]


def case_table(view: View, chosen: Sequence[str] = ()) -> tuple[list[str], list[list[str]]]:
    """Returns the headings, and a line for each case that was timed.

    Times and speedups have their 95% intervals. `chosen` are some of COLUMNS, in their order.
    """
    cases = [{x.label: x for x in rows} for rows in view.cases if any(x.time for x in rows)]
    labels = list(dict.fromkeys(label for case in cases for label in case))
    kinds = [kind for name in chosen or _USUAL for kind in _kinds(view)[name].items()]
    headings, columns = ["case"], [[next(iter(case.values())).heading for case in cases]]
    for words, text_of in kinds:
        for label in labels:
            rows = [case.get(label) for case in cases]
            cells = [text_of(row) if row else "" for row in rows]
            if not any(cells):
                continue
            if "time" not in (chosen or _USUAL):
                # A row's status usually stands in the place of its time.
                cells = [x or _fault(row) for x, row in zip(cells, rows, strict=True)]
            headings.append(f"{label} {words}")
            columns.append(cells)
    return headings, [list(line) for line in zip(*columns, strict=True)]
