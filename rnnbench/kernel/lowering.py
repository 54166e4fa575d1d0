"""Rewrites the graph of one step as terms, and refuses what a row cannot compute on its own."""

from __future__ import annotations

import math
from typing import Collection, NamedTuple, Sequence

from rnnbench.base.errors import ModelError
from rnnbench.graph.ir.nodes import VARIABLE, Graph, Node, Value, upstream

from . import terms
from .row import MIXES_ROWS, NoRule, Row
from .rules import rule_for
from .terms import Step, Term, given

_HOIST = "try rnnbench.gluon.hoist"


class CannotCompile(ModelError):
    """No kernel can be made for the cell, or not on this machine."""


class Lowered(NamedTuple):
    step: Step
    sources: dict[Term, Value]
    """The graph's value behind each of the step's inputs and weights."""


def lower(
    graph: Graph, first_input: Value, states: Sequence[Value], hoistable: Collection[Value]
) -> Lowered:
    """Rewrites a step's annotated graph as terms, or raises CannotCompile.

    The graph's heads are the output and the next states. It must be traced at a batch size that
    divides none of its other sizes, since that is how the batch's axis is told from the others.
    A `hoistable` value that cannot be lowered is left to MXNet, and becomes an input of the step.
    """
    batch, dtype, outside = first_input.shape[0], graph.heads[0].dtype, {first_input.node}
    if any(each.shape[:1] != (batch,) for each in graph.heads):
        raise CannotCompile(
            f"the cell's output and states must each have the batch first; {_HOIST}"
        )
    while True:
        row = Row(graph, batch)
        row.terms.update({each: given(math.prod(row.shape(each))) for each in states})
        try:
            for node in graph.nodes():
                if not (node in outside or node.op == VARIABLE or row.is_constant(node.out())):
                    _lower_node(row, node, batch, dtype)
            return _step(row, graph.heads, states)
        except NoRule as why:
            if not any(node.out(slot) in hoistable for slot in node.shapes):
                kind = f" ({node.attrs['act_type']})" if "act_type" in node.attrs else ""
                raise CannotCompile(
                    f"the cell's operator {node.op}{kind} {why}, so it cannot be compiled; {_HOIST}"
                ) from None
            # Leave this node to MXNet, and start again. Every node upstream is left to MXNet too,
            # or a dropout there would draw one mask in MXNet and another in the kernel.
            outside.update(upstream([node.out()]))


def _lower_node(row: Row, node: Node, batch: int, dtype: str) -> None:
    """Records the terms of a node's outputs in `row`, or raises NoRule."""
    rule = rule_for(node)
    if node.op == "Dropout" and row.is_constant(node.inputs[0]):
        raise NoRule("draws a new mask for a weight at each step")
    for first, *others in (shape or (0,) for shape in node.shapes.values()):
        if not first or first % batch or any(size % batch == 0 for size in others):
            raise NoRule(MIXES_ROWS)
    if types := {*node.dtypes.values(), *(each.dtype for each in node.inputs)} - {"", dtype}:
        raise NoRule(f"computes in {min(types)} beside {dtype}")
    found = rule(row, node)
    for slot, term in enumerate(found if isinstance(found, list) else [found]):
        row.terms[node.out(slot)] = term


def _step(row: Row, results: list[Value], states: Sequence[Value]) -> Lowered:
    """Builds the `Step` from the lowered results, with only the inputs and weights they read."""
    (output, *next_states), state_terms = map(row.term, results), list(map(row.term, states))
    if [each.width for each in next_states] != [each.width for each in state_terms]:
        raise CannotCompile("the cell gives states of other sizes than its state_info has")
    used = terms.upstream([output, *next_states])
    read = {*used, *(each.detail.weight for each in used if each.kind == "product")}
    sources = {term: value for term, value in row.sources.items() if term in read}
    weights = [term for term, value in sources.items() if row.is_constant(value)]
    inputs = [term for term in sources if term not in weights]
    return Lowered(
        Step(results[0].dtype, inputs, state_terms, weights, output, next_states), sources
    )
