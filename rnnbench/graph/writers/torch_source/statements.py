"""The statements of one function, and their final text: folded, named and wrapped.

Until then a variable is a token such as `§7§`, so no text of the user's is ever part of it.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import Iterator, Sequence

from .names import numbered

WIDTH, INDENT = 88, "    "
"""The line width and the indent, which are the defaults of ruff and black."""
TOKEN = re.compile(r"§\d+§")
_MOST_CALLS = 4
"""The most calls in a statement that others were folded into."""
_RANKS = {"+": 1, "-": 1, "*": 2, "/": 2, "//": 2, "%": 2, "@": 2}
_ATOM = 9


@dataclass
class Statement:
    targets: list[str]
    """The variables that it sets."""
    text: str
    """The right side of an assignment, or whole lines if it is a block."""
    is_block: bool = False
    left: str = ""
    """The left side, where it is not just the targets."""


class Function:
    """The statements of one generated function."""

    def __init__(self, roles: dict[str, str]) -> None:
        self._roles = roles
        """What each variable holds, as a name. All functions share this."""
        self.statements: list[Statement] = []

    def variable(self, role: str) -> str:
        """Returns the token of a new variable, which will be named after `role`."""
        token = f"§{len(self._roles)}§"
        self._roles[token] = role
        return token

    def assign(self, text: str, *roles: str) -> list[str]:
        """Assigns `text` to a new variable for each role, and returns their tokens."""
        self.statements.append(Statement(list(map(self.variable, roles)), text))
        return self.statements[-1].targets

    def unpack(self, left: str, text: str) -> None:
        """Adds the statement `left = text`, where `left` holds the tokens that it sets."""
        self.statements.append(Statement(TOKEN.findall(left), text, left=left))

    def block(self, lines: Sequence[str], targets: Sequence[str] = ()) -> None:
        """Adds whole lines as one statement, which sets the variables in `targets`."""
        self.statements.append(Statement(list(targets), "\n".join(lines), is_block=True))

    def lines(self, header: str, parameters: Sequence[str]) -> list[str]:
        """Returns the function's final lines, with its statements folded, named and wrapped.

        `header` holds the parameters' tokens, which are named first.
        """
        statements = self._folded()
        last_use = {x: n for n, each in enumerate(statements) for x in TOKEN.findall(each.text)}
        names: dict[str, str] = {}
        holders: dict[str, str] = {}

        def name(token: str, dead_before: int) -> None:
            free = (
                x
                for x in numbered(self._roles[token])
                if x not in holders or last_use.get(holders[x], -1) < dead_before
            )
            names[token] = next(free)
            holders[names[token]] = token

        for token in parameters:
            name(token, -1)
        texts = []
        for number, each in enumerate(statements):
            for token in each.targets:
                if token in last_use:
                    name(token, number + (not each.is_block))
            left = each.left or ", ".join(each.targets)
            targets = TOKEN.sub(lambda x: x[0] if x[0] in last_use else "_", left)
            texts += each.text.splitlines() if each.is_block else [f"{targets} = {each.text}"]
        header, *body = (TOKEN.sub(lambda x: names[x[0]], text) for text in (header, *texts))
        body = [line for line in body if not re.fullmatch(r"(\w+) = \1", line)]
        return [
            *wrapped(INDENT + header),
            *(x for line in body for x in wrapped(2 * INDENT + line)),
        ]

    def _folded(self) -> list[Statement]:
        """Returns the statements, with each value that is used once written where it is used.

        That is done only as long as the statement stays short.
        """
        uses = Counter(x for each in self.statements for x in TOKEN.findall(each.text))
        pending: dict[str, Statement] = {}
        gone = set()
        for each in self.statements:
            # In a block, a value may go only into the lines that run once.
            once = (x for x in each.text.splitlines() if not x.startswith(INDENT))
            for token in [x for line in once for x in TOKEN.findall(line) if x in pending]:
                if text := self._with(each, token, pending[token].text):
                    each.text = text
                    gone.add(id(pending[token]))
            if not each.is_block and len(each.targets) == 1 and uses[each.targets[0]] == 1:
                pending[each.targets[0]] = each
        return [each for each in self.statements if id(each) not in gone]

    def _with(self, statement: Statement, token: str, value: str) -> str:
        """Returns the statement's text with `value` for the token, or "" if hard to read."""
        before, _, after = statement.text.partition(token)
        text = before + (f"({value})" if _needs_brackets(before, value, after) else value) + after
        line = text.splitlines()[before.count("\n")]
        targets = "" if statement.is_block else ", ".join(statement.targets) + " = "
        room = WIDTH - 2 * len(INDENT)
        if self._length(targets + statement.text) > room and before.endswith(("[", ", ")):
            # It will be written with one item on each line.
            is_short = self._length(value) < room - 4 * len(INDENT) and value.count("(") < 2
            return text if is_short and "[" in before and not statement.is_block else ""
        is_named = self._roles[token] in ("h", "c") or self._roles[token].startswith("scores")
        is_plain = line.count("(") <= _MOST_CALLS and line.count("self.") <= 2
        is_alias = "(" not in value and _rank(value) == _ATOM
        is_alias |= statement.text == f"return {token}"
        fits = self._length(targets + line) <= room
        return text if fits and (is_alias or (is_plain and not is_named)) else ""

    def _length(self, text: str) -> int:
        """Estimates the text's length once its variables have names."""
        return len(TOKEN.sub(lambda x: self._roles[x[0]] + "_2", text))


