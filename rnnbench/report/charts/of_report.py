"""The charts of rows that a report asks for. Each is asked for only where the data supports it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rnnbench.report.charts import wording
from rnnbench.report.charts.listing import MOST_POINTS
from rnnbench.report.charts.measures import SETTING_SPEEDUP, SPEEDUP, THROUGHPUT, TIME, Measure
from rnnbench.report.charts.request import RANKED, ChartRequest
from rnnbench.report.charts.text import shortened
from rnnbench.report.charts.traits import Traits
from rnnbench.report.content import tuned
from rnnbench.report.content.view import View
from rnnbench.results.ranking import versus
from rnnbench.results.rows import Row
from rnnbench.results.stats import Estimate
from rnnbench.workloads.charts import Chart, Curve, Heatmap

Wanted = Iterator[tuple[str, View, ChartRequest]]
"""Each chart's name, its rows, and what to make of them."""

FEWEST_RUNS_IN_A_TREND = 3
_SMALL_CASES, _SMALL_ROWS = 12, 64
_MOST_PANELS = 12
_FEWEST_CELLS = 4


def _having(view: View, measure: Measure) -> list[Row]:
    """Returns the rows that have a figure for this measure."""
    return [row for row in view.rows if measure.of(row)]


def _every_case(view: View, measure: Measure) -> ChartRequest:
    """Returns a request to list every case, or to rank them if the list would be too long."""
    rows = sum(map(measure.applies, view.rows))
    return ChartRequest(measure, kind="dots" if rows <= MOST_POINTS else RANKED)


def answers(view: View) -> Wanted:
    """Yields the charts that open a report. The first answers the run's question."""
    speed = THROUGHPUT if _having(view, THROUGHPUT) else TIME
    speed_name = "throughput" if speed is THROUGHPUT else "time"
    speeds = [(speed_name, view, _every_case(view, speed))] if _having(view, speed) else []
    # Runs are set against each other by their speed, since each speedup is within its own run.
    if len(view.runs) > 1:
        yield from speeds
    if rivals := _having(view, SPEEDUP):
        yield from _speedups(view, rivals, speed)
    if rivals and len(view.runs) == 1 and any(row.is_tuned for row in view.rows):
        request = ChartRequest(SPEEDUP, by=(tuned.SETTING,), kind="bars")
        yield "tuned", tuned.with_defaults(view), request
    if _having(view, SETTING_SPEEDUP):
        first = next(iter(view.by_run.values()))[0][0].role.setting or "its default setting"
        title = f"Each variant's speedup over itself with {first}"
        yield "settings", view, replace(_every_case(view, SETTING_SPEEDUP), title=title)
    if len(view.runs) == 1:
        yield from speeds


def _speedups(view: View, rivals: Sequence[Row], speed: Measure) -> Wanted:
    """Yields the speedup charts that suit the number of runs and cases."""
    listed = _every_case(view, SPEEDUP)
    if len(view.runs) > 1:
        yield "speedup", view, listed
    elif len({row.case.id for row in rivals}) > _SMALL_CASES:
        yield "overview", view, replace(listed, kind=RANKED)
        if listed.kind != RANKED:
            yield "speedup", view, listed
    elif len(view.rows) <= _SMALL_ROWS and all(row.status == "ok" for row in rivals):
        title = wording.finding(view, view.rows)
        yield "speedup", view, ChartRequest(speed, kind="bars", title=title, beside=SPEEDUP)
    else:
        yield "speedup", view, replace(listed, title=wording.finding(view, view.rows))


def trend(view: View) -> Wanted:
    """Yields the chart of time per call across runs, if enough runs share a case."""
    sound = ([row for row in rows if row.status == "ok"] for rows in view.cases)
    cases = [rows for rows in sound if len({x.source for x in rows}) >= FEWEST_RUNS_IN_A_TREND]
    if not cases:
        return
    shown = sorted(cases, key=len, reverse=True)[:_MOST_PANELS]
    labels = {
        name: f"{run.created[:10]} {run.commit[:7]}".strip() + f"\n{shortened(name, 18)}"
        for name, run in sorted(view.runs.items(), key=lambda item: item[1].created)
    }
    rows = [row for each in shown for row in each]
    note = "Whole runs drift by more than that. " + _share_shown(shown, cases, "cases")
    title, panel = "Time per call, run by run", _case_panels(Traits(view, rows), ())
    request = ChartRequest(TIME, "run", (), panel, "lines", title, note=note, x_labels=labels)
    yield "trend", view.keeping(rows), replace(request, shares_axis=False)


def _share_shown(shown: Sequence[object], every: Sequence[object], noun: str) -> str:
    """Returns a note such as "These are 12 of 30 cases.", or nothing if all are shown."""
    return f"These are {len(shown)} of {len(every)} {noun}." if len(shown) < len(every) else ""


def _case_panels(traits: Traits, axes: Sequence[str]) -> tuple[str, ...]:
    """Returns the columns that get panels: the case traits that vary and are on no axis."""
    return tuple(x for x in traits.of_cases if x not in axes and traits.varies(x))


