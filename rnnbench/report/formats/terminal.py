"""Results on a terminal or down a pipe. Text is passed as text, so rich reads no markup in it."""

from collections.abc import Iterable, Sequence
from typing import IO

from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from rnnbench.findings.choices import leaders
from rnnbench.findings.words import speedups
from rnnbench.findings.words.sentences import leaders_text
from rnnbench.report.content import estimates, evidence, explanation, opening, summary
from rnnbench.report.content.columns import Column, columns_for
from rnnbench.report.content.found import LISTED_SINGLY, Findings
from rnnbench.report.content.view import View, printable
from rnnbench.results.model import FAULTS
from rnnbench.results.rows import Row
from rnnbench.workloads.profiling import Profilable

_STYLES = {"faster": "green", "slower": "yellow", **dict.fromkeys(FAULTS, "bold red")}
_DROPPED_WHEN_NARROW = ("MB", "GFLOP/s", "p50 ms", "samples/s")
_DROPPED_WHEN_MIXED = ("GFLOP/s", "samples/s", "p50 ms", "p90 ms")


def console_on(file: IO[str] | None = None, *, stderr: bool = False) -> Console:
    return Console(file=file, stderr=stderr, markup=False, emoji=False, highlight=False)


def say(console: Console, text: str, style: str = "", indent: int = 0) -> None:
    """Prints a paragraph.

    Wraps on a terminal, and writes one line down a pipe, where it can be searched.
    """
    line = Text(printable(text), style)
    if console.is_terminal:
        console.print(Padding(line, (0, 0, 0, indent), expand=False))
    else:
        console.print(Text(" " * indent) + line, soft_wrap=True)


