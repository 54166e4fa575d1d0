"""Writes the C for all that one row computes between two matrix products.

Elementwise terms of one width share a loop, which the compiler vectorizes. A term is written to
memory only if a later loop reads it. Slices and gathers cost no loop, since they are only indices.
"""

from __future__ import annotations

import math
from typing import Callable, Mapping, NamedTuple, Sequence

from .operators import OPERATORS, is_elementwise
from .terms import Term, upstream

VIEWS = ("number", "spread", "slice", "gather")
"""The kinds of term that are never computed or stored."""


class Store(NamedTuple):
    """An order to write a term's features to where `pointer` points."""

    pointer: str
    term: Term
    adds: bool = False
    start: int = 0
    into: Term | None = None
    """The joined term of which it writes a part."""


class Symbols:
    """The names of terms, masks and tables of positions, which both loops share."""

    def __init__(self, masks: Sequence[Term]) -> None:
        self.masks = {mask: number for number, mask in enumerate(masks)}
        self.tables: dict[tuple[int, ...], str] = {}
        self._numbers: dict[Term, int] = {}

    def of(self, term: Term) -> str:
        """Returns the name of the term's C variable."""
        return f"v{self._numbers.setdefault(term, len(self._numbers))}"

    def table(self, positions: tuple[int, ...]) -> str:
        """Returns the name of the C array that holds these positions."""
        return self.tables.setdefault(positions, f"positions{len(self.tables)}")


def behind_views(term: Term) -> Term | None:
    """Returns the term whose memory a view reads. A number has none."""
    while term.kind in VIEWS and term.inputs:
        term = term.inputs[0]
    return None if term.kind == "number" else term


def literal(value: float) -> str:
    """Writes a number as a C constant of the kernel's type."""
    text = {math.inf: "INFINITY", -math.inf: "-INFINITY"}.get(value, repr(value))
    return f"(real){'NAN' if math.isnan(value) else text}"


class _Loop(NamedTuple):
    width: int
    statements: list[Term | Store]


def _reads(statement: Term | Store) -> tuple[Term, ...]:
    return (statement.term,) if isinstance(statement, Store) else statement.inputs


def _loop_width(statement: Term | Store) -> int:
    """Returns how many features a statement loops over, or 0 if it needs a loop of its own."""
    if isinstance(statement, Store):
        return statement.term.width
    if statement.kind == "sum" and statement.width == 1:
        return statement.inputs[0].width
    if is_elementwise(statement.kind):
        return 0 if OPERATORS[statement.kind].is_scalar and statement.width > 1 else statement.width
    return statement.width if statement.kind == "mask" else 0


