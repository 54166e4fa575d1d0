"""A `tabular` for a paper. It needs no package, and users' text stays text."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from rnnbench.report.content import summary
from rnnbench.report.content.case_table import case_table, estimates_table
from rnnbench.report.content.view import View, printable
from rnnbench.report.formats.latex_text import escape_latex, lacks_letters, with_code_points

# In points: the text of a plain article, the column of cases, a column's margins, and a letter.
_PAGE, _CASE, _GAP, _LETTER = 345, 108, 12, 5.2


def _comments(sentences: Iterable[str]) -> str:
    # TeX reads ^^M as the end of a line, even in a comment.
    return "".join(f"% {printable(each).replace('^^', '^ ^ ')}\n" for each in sentences)


def _unset_names(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> list[str]:
    """Returns a note, with the original text, for each cell that is written as code points."""
    texts = dict.fromkeys(text for line in (headings, *lines) for text in line)
    return [
        f"Plain pdflatex lacks letters of this text, so they are written as U+ codes: {text}"
        for text in filter(lacks_letters, texts)
    ]


def latex_table(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    """Returns a `tabular` with these cells.

    A column that holds figures is set to the right.
    """
    alignment = "".join(
        "r" if any(re.match(r"[-+]?\d", line[n]) for line in lines) and n else "l"
        for n in range(len(headings))
    )
    cells = [list(map(escape_latex, line)) for line in (headings, *lines)]
    return _comments(_unset_names(headings, lines)) + _tabular(alignment, cells)


def _tabular(alignment: str, cells: Sequence[Sequence[str]]) -> str:
    head, *body = (" & ".join(line) + r" \\" for line in cells)
    rule = r"\hline"
    parts = [rf"\begin{{tabular}}{{{alignment}}}", rule, head, rule, *body, rule, r"\end{tabular}"]
    return "\n".join(parts) + "\n"


def _stacked(parts: Sequence[str], later_size: str = "") -> str:
    """Makes one cell of several lines."""
    first, *later = map(escape_latex, parts)
    if not later:
        return first
    lines = "\\\\".join([first, *(later_size + each for each in later)])
    return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{lines}\end{{tabular}}"


def _page_wide_tables(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> list[str]:
    """Returns the table in as many parts as a page's width needs.

    An interval stands under its figure. Columns that a page has no room for go on below.
    """
    tables: list[list[list[str]]] = []
    room = 0.0
    for column in list(zip(headings, *lines, strict=True))[1:]:
        heading, *texts = map(with_code_points, column)
        cells, words = [re.split(r" (?=\()", text) for text in texts], heading.split()
        letters = [len(x) for x in (*words, *(cell[0] for cell in cells))]
        letters += [round(0.8 * len(x)) for cell in cells for x in cell[1:]]
        points = _GAP + _LETTER * max(letters)
        if points > room:
            tables.append([[escape_latex(line[0]) for line in (headings, *lines)]])
            room = _PAGE - _CASE - _GAP
        room -= points
        title = textwrap.wrap(heading, max(letters), break_on_hyphens=False)
        tables[-1].append([_stacked(title), *(_stacked(x, r"\scriptsize ") for x in cells)])
    return [
        _tabular(f"p{{{_CASE}pt}}" + "r" * (len(columns) - 1), _ragged(columns))
        for columns in tables
    ]


def _ragged(columns: list[list[str]]) -> list[list[str]]:
    """Turns columns into table lines, with the first cell of each set ragged-right."""
    return [[rf"\raggedright {name}", *rest] for name, *rest in zip(*columns, strict=True)]


def latex_report(view: View, columns: Sequence[str] = ()) -> str:
    """Returns the report's tables as LaTeX.

    The comments hold what a caption should say.
    """
    comments = ["Times are per call. Ranges in brackets are 95% intervals.", *view.machines()]
    comments += summary.selected_by(view) + summary.left_to_run(view)
    tables = []
    for headings, lines in (case_table(view, columns), estimates_table(view, columns)):
        tables += _page_wide_tables(headings, lines) if lines else []
        comments += _unset_names(headings, lines)
    comments += [] if tables else ["None of these rows has a figure."]
    return _comments(comments) + "\n\\medskip\n".join(rf"\noindent{each}" for each in tables)
