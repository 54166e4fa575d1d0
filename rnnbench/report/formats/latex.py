"""A `tabular` for a paper. It needs no package, and users' text stays text."""

import re
from collections.abc import Sequence

from rnnbench.report.content import summary
from rnnbench.report.content.case_table import case_table
from rnnbench.report.content.view import View, printable

_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "#$%&_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After a line's \\, LaTeX would take these as its options.
        "[": "{[}",
        "*": "{*}",
    }
)


def escape_latex(text: str) -> str:
    # TeX joins two hyphens into a dash, and does the like with some punctuation.
    return re.sub(r"([-`'!?])(?=[-`'])", r"\1{}", printable(text).translate(_ESCAPES))


def latex_table(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    """A column that holds figures is set to the right."""
    alignment = "".join(
        "r" if any(re.match(r"[-+]?\d", line[n]) for line in lines) and n else "l"
        for n in range(len(headings))
    )
    head, *body = (" & ".join(map(escape_latex, line)) + r" \\" for line in (headings, *lines))
    rule = r"\hline"
    parts = [rf"\begin{{tabular}}{{{alignment}}}", rule, head, rule, *body, rule, r"\end{tabular}"]
    return "\n".join(parts) + "\n"


def latex_report(view: View) -> str:
    """The comments hold what a caption should say."""
    comments = ["Time per call and speedup, with 95% intervals.", *view.machines()]
    comments += summary.left_to_run(view)
    # TeX reads ^^M as the end of a line, even in a comment.
    lines = [f"% {printable(each).replace('^^', '^ ^')}\n" for each in comments]
    return "".join(lines) + latex_table(*case_table(view))