class RowWork:
    """Writes the C of one row's elementwise work and reductions.

    `pointers` gives the memory of the terms that are known. `scratch` gives more, by width.
    """

    def __init__(
        self,
        stores: Sequence[Store],
        pointers: Mapping[Term, str],
        symbols: Symbols,
        scratch: Callable[[int], str],
    ) -> None:
        self._pointers, self._symbols, self._scratch = dict(pointers), symbols, scratch
        self._loops = _into_loops(self._statements(stores), set(pointers))
        self._scalars: set[Term] = set()
        """The terms of width 1, which are C variables."""
        self._in_loop: set[Term] = set()
        """The terms whose present feature is a C variable."""

    def _statements(self, stores: Sequence[Store]) -> list[Term | Store]:
        """Lists the terms to compute and the stores to make, each after what it reads."""
        found: list[Term | Store] = []
        for term in upstream([each.term for each in stores], self._pointers):
            if term.kind == "join" and term not in self._pointers:
                start = 0
                for part in term.inputs:
                    found.append(Store("", part, start=start, into=term))
                    start += part.width
            elif term.kind not in VIEWS and term not in self._pointers:
                found.append(term)
        # A join is put together where it is to be stored, which spares a copy.
        joins = {each.into for each in found if isinstance(each, Store)}
        self._homes = {x.term: x.pointer for x in reversed(stores) if not x.adds}
        return found + [
            x for x in stores if x.term not in joins or self._homes.get(x.term) != x.pointer
        ]

    def lines(self) -> list[str]:
        read_later: list[set[Term | None]] = [set()]
        for loop in reversed(self._loops[1:]):
            reads = {behind_views(x) for each in loop.statements for x in _reads(each)}
            read_later.insert(0, reads | read_later[0])
        return [
            line for loop, later in zip(self._loops, read_later) for line in self._loop(loop, later)
        ]

    def _home(self, term: Term) -> str:
        """Returns the C pointer to a term's memory, and reserves scratch memory if it has none."""
        if term not in self._pointers:
            self._pointers[term] = self._homes.get(term) or self._scratch(term.width)
        return self._pointers[term]

    def _feature(self, term: Term, index: str) -> str:
        """Returns the C for one feature of a term that has been computed."""
        index = index if term.width > 1 else "0"
        if term in self._scalars or term in self._in_loop:
            return self._symbols.of(term)
        if term in self._pointers:
            return f"{self._pointers[term]}[{index}]"
        if term.kind == "number":
            return literal(term.detail)
        if term.kind == "slice" and term.detail:
            index = f"{term.detail} + {index}"
        elif term.kind == "gather":
            index = f"{self._symbols.table(term.detail)}[{index}]"
        return self._feature(term.inputs[0], index)

    def _value(self, term: Term, index: str) -> str:
        """Returns the C expression that computes one feature of an elementwise term or a mask."""
        if term.kind == "mask":
            return f"mask_value(mask{self._symbols.masks[term]}, {index})"
        return OPERATORS[term.kind].value.format(*(self._feature(x, index) for x in term.inputs))

    def _loop(self, loop: _Loop, read_later: set[Term | None]) -> list[str]:
        """Returns the C of one loop, which also saves the terms that later loops read."""
        if not loop.width:
            [term] = loop.statements
            assert isinstance(term, Term)
            return self._alone(term)
        index, body, sums = "j" if loop.width > 1 else "0", [], []
        for each in loop.statements:
            if isinstance(each, Store):
                pointer = self._home(each.into) if each.into else each.pointer
                place = f"{each.start} + {index}" if each.start else index
                value = self._feature(each.term, index)
                body.append(f"{pointer}[{place}] {'+=' if each.adds else '='} {value};")
                continue
            name = self._symbols.of(each)
            if each.kind == "sum":
                body.append(f"{name} += {self._feature(each.inputs[0], index)};")
                sums.append(name)
            else:
                body.append(f"const real {name} = {self._value(each, index)};")
            (self._scalars if each.width == 1 else self._in_loop).add(each)
            if each.width > 1 and each in read_later:
                body.append(f"{self._home(each)}[j] = {name};")
        self._in_loop, body = set(), list(dict.fromkeys(body))
        if loop.width == 1:
            return body
        return [
            *(f"real {name} = 0;" for name in sums),
            "#pragma omp simd" + (f" reduction(+ : {', '.join(sums)})" if sums else ""),
            f"for (int j = 0; j < {loop.width}; j++) {{",
            *body,
            "}",
        ]

    def _alone(self, term: Term) -> list[str]:
        """Writes a term that cannot share a loop."""
        home = self._home(term)
        if is_elementwise(term.kind):
            return [f"for (int j = 0; j < {term.width}; j++) {home}[j] = {self._value(term, 'j')};"]
        size = term.detail if term.kind == "cumsum" else term.inputs[0].width // term.width
        place = f"group * {size} + j"
        feature = self._feature(term.inputs[0], place)
        first, pragma, combine = {
            "sum": ("0", "#pragma omp simd reduction(+ : total)", f"total += {feature};"),
            "max": (
                "-INFINITY",
                "#pragma omp simd reduction(max : total)",
                f"total = {feature} > total ? {feature} : total;",
            ),
            "cumsum": ("0", "", f"{home}[{place}] = total += {feature};"),
        }[term.kind]
        return [
            f"for (int group = 0; group < {term.inputs[0].width // size}; group++) {{",
            f"real total = {first};",
            *filter(None, [pragma]),
            f"for (int j = 0; j < {size}; j++) {combine}",
            *([] if term.kind == "cumsum" else [f"{home}[group] = total;"]),
            "}",
        ]


def _into_loops(statements: list[Term | Store], known: set[Term]) -> list[_Loop]:
    """Groups the statements into loops over features.

    Each loop starts with the first statement that is left, and takes all that can run beside it.
    """
    loops, complete = [], {None, *known}
    while statements:
        first, *others = statements
        loop, statements = _Loop(_loop_width(first), [first]), []
        # The terms that later statements of this loop may read. A sum is ready only after it.
        current = {first} if isinstance(first, Term) and first.width == loop.width else set()
        for each in others:
            is_ready = all(x in current or behind_views(x) in complete for x in _reads(each))
            if is_ready and loop.width and _loop_width(each) == loop.width:
                loop.statements.append(each)
                current |= {each} if isinstance(each, Term) and each.width == loop.width else set()
            else:
                statements.append(each)
        written = {x.into if isinstance(x, Store) else x for x in loop.statements}
        complete |= written - {x.into for x in statements if isinstance(x, Store)}
        loops.append(loop)
    return loops