def print_grid(
    console: Console, headings: Sequence[str], lines: Iterable[Sequence[str]], indent: int = 0
) -> None:
    """Prints a plain table, with figures to the right."""
    rows = [list(map(printable, line)) for line in lines]
    width = console.width if console.is_terminal else 10_000
    widths = [max(map(cell_len, column)) for column in zip(headings, *rows, strict=True)]
    is_tight = indent + sum(widths) + 2 * (len(widths) - 1) > width
    padding = (0, 0 if is_tight else 1, 0, 1)
    table = Table(box=None, padding=padding, pad_edge=False, header_style="bold")
    for index, heading in enumerate(headings):
        numeric = all(row[index][:1] in "+-0123456789" for row in rows)
        table.add_column(heading, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(cell, _STYLES.get(cell, "")) for cell in row))
    options = console.options.update(width=width - indent)
    for segments in console.render_lines(table, options, pad=False):
        line = Text.assemble(" " * indent, *((each.text, each.style or "") for each in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)


def _importance(column: Column, order: Sequence[str]) -> int:
    """Ranks a column for dropping: the lowest goes first, and one not in `order` has 0."""
    return order.index(column.heading) + 1 if column.heading in order else 0


class _Layout:
    """Columns that line up across cases, with each case's heading on a line of its own."""

    def __init__(self, console: Console, columns: list[Column], rows: Sequence[Row]) -> None:
        self._console = console
        self._widths = {
            column: max(cell_len(text) for text in [column.heading, *map(column.text, rows)])
            for column in columns
        }
        is_mixed = any(row.case.is_mixed for row in rows)
        order = _DROPPED_WHEN_MIXED if is_mixed else _DROPPED_WHEN_NARROW
        for column in sorted(columns, key=lambda each: _importance(each, order)):
            spare = not column.terse or column.heading in order
            asked_for = column.heading.startswith("engine")
            if spare and not asked_for and self._width(1) > console.width:
                del self._widths[column]
        self._gap = 2 if self._width(2) <= console.width else 1

    def _width(self, gap: int) -> int:
        return sum(self._widths.values()) + gap * len(self._widths)

    def print(self, row: Row | None) -> None:
        """Prints the row's line, or the headings if `row` is None."""
        line = Text()
        for column, width in self._widths.items():
            text = printable(column.text(row)) if row else column.heading
            cell = Text(text, _STYLES.get(text, "") if row else "bold")
            cell.align("right" if column.number else "left", width)
            line.append(" " * self._gap).append(cell)
        line.rstrip()
        if self._console.is_terminal and line.cell_len > self._console.width:
            # The verdict moves down whole, rather than being broken by the terminal.
            line, verdict = line[: -len(text)], line[-len(text) :]
            line.rstrip()
            verdict.align("right", self._console.width)
            line.append("\n").append(verdict)
        self._console.print(line, soft_wrap=True)


def print_results(console: Console, view: View, rest: str = "") -> None:
    """Prints the rows and what they show.

    `rest` is a sentence on where to find the rows. Given it, a large run prints only a summary.
    """
    found = Findings(view)
    for machine in view.machines():
        say(console, machine, "dim")
    # Whoever asked for a profile wants to see it.
    is_brief = rest and found.is_large and not any(x.procedure.profile for x in view.runs.values())
    if is_brief:
        _print_headlines(console, view, found)
        _print_groups(console, found)
        console.print()
    else:
        _print_rows(console, view)
        _print_groups(console, found)
        _print_headlines(console, view, found)
    for sentence in summary.faults(view) if is_brief else ():
        say(console, sentence, "bold red")
    for sentence in (
        *opening.ends(found),
        *opening.winners(found),
        *evidence.lines(view),
        *opening.advice(found),
        *summary.left_to_run(view),
        *estimates.sentences(view),
    ):
        say(console, sentence)
    for line in summary.instructions(view, for_owner=True):
        console.print(printable(line), soft_wrap=True)  # unwrapped, so that it can be pasted
    if is_brief:
        say(console, rest)


def _print_headlines(console: Console, view: View, found: Findings) -> None:
    console.print()
    for sentence in opening.headlines(view, found):
        say(console, sentence, "bold")


def _print_groups(console: Console, found: Findings) -> None:
    if found.groups:
        console.print()
        say(console, speedups.parts_caption(found.groups), "cyan")
        print_grid(console, *speedups.parts_table("group", found.groups))


def _print_rows(console: Console, view: View) -> None:
    shown = view.attempted
    if shown:
        rows = [row for each in shown for row in each]
        layout = _Layout(console, columns_for(view, rows), rows)
        console.print()
        layout.print(None)
        for each in shown:
            _print_case(console, layout, each, name_fastest=len(shown) > LISTED_SINGLY)
    if isinstance(view.workload, Profilable) and view.workload.profile_categories:
        for each in shown:
            _print_explanations(console, view.workload, each)
    if estimated := estimates.table(view):
        console.print()
        say(console, f"{estimates.TITLE}:", "cyan")
        print_grid(console, estimates.HEADINGS, estimated)


def _print_case(console: Console, layout: _Layout, rows: list[Row], name_fastest: bool) -> None:
    winner = leaders_text(leaders(rows)) if name_fastest else ""
    say(console, rows[0].heading + (f"  (fastest: {winner})" if winner else ""), "cyan")
    shared = [note for note in rows[0].notes if all(note in row.notes for row in rows)]
    for row in rows:
        layout.print(row)
        if row.reason:
            say(console, row.reason, indent=4)
        for note in (each for each in row.notes if each not in shared):
            say(console, f"note: {note}", indent=4)
    for note in shared:
        say(console, f"note{' on all' * (len(rows) > 1)}: {note}", indent=4)


def _print_explanations(console: Console, workload: Profilable, rows: list[Row]) -> None:
    for row in rows:
        if lines := explanation.operator_lines(row):
            console.print()
            say(console, f"{row.heading}: {row.label} (kernel: {row.measurement.kernel})", "cyan")
            print_grid(console, explanation.OPERATOR_HEADINGS, lines, indent=2)
            for sentence in explanation.sentences(row):
                say(console, sentence, indent=2)
    for sentence in workload.profile_notes(rows):
        console.print()
        say(console, sentence, "bold")
