"""One time step, as a graph of vectors. Every row of the batch computes them alike and alone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Container, Iterable, NamedTuple, Sequence, Union

import numpy as np

from rnnbench.base.arrays import Array

Operand = Union["Term", float]


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """A vector of `width` features.

    `kind` is a key of `operators.OPERATORS`. A term without inputs is a `number`, a dropout's
    `mask`, or is `given` to the step, as an input, a state or a weight is.
    """

    kind: str
    width: int
    inputs: tuple[Term, ...] = ()
    detail: Any = None
    """What else defines it, such as a number's value or a slice's start."""

    def __repr__(self) -> str:
        return f"<{self.kind} of {self.width}>"

    def __add__(self, other: Operand) -> Term:
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> Term:
        return apply("sub", self, other)

    def __rsub__(self, other: Operand) -> Term:
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> Term:
        return apply("mul", self, other)

    def __truediv__(self, other: Operand) -> Term:
        return apply("div", self, other)

    def __neg__(self) -> Term:
        return apply("negative", self)


class Matrix(NamedTuple):
    """A weight, as one product reads it."""

    weight: Term
    inputs: int
    outputs: int
    is_transposed: bool
    """Whether it is stored as (inputs, outputs). A dense layer's weight is the other way round."""

    def transposed(self) -> Matrix:
        return Matrix(self.weight, self.outputs, self.inputs, not self.is_transposed)


class Dropout(NamedTuple):
    rate: float
    in_inference: bool


class Step(NamedTuple):
    """One time step of a cell: the terms that it is given, and those that it computes."""

    dtype: str
    inputs: list[Term]
    """The vectors that a sequence supplies at each step."""
    states: list[Term]
    weights: list[Term]
    """The arrays that are the same for all rows and steps, flattened."""
    output: Term
    next_states: list[Term]

    def terms(self) -> list[Term]:
        return upstream([self.output, *self.next_states])

    def masks(self) -> list[Term]:
        return [term for term in self.terms() if term.kind == "mask"]


def upstream(terms: Iterable[Term], known: Container[Term] = ()) -> list[Term]:
    """Lists the terms and all that they read, each after its inputs. It stops at `known` ones."""
    found: dict[Term, None] = {}
    pending = [(term, False) for term in terms][::-1]
    while pending:
        term, has_its_inputs = pending.pop()
        if has_its_inputs or term in known:
            found[term] = None
        elif term not in found:
            pending += [(term, True), *((each, False) for each in term.inputs[::-1])]
    return list(found)


def given(width: int) -> Term:
    """Returns a new term that the step does not compute, such as an input, a state or a weight."""
    return Term("given", width)


def number(value: float) -> Term:
    return Term("number", 1, detail=float(value))


def apply(kind: str, *operands: Operand) -> Term:
    """Applies an elementwise operator. An operand of width 1 goes with every feature."""
    inputs = tuple(each if isinstance(each, Term) else number(each) for each in operands)
    return Term(kind, max(each.width for each in inputs), inputs)


def spread(term: Term, width: int) -> Term:
    """Repeats a single value `width` times. A term that is as wide already stays as it is."""
    return term if term.width == width else Term("spread", width, (term,))


def sliced(term: Term, start: int, width: int) -> Term:
    if width == term.width:
        return term
    if term.kind == "spread":
        return spread(term.inputs[0], width)
    return Term("slice", width, (term,), start)


def gathered(term: Term, positions: Array) -> Term:
    """Takes the features at these positions, which may repeat."""
    positions = np.ravel(positions)
    start, width = int(positions[0]), len(positions)
    if (positions == start).all():
        return spread(sliced(term, start, 1), width)
    if (positions == start + np.arange(width)).all():
        return sliced(term, start, width)
    return Term("gather", width, (term,), tuple(positions.tolist()))


def joined(parts: Sequence[Term]) -> Term:
    return parts[0] if len(parts) == 1 else Term("join", sum(x.width for x in parts), tuple(parts))


def reduced(kind: str, term: Term, groups: int = 1) -> Term:
    """Cuts the features into equal groups, and takes the `sum` or the `max` of each."""
    return term if term.width == groups else Term(kind, groups, (term,))


def repeated(term: Term, width: int) -> Term:
    """Gives each group's value to all features of that group, which undoes `reduced`'s shape."""
    return gathered(term, np.arange(width) // (width // term.width))


def product(term: Term, matrix: Matrix) -> Term:
    return Term("product", matrix.outputs, (term,), matrix)
