"""The caveat on advice that rests on repeated shapes, with the command that tests it."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from rnnbench.findings.advice import Advice
from rnnbench.findings.choices import choices
from rnnbench.results.rows import Row
from rnnbench.workloads.rnn.advice import CellAdvice, Hint, LayerAdvice, Outcome, case_words

_KEEP_GRAPHS = ("packed", "layerwise", "hoisted")
"""The variants that gain from what they keep for a shape."""
_ADVISED_BY: dict[Outcome | Hint, str] = {
    Outcome.PACKED_WINS: "packed",
    Outcome.LAYERWISE_IS_RIGHT: "layerwise",
    Hint.HOIST: "hoisted",
}


@dataclass(frozen=True)
class RepeatedShapes:
    variants: tuple[str, ...]
    command: str
    needs_folder: bool
    """Whether the command names a cell's file without its folder, which is private."""

    def sentence(self) -> str:
        where = ", in the cell's folder" * self.needs_folder
        return (
            f"The advice on {' and '.join(self.variants)} rests on repeated shapes. If yours "
            f"change from call to call, measure your own ranges{where}: {self.command}"
        )


def caveat(cases: list[list[Row]], advice: Sequence[Advice]) -> list[Advice]:
    """Returns one caveat if a choice or some advice names a variant in `_KEEP_GRAPHS`.

    A run with mixed cases has measured changing shapes already, and gets none.
    """
    if any(rows[0].case.is_mixed for rows in cases):
        return []
    said = [x.outcome for x in advice if isinstance(x, LayerAdvice)]
    hints = [x.hint for x in advice if isinstance(x, CellAdvice)]
    named = {variant for kind, variant in _ADVISED_BY.items() if kind in (*said, *hints)}
    for choice in (each for each in choices(cases) if each.best.tally.faster):
        named |= {choice.variant, *(tie.label for tie in choice.ties)}
    advised = [
        row
        for rows in cases
        for row in rows
        if row.status == "ok" and row.contender.variant in named.intersection(_KEEP_GRAPHS)
    ]
    if not advised:
        return []
    variants = tuple(dict.fromkeys(row.contender.variant for row in advised))
    # The quickest win makes the example, if possible one with lengths to draw from.
    row = min(advised, key=lambda x: (x.verdict != "faster", x.case.spec["steps"] < 4, x.time))
    cell, needs_folder = _cell_words(row)
    measured = {each.variant for each in row.run.contenders}
    rivals = ["fused"] if "fused" in measured and "source" not in row.case.spec else []
    words = [*cell, *case_words(row, _ranges_around(row)), "--mixed"]
    words += ["--variants", ",".join([*rivals, "unfused", *variants])]
    return [RepeatedShapes(variants, shlex.join(["rnnbench", *words]), needs_folder)]


def _ranges_around(row: Row) -> str:
    """Returns a `--shape` whose ranges end at the row's shape, which is known to fit in memory.

    Where that would leave only one length, the range of steps ends one higher.
    """
    spec = row.case.spec
    shortest = max(spec["steps"] // 4, spec.get("min_steps", 1))
    batch = f"1..{spec['batch']}" if spec["batch"] > 1 else "1"
    widths = dict.fromkeys((spec["input"], spec["hidden"]))
    return ",".join(map(str, [batch, f"{shortest}..{max(spec['steps'], shortest + 1)}", *widths]))


def _cell_words(row: Row) -> tuple[list[str], bool]:
    """Returns the options that name the row's cell, and whether its folder is left out."""
    name, command = row.case.spec["cell"], row.run.command
    if "source" not in row.case.spec:
        return ["--cell", name], False
    lists = (word.removeprefix("--cell=") for word in command if word.startswith("--cell="))
    given = (cell.strip() for cells in lists for cell in cells.split(","))
    # A notebook's class is in no file that a command could name.
    own = (x for x in given if x.endswith(f":{name}") and not x.startswith("__main__:"))
    cell, hidden = re.subn(r"^hidden:\w+/", "", next(own, f"FILE.py:{name}"))
    keywords = [word for word in command if word.startswith("--cell-arg=")]
    return ["--cell", cell, *keywords], bool(hidden)