def _sweeps(
    traits: Traits, axes: Sequence[str], within: Sequence[str], least: int = 2
) -> list[list[Row]]:
    """Finds groups of rows that agree `within` some columns, and vary along each of the axes.

    The groups with the most measured points come first. A group of only estimates is left out.
    """
    groups: dict[tuple[object, ...], list[Row]] = {}
    for row in traits.rows:
        groups.setdefault(traits.key(row, within), []).append(row)

    def places(rows: Sequence[Row], columns: Sequence[str]) -> int:
        return len({traits.key(row, columns) for row in rows})

    def measured(rows: Sequence[Row]) -> int:
        return places([row for row in rows if row.status == "ok"], axes)

    long = [x for x in groups.values() if all(places(x, [axis]) >= least for axis in axes)]
    ranked = sorted(long, key=lambda rows: (-measured(rows), -places(rows, axes)))
    return [rows for rows in ranked if measured(rows)]


def _curves(view: View, measure: Measure, along: str) -> tuple[View, ChartRequest] | None:
    """Returns the rows and the request for lines of the measure along a column, if any exist."""
    rows = _having(view, measure)
    if not rows:
        return None
    traits = Traits(view, rows, along)
    if not traits.is_numeric(along):
        return None
    within = _case_panels(traits, [along])
    # A line holds every other setting fixed, such as the instances in a sweep over threads.
    lines = _sweeps(traits, [along], [*within, *(x for x in traits.of_contenders if x != along)])
    if not lines:
        return None
    traits = Traits(view, [row for line in lines for row in line], along)
    curves = _sweeps(traits, [along], within)
    # Two points make a poor curve, so they are drawn only where there is nothing better.
    measured = Traits(view, [x for x in traits.rows if x.status == "ok"], along)
    if _sweeps(measured, [along], within, least=3):
        curves = _sweeps(traits, [along], within, least=3)
    shown = [row for curve in curves[:_MOST_PANELS] for row in curve]
    traits = Traits(view, shown, along)
    by = tuple(x for x in traits.of_contenders if x != along and traits.varies(x))
    note = _share_shown(curves[:_MOST_PANELS], curves, "curves, those with the most measurements")
    request = ChartRequest(measure, along, by, _case_panels(traits, [along]), "lines", note=note)
    return view.keeping(shown), request


def scaling(view: View) -> Wanted:
    """Yields the chart of each variant against itself at the first thread count."""
    counts = next(iter(view.runs.values())).thread_counts
    if len(counts) < 2:
        return

    def but_threads(row: Row) -> tuple[object, ...]:
        contender = row.contender
        others = contender.label, contender.instances, contender.hybridize, contender.env
        return row.source, row.case.id, *others

    sound = [row for row in view.rows if row.status == "ok"]
    firsts = {but_threads(row): row for row in sound if row.contender.threads == counts[0]}

    def over_first(row: Row) -> Estimate | None:
        first = firsts.get(but_threads(row))
        return versus(row, first) if first else None

    name = f"Speedup over itself at threads {counts[0]}"
    if found := _curves(view, Measure(name, "speedup", over_first, is_ratio=True), "threads"):
        note = f"The grey dashed line is perfect scaling. {found[1].note}"
        yield "scaling", found[0], replace(found[1], note=note, ideal_from=counts[0])


def of_workload(view: View, chart: Chart) -> Wanted:
    """Yields one of the charts that a workload adds, if the rows support it."""
    if isinstance(chart, Curve):
        if found := _curves(view, SPEEDUP, chart.along):
            yield chart.name, found[0], replace(found[1], marks_crossovers=True)
    elif isinstance(chart, Heatmap):
        yield from _map(view, chart)
    elif rows := _having(view, TIME):
        traits = Traits(view, rows, chart.along)
        others = [x for x in (*traits.of_cases, *traits.of_contenders) if x != chart.along]
        by = tuple(x for x in others if x not in traits.kinds and traits.varies(x))
        if traits.varies(chart.along) and len(traits.distinct(by)) <= _MOST_PANELS:
            panel = tuple(filter(traits.varies, traits.kinds))
            yield chart.name, view, ChartRequest(TIME, chart.along, by, panel, "lines")


def _map(view: View, chart: Heatmap) -> Wanted:
    """Yields the heatmap of one variant's speedups, if the rows fill enough tiles."""
    rows, axes = _having(view, SPEEDUP), (chart.across, chart.down)
    variants = [row.contender.variant for row in rows]
    if not variants:
        return
    subject = chart.subject if chart.subject in variants else variants[0]
    traits = Traits(view, [row for row in rows if row.contender.variant == subject], chart.across)
    maps = _sweeps(traits, axes, [*_case_panels(traits, axes), *traits.of_contenders])
    maps = [each for each in maps if len(each) >= _FEWEST_CELLS]
    if shown := [row for each in maps[:_MOST_PANELS] for row in each]:
        note = _share_shown(maps[:_MOST_PANELS], maps, "maps, those with the most measurements")
        request = ChartRequest(SPEEDUP, chart.across, (chart.down,), kind="map", note=note)
        yield chart.name, view.keeping(shown), request