def _outermost(text: str) -> Iterator[tuple[int, str]]:
    """Yields the characters outside all brackets, and the outermost brackets, with their places."""
    depth, is_quoted = 0, False
    for place, character in enumerate(text):
        is_quoted ^= character == '"'
        depth -= character in ")]" and not is_quoted
        if not depth and not is_quoted:
            yield place, character
        depth += character in "([" and not is_quoted


def _rank(expression: str) -> int:
    """Returns how tightly the expression's loosest operator binds, as a number."""
    words = "".join(character for _, character in _outermost(expression)).split(" ")
    ranks = [_RANKS.get(word, 0) for word in words[1::2]]
    return min(ranks, default=3 if expression.startswith("-") else _ATOM)


def _needs_brackets(before: str, value: str, after: str) -> bool:
    rank = _rank(value)
    if after.startswith((".", "[")) or before.endswith(("-", "*")):
        return rank < _ATOM
    left = re.search(r" ([-+*/%@<>=!]+) $", before)
    right = re.match(r" ([-+*/%@<>=!]+) ", after)
    binds_left = left and left[1] != "=" and _RANKS.get(left[1], 0) >= rank
    return bool(binds_left or (right and _RANKS.get(right[1], 0) >= rank + (rank > 0)))


def wrapped(line: str) -> list[str]:
    """Wraps a long line: one item on each line, with a last comma, which formatters leave so."""
    if len(line) <= WIDTH:
        return [line]
    indent, marks = line[: len(line) - len(line.lstrip())], list(_outermost(line))
    brackets = [place for place, character in marks if character in "()[]"]
    outside = "".join(character for _, character in marks)
    if line.lstrip().startswith("return ") and "," in outside:
        return wrapped(f"{indent}return ({line.lstrip()[7:]})")
    for start, end in list(zip(brackets[::2], brackets[1::2]))[::-1]:
        inner = line[start + 1 : end]
        commas = [-2, *(n for n, x in _outermost(inner) if x == ","), len(inner)]
        follows_name = bool(re.match(r"[\w)\]]", line[start - 1]))
        is_call, is_list = (
            line[start] == "(" and follows_name,
            line[start] == "[" and not follows_name,
        )
        if inner and (is_call or is_list or (line[start] == "(" and commas[2:])):
            parts = (f"{indent}{INDENT}{inner[a + 2 : b]}," for a, b in zip(commas, commas[1:]))
            body = [x for part in parts for x in wrapped(part)]
            return [*_with_targets_wrapped(line[: start + 1], indent), *body, indent + line[end:]]
    return [line]


def _with_targets_wrapped(head: str, indent: str) -> list[str]:
    """Puts each target of an assignment on its own line, if its first line is too long."""
    targets, _, rest = head.strip().partition(" = ")
    if len(head) <= WIDTH or "," not in targets or not rest:
        return [head]
    return [
        f"{indent}(",
        *(f"{indent}{INDENT}{x}," for x in targets.split(", ")),
        f"{indent}) = {rest}",
    ]
