"""Refuses a block whose Python would not do the same again, since a graph always does."""

from __future__ import annotations

from typing import Any, Callable, Iterable, NamedTuple

from rnnbench.base.errors import ModelError

from ..ir.nodes import Graph
from .operator_calls import selection_not_in, watching_operators
from .plain_values import PlainValues
from .sizes_read import Reads, watching_reads


class NotRepeatable(ModelError):
    """The block's Python decides something that no graph can hold."""


class Observed(NamedTuple):
    """One call of a block, and what its Python saw and kept."""

    result: Any
    reads: Reads
    operators: set[str]
    """The operators that it called on arrays."""
    values: PlainValues
    """The plain values after the call."""


def observe(
    block: Any,
    call: Callable[[], Any],
    methods: Iterable[str] = (),
    summary: Callable[[Any], Any] = lambda _: None,
) -> Observed:
    """Makes the call, and returns its result with what the block's Python read and ran.

    `call` runs `block`, which must be a copy, and its `methods`. Raises NotRepeatable if the block
    draws random numbers in Python, opens a file, reads an array's values, or keeps something for
    its next call. If the call changes a plain value, it is made again, and the `summary` of both
    results is compared.
    """
    before = PlainValues(block, methods)
    if before.iterators:
        raise _hidden_state_error(f"its place in {before.iterators[0]}")
    if before.reads_files:
        raise NotRepeatable("its Python opens a file, which a graph would read only once")
    generators = before.random_states()
    with watching_reads() as reads, watching_operators() as operators:
        result = call()
    if before.random_states() != generators:
        raise NotRepeatable(
            "it draws random numbers from Python or NumPy, which a graph would draw only once; "
            "draw them with F.random"
        )
    if reads.has_values:
        raise NotRepeatable(
            "its Python reads an array's values, as asscalar() does, and a graph cannot; "
            "use operators such as F.where"
        )
    if not before.changes():
        return Observed(result, reads, operators, before)
    after = PlainValues(block, methods)
    again = call()
    kept = after.differences(PlainValues(block, methods))
    if kept or summary(again) != summary(result):
        raise _hidden_state_error(
            kept[0] if kept else next((x.name for x in after.changes()), "an array")
        )
    return Observed(result, reads, operators, after)


def check_selections(observed: Observed, graph: Graph) -> None:
    """Raises NotRepeatable if the graph lacks a clip or the like that the call on arrays had."""
    if kind := selection_not_in(graph, observed.operators):
        raise NotRepeatable(
            f"on arrays it runs an operator, {kind}, that its graph lacks. Look for a branch on "
            "F, or for a write by out=, which a graph drops"
        )


def _hidden_state_error(name: str) -> NotRepeatable:
    return NotRepeatable(
        f"it keeps {name} from one call to the next, and a graph cannot; pass that as an input, "
        "or set it from outside"
    )
