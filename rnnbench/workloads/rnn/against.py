"""One cell against another: which variants each runs, and what their times say."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rnnbench.base import values
from rnnbench.base.errors import UsageError
from rnnbench.base.units import is_resolved
from rnnbench.findings.advice import Advice
from rnnbench.findings.summaries import Summary, summarize
from rnnbench.findings.words.speedups import basis_text, cases_text, ratio_of
from rnnbench.results.ranking import versus
from rnnbench.results.rows import Row
from rnnbench.results.stats import Estimate
from rnnbench.workloads.rnn.options import RnnOptions
from rnnbench.workloads.rnn.own_cells import Cell, is_own, name_of
from rnnbench.workloads.rnn.variants import VARIANTS

_FOR_OWN_CELLS = ("unfused", "hoisted", "compiled")


def _names(prefix: str = "") -> list[str]:
    """Lists what `--variants` accepts, each name with the prefix."""
    return [prefix + name for name in (*(each.name for each in VARIANTS), "all")]


def chosen_variants(options: RnnOptions, asked: Sequence[str]) -> list[str]:
    """Returns the variants of both cells.

    The other cell runs those named like `lstm/fused`, or else the same as the first.
    """
    cells, other = options.cell or ["lstm"], options.against
    plain = [name for name in asked if "/" not in name]
    own = _for_cells(cells, plain)
    if other is None:
        if len(plain) < len(asked):
            raise UsageError("a variant named like lstm/fused needs --against lstm")
        return own
    prefix = f"{name_of(other)}/"
    if prefixed := [name for name in asked if "/" in name]:
        return own + values.choices(prefixed, "--variants", _names(prefix))
    theirs = _for_cells([other], plain)
    # The fused layer is what a user's cell is measured against, whatever that cell runs.
    if not is_own(other) and any(map(is_own, cells)):
        theirs = ["fused", *theirs]
    return own + [prefix + name for name in theirs]


def _for_cells(cells: Sequence[Cell], asked: Sequence[str]) -> list[str]:
    """Returns the variants that were asked for, or else the usual ones for these cells."""
    if not asked:
        usual = (_FOR_OWN_CELLS if is_own(x) else ("fused", "unfused") for x in cells)
        return [name for names in usual for name in names]
    names = values.choices(asked, "--variants", _names())
    if "all" in names and all(map(is_own, cells)):
        possible = [each.name for each in VARIANTS if each.own_cell_module]
        return possible + [name for name in names if name != "all"]
    return names


@dataclass(frozen=True)
class Cost:
    """A cell's time over another's in one mode. Estimated times count, as in any summary."""

    cell: str
    other: str
    mode: str
    shape: str
    """The mode and the sizes, if there is only one case."""
    cost: Summary
    gain: Summary | None
    """What a user's cell gains from hoisting."""
    recovered: float | None
    """The share of the gap that hoisting wins back."""
    compiled: Summary | None
    """A user's cell's time over the other's, once it is compiled."""

    def sentence(self) -> str:
        cost, coverage = self.cost, self.cost.coverage
        where = f"In {self.shape}"
        if not self.shape:
            basis = basis_text(coverage) if cost.mean else cases_text(coverage)
            where = f"In {self.mode} ({basis})"
        if not cost.mean:
            return f"{where}, too many lack a figure to set {self.cell} against {self.other}."
        if cost.only and not is_resolved(cost.only.ratio):
            return f"{where}, the time of {self.cell} could not be resolved against {self.other}."
        time = f"{ratio_of(cost)} the time of {self.other}"
        return f"{where}, {self.cell} takes {time}{self._won_back()}.{self._once_compiled()}"

    def _once_compiled(self) -> str:
        """Returns the sentence on the compiled cell's time, or "" if there is none."""
        if not (self.compiled and self.compiled.mean):
            return ""
        if self.compiled.only and not is_resolved(self.compiled.only.ratio):
            return " Its compiled time could not be resolved."
        ran = len(self.compiled.figures)
        where = "" if ran == len(self.cost.figures) else f", in the {ran} that it ran"
        return f" Compiled, it takes {ratio_of(self.compiled)} the time of {self.other}{where}."

    def _won_back(self) -> str:
        """Returns the clause on what hoisting gains, or "" if that is not known."""
        if not (self.gain and self.gain.mean):
            return ""
        ran = len(self.gain.figures)
        where = "" if ran == len(self.cost.figures) else f" in the {ran} that it ran"
        if not _is_gain(self.gain):
            return f"; hoist wins nothing back clearly{where}"
        text = f"; hoist makes it {ratio_of(self.gain)} as fast{where}"
        if self.recovered is None:
            return text
        if self.recovered >= 1:
            return f"{text}, and closes the gap"
        return f"{text}, and wins back {self.recovered:.0%} of the gap"


