"""Finds the arrays that a cell keeps in its attributes from one step to the next.

Zoneout keeps its last output there, and variational dropout its masks. Once those count as further
states, all steps of such a cell are alike, and one step's graph describes it.
"""

from __future__ import annotations

from typing import Any, Callable, Iterator, NamedTuple, Sequence

from rnnbench.base.errors import ModelError
from rnnbench.base.mxnet_api import mx
from rnnbench.graph.checks.randomness import is_random_node
from rnnbench.graph.ir.nodes import VARIABLE, Graph, Node, Value, upstream
from rnnbench.graph.readers import live
from rnnbench.graph.readers.copying import blocks_of
from rnnbench.graph.readers.plain_values import BOOKKEEPING, PlainValues
from rnnbench.graph.readers.sizes_read import Watched

KEEPS_MORE = "it keeps more than its states from one step to the next"
READS_NUMBER = "it reads the number of its step"
_FIRST_STEP_DIFFERS = "its first step is not like the others"
FILLED_LIKE = ("zeros_like", "ones_like")


class StepsDiffer(ModelError):
    """No one graph describes every step of the cell. The text says why."""


class Place(NamedTuple):
    """An attribute of one of the cell's blocks, or an item of such an attribute."""

    block: int
    attribute: str
    item: Any = None

    def get(self, cell: Any) -> Any:
        value = vars(blocks_of(cell)[self.block])[self.attribute]
        return value if self.item is None else value[self.item]

    def set(self, cell: Any, symbol: Any) -> None:
        attributes = vars(blocks_of(cell)[self.block])
        held = attributes[self.attribute]
        if self.item is None:
            attributes[self.attribute] = symbol
        elif isinstance(held, dict):
            attributes[self.attribute] = {**held, self.item: symbol}
        else:
            items = [*held[: self.item], symbol, *held[self.item + 1 :]]
            attributes[self.attribute] = getattr(held, "_make", type(held))(items)


class Kept(NamedTuple):
    """Where a cell keeps arrays between steps, beside its states, and their first values."""

    places: list[Place]
    first_values: Graph
    """The graph whose heads are what the first step has in the place of each kept value."""


def _places(cell: Any) -> Iterator[Place]:
    """Yields each attribute of the cell's blocks, or item of one, that now holds a symbol."""
    for number, block in enumerate(blocks_of(cell)):
        for name, value in vars(block).items():
            items: Any = [(None, value)]
            if isinstance(value, (dict, list, tuple)):
                items = value.items() if isinstance(value, dict) else enumerate(value)
            if name not in BOOKKEEPING:
                symbols = (key for key, item in items if isinstance(item, mx.sym.Symbol))
                yield from (Place(number, name, key) for key in symbols)


def find_kept(cell: Any, step: Callable[[], list[Any]]) -> Kept:
    """Finds the arrays that a cell keeps between steps, by tracing some. Raises StepsDiffer.

    The cell must just have been reset. `step` calls it on variables, and returns its output and
    states.
    """
    results = step()
    places = list(_places(cell))
    names = [f"rnnbench_kept{number}" for number in range(len(places))]
    first = mx.sym.Group([*results, *(place.get(cell) for place in places)])
    values = PlainValues(cell)

    def later_step() -> Any:
        for place, name in zip(places, names):
            place.set(cell, mx.sym.var(name))
        symbols = step()
        if list(_places(cell)) != places:
            raise StepsDiffer(KEEPS_MORE)
        return mx.sym.Group([*symbols, *(place.get(cell) for place in places)])

    later = later_step()
    structure = live.structure_of(later)
    if live.structure_of(later_step()) != structure or values.differences(PlainValues(cell)):
        raise StepsDiffer(KEEPS_MORE)
    if _reads_step_number(cell, later_step, structure):
        raise StepsDiffer(READS_NUMBER)

    first_heads, later_heads = live.graph_of(first).heads, live.graph_of(later).heads
    if len(later_heads) != len(results) + len(places):
        raise StepsDiffer(KEEPS_MORE)  # an attribute holds several values as one symbol
    used = _used(later_heads[: len(results)], dict(zip(names, later_heads[len(results) :])))
    heads = [*range(len(results)), *(len(results) + names.index(name) for name in used)]
    stand_ins = _matched([(later_heads[n], first_heads[n]) for n in heads], used)
    return Kept([places[names.index(x)] for x in used], Graph(stand_ins[x] for x in used))


def _used(results: list[Value], next_values: dict[str, Value]) -> list[str]:
    """Names the kept values on which a result depends, at this step or at a later one."""
    used: list[str] = []
    while True:
        nodes = upstream([*results, *(next_values[name] for name in used)])
        read = {node.name for node in nodes if node.op == VARIABLE}
        if (found := [name for name in next_values if name in read]) == used:
            return used
        used = found


def _matched(pairs: list[tuple[Value, Value]], names: Sequence[str]) -> dict[str, Value]:
    """Matches a later step's graph to the first's, and returns each kept variable's first value.

    Raises StepsDiffer if the two graphs differ anywhere else.
    """
    stand_ins: dict[str, Value] = {}
    twins: dict[Node, Node] = {}
    while pairs:
        later, first = pairs.pop()
        if later.op == VARIABLE and later.node.name in names:
            is_alike = stand_ins.setdefault(later.node.name, first) == first
        else:
            is_new = later.node not in twins
            is_alike = twins.setdefault(later.node, first.node) is first.node
            is_alike &= _work(later) == _work(first)
            pairs += zip(later.inputs, first.inputs) if is_new else ()
        if not is_alike:
            raise StepsDiffer(_FIRST_STEP_DIFFERS)
    # The first values are computed apart, so a random node shared with the step would draw twice.
    shape_only = {x.out() for x in upstream(stand_ins.values()) if x.op in FILLED_LIKE}
    shared = set(upstream(stand_ins.values(), stop=shape_only)) & set(twins.values())
    if any(is_random_node(node, training=True) for node in shared):
        raise StepsDiffer(_FIRST_STEP_DIFFERS)
    return stand_ins


def _work(value: Value) -> tuple[Any, ...]:
    """Returns a key that is equal for values of the same operation, whatever their inputs."""
    node = value.node
    name = node.name if node.op == VARIABLE else ""
    return node.op, name, node.arguments, len(node.inputs), value.slot


class _LateStep(Watched):
    """A step's number, which stays as it is when Gluon counts the step."""

    def __iadd__(self, _: Any) -> Any:  # type: ignore[misc]
        return self


def _reads_step_number(cell: Any, step: Callable[[], Any], structure: Any) -> bool:
    """Says whether the cell's graph changes with the step's number.

    Many cells put the step's number in their operators' names, which changes nothing.
    """
    late = _LateStep(10**9)
    for each in blocks_of(cell):
        each._counter = late
    try:
        return bool(live.structure_of(step()) != structure or late.is_computed_with)
    except Exception:  # such as an IndexError, where the number indexes the user's own list
        return True
