"""Differentiates a step in reverse mode. The result is made of terms too."""

from __future__ import annotations

import functools
import operator
from typing import NamedTuple

from .operators import OPERATORS, input_gradients
from .terms import Step, Term, given, joined, number, sliced, spread


class Backward(NamedTuple):
    d_output: Term
    d_next_states: list[Term]
    gradients: dict[Term, Term]
    """The gradient of each forward term that gets one, from one row's step."""


class _Piece(NamedTuple):
    """A gradient of the features from `start` on."""

    start: int
    gradient: Term

    @property
    def end(self) -> int:
        return self.start + self.gradient.width


def is_sequence_product(step: Step, term: Term) -> bool:
    """Says whether a term is an input's matrix product, which is taken for all steps at once."""
    return term.kind == "product" and term.inputs[0] in step.inputs


def differentiate(step: Step) -> Backward:
    """Returns the step's gradients.

    The gradient stops at a sequence product, since the rest of it follows after the loop.
    """
    results, terms = [step.output, *step.next_states], step.terms()
    d_results = [given(each.width) for each in results]
    pieces: dict[Term, list[_Piece]] = {}
    for result, gradient in zip(results, d_results):
        pieces.setdefault(result, []).append(_Piece(0, gradient))
    gradients, needing = {}, _needing_gradients(terms)
    for term in reversed(terms):
        if term not in pieces or term not in needing:
            continue
        gradients[term] = _assembled(pieces[term], term.width)
        if term.inputs and not is_sequence_product(step, term):
            start = term.detail if term.kind == "slice" else 0
            for each, gradient in input_gradients(term, gradients[term]):
                pieces.setdefault(each, []).append(_Piece(start, gradient))
    return Backward(d_results[0], d_results[1:], gradients)


def _needing_gradients(terms: list[Term]) -> set[Term]:
    """Finds the terms that depend on an input, a state or a weight in a differentiable way."""
    found = set()
    for term in terms:
        passes_on = any(x in found for x in term.inputs) and OPERATORS[term.kind].derivative
        if passes_on or term.kind in ("given", "product"):
            found.add(term)
    return found


def _assembled(pieces: list[_Piece], width: int) -> Term:
    """Adds the pieces up. Those of slices are joined, which spares adding their zeros."""
    wholes = [each.gradient for each in pieces if each.gradient.width == width]
    parts = [each for each in pieces if each.gradient.width < width]
    if parts:
        cuts = sorted({0, width, *(x.start for x in parts), *(x.end for x in parts)})
        wholes.append(joined([_between(parts, *ends) for ends in zip(cuts, cuts[1:])]))
    return functools.reduce(operator.add, wholes)


def _between(pieces: list[_Piece], start: int, end: int) -> Term:
    """Returns the sum of the pieces' gradients for the features from `start` to `end`."""
    covering = (each for each in pieces if each.start <= start and end <= each.end)
    found = [sliced(each.gradient, start - each.start, end - start) for each in covering]
    return functools.reduce(operator.add, found) if found else spread(number(0), end - start)