class _Pair(NamedTuple):
    row: Row
    other: Row
    hoisted: Row | None = None
    compiled: Row | None = None


def answers(cases: list[list[Row]]) -> list[Advice]:
    """Returns each cell's time relative to the cell of `--against`, in each mode."""
    groups: dict[str, list[list[Row]]] = {}
    for rows in cases:
        groups.setdefault(rows[0].case.group, []).append(rows)
    return [found for group in groups.values() if (found := _cost(group))]


def _pair(rows: list[Row]) -> _Pair | None:
    """Picks a case's rows to compare, or returns None if either cell has no usable row."""
    sound = [x for x in rows if (x.status == "ok" or x.estimated) and x.at_first_setting]
    own = {row.contender.variant: row for row in sound if not row.contender.is_against}
    theirs = {row.contender.plain_variant: row for row in sound if row.contender.is_against}
    row, other = _as_people_run_it(own), _as_people_run_it(theirs)
    if not (row and other):
        return None
    if not _is_own(row):
        return _Pair(row, other)
    return _Pair(row, other, own.get("hoisted"), own.get("compiled"))


def _is_own(row: Row) -> bool:
    return "source" in row.network.spec


def _as_people_run_it(variants: dict[str, Row]) -> Row | None:
    """Returns a stock cell's fused row if there is one, or else the unfused row."""
    fused = variants.get("fused")
    return fused if fused and not _is_own(fused) else variants.get("unfused")


def _described(row: Row) -> str:
    """Names the row's cell or layer for a sentence."""
    cell, is_fused = row.network.spec["cell"], row.contender.plain_variant == "fused"
    return cell if _is_own(row) else f"the fused {cell} layer" if is_fused else f"unfused {cell}"


def _speed_over(row: Row | None, other: Row) -> Estimate | None:
    """Returns the row's speed over the other's, or None if that is not known.

    An estimate has an interval only against the baseline.
    """
    if row is None:
        return None
    if not (row.estimated and other.estimated):
        return versus(row, other)
    if other.is_baseline:
        return row.estimated.speedup
    return Estimate(other.estimated.time_ms / row.estimated.time_ms)


def _cost(cases: list[list[Row]]) -> Cost | None:
    """Summarizes a cell's time over the other's in these cases, or None if none has both."""
    found = [pair for pair in map(_pair, cases) if pair]
    if not found:
        return None
    # Only the commonest pairing counts, so that the mean never mixes fused and unfused rows.
    kinds = [(_described(each.row), _described(each.other)) for each in found]
    cell, other = kind = statistics.mode(kinds)
    pairs = {x.row.case.id: x for x, its in zip(found, kinds, strict=True) if its == kind}

    def cost_of(row: Row) -> Estimate | None:
        pair = pairs.get(row.case.id)
        return _speed_over(pair.other, row) if pair else None

    def gain_of(row: Row) -> Estimate | None:
        return _speed_over(pairs[row.case.id].hoisted, row)

    def compiled_cost_of(row: Row) -> Estimate | None:
        pair = pairs[row.case.id]
        return _speed_over(pair.other, pair.compiled) if pair.compiled else None

    listed = [pairs[x[0].case.id].row if x[0].case.id in pairs else x[0] for x in cases]
    gain, recovered = None, None
    if hoisted := [x.row for x in pairs.values() if gain_of(x.row) and cost_of(x.row)]:
        gain, gap = summarize(hoisted, gain_of), summarize(hoisted, cost_of)
        if gap.mean and gain.mean and _is_gain(gap) and _is_gain(gain):
            recovered = recovered_share(gap.mean, gain.mean)
    first = next(iter(pairs.values()))
    case = first.row.case
    shape = case.title.removeprefix(case.spec["cell"]).strip() if len(cases) == 1 else ""
    other = first.other.label if cell == other else other
    ran = [x.row for x in pairs.values() if compiled_cost_of(x.row)]
    compiled = summarize(ran, compiled_cost_of) if ran else None
    cost = summarize(listed, cost_of)
    return Cost(cell, other, case.mode, shape, cost, gain, recovered, compiled)


def _is_gain(summary: Summary) -> bool:
    """Says whether the mean ratio is above 1, and some case is a clear win."""
    return bool(summary.largest_win and summary.mean and summary.mean > 1)


def recovered_share(cost: float, gain: float) -> float:
    """Returns the time that hoisting saves, over the time that the other cell saves."""
    return (1 - 1 / gain) / (1 - 1 / cost)
