"""Computes once, for all time steps, whatever a cell computes from its input alone.

The steps' inputs are joined into one tall matrix. That is right for an operator that treats every
row alike and alone, and `axis_rules` lists those.
"""

from __future__ import annotations

from collections import Counter
from typing import Any, Container, Hashable, NamedTuple

from ..ir.axis_rules import LAYERS, rules_for_inputs
from ..ir.nodes import VARIABLE, Graph, Node, Value, apply
from ..ir.operator_table import OPERATORS
from ..ir.operators import constant_nodes, is_sampler

_ONCE_PER_STEP = ("BatchNorm", "BatchNorm_v1", "MakeLoss", "make_loss")
"""The operators that must run at each step in training.

They take statistics over a step's rows, or add a gradient each time they run.
"""


class _Rows(NamedTuple):
    """Where one step's value lies: in the rows of all steps, at that step's number."""

    of_all_steps: Value
    step: int


def hoist_unrolled(graph: Graph, steps: Node) -> list[str]:
    """Moves the work on the input out of an unrolled cell's steps, in place.

    `steps` splits the sequence into its steps. Returns the operators that were moved.
    """
    found, count = _hoistable(graph, steps), steps.integer("num_outputs")
    wholes = {rows.of_all_steps for rows in found.values()}
    splits = {x: apply("SliceChannel", x, num_outputs=count, axis=0).node for x in wholes}
    graph.replace({value: splits[whole].out(step) for value, (whole, step) in found.items()})
    return sorted({x.op for x in found if x.node is not steps})


def values_for_all_steps(graph: Graph, step: Node) -> dict[Value, Value]:
    """Maps each value of one step that can be hoisted to the value for all steps' rows."""
    return {value: rows.of_all_steps for value, rows in _hoistable(graph, step).items()}


def hoist_looped(graph: Graph, step: Node, states: list[Value]) -> Graph:
    """Turns the graph of one step into a loop of any length, with the input's work before it.

    The given graph cannot be used afterwards. The heads of both graphs are the output sequence, and
    then the states.
    """
    found, sequence = _hoistable(graph, step), step.inputs[0]
    stand_ins = {x: Node(VARIABLE, f"{sequence.node.name}{n}", {}, []) for n, x in enumerate(found)}
    # MXNet's loop wants each result in an array of its own.
    body = Graph(apply("_copy", x) for x in (graph.heads[0].inputs[0], *graph.heads[1:]))
    body.replace({value: node.out() for value, node in stand_ins.items()})
    places = {node: place for place, node in enumerate(body.variables().values())}
    data = {
        node: _by_step(found[value].of_all_steps, sequence)
        for value, node in stand_ins.items()
        if node in places
    }
    weights = [node for node in places if node.is_weight]
    loop = apply(
        "_foreach",
        *data.values(),
        *states,
        *(node.out() for node in weights),
        num_args=1 + len(places),
        num_outputs=len(body.heads),
        num_out_data=1,
        in_data_locs=[places[node] for node in data],
        in_state_locs=[places[state.node] for state in states],
        remain_locs=[places[node] for node in weights],
    ).node
    loop.subgraphs = [body.to_json()]
    return Graph(map(loop.out, range(len(body.heads))))


def _by_step(rows: Value, sequence: Value) -> Value:
    """Splits the first axis of `rows` into the steps and the batch of `sequence`."""
    return apply("reshape_like", rows, sequence, lhs_begin=0, lhs_end=1, rhs_begin=0, rhs_end=2)


def _hoistable(graph: Graph, steps: Node) -> dict[Value, _Rows]:
    """Returns the values that every step computes alike from its input and the weights.

    The graph must be annotated.
    """
    constants = _merge_constants(graph)
    all_inputs = apply("Reshape", steps.inputs[0], shape=(-3, -2))
    count, batch = steps.inputs[0].shape[:2]
    found = {steps.out(step): _Rows(all_inputs, step) for step in range(count)}
    wholes: dict[Hashable, Node] = {}
    repeats: Counter[Hashable] = Counter()
    seen_in = Counter({all_inputs.node: count})
    for node in graph.nodes():
        varying = [found.get(value) for value in node.inputs if value.node not in constants]
        of_steps = {rows.step if rows else None for rows in varying}
        if len(of_steps) != 1 or not _treats_rows_alike(node, constants, batch):
            continue
        step = of_steps.pop()
        if step is None:
            continue
        inputs = [found[x].of_all_steps if x in found else x for x in node.inputs]
        work = _work(node, inputs)
        # Two dropouts of one value are not one dropout, so repeats within a step stay apart.
        repeats[work, step] += 1
        whole = wholes.setdefault((work, repeats[work, step]), node.copy(inputs))
        seen_in[whole] += 1
        found.update({node.out(slot): _Rows(whole.out(slot), step) for slot in node.shapes})
    return {x: rows for x, rows in found.items() if seen_in[rows.of_all_steps.node] == count}


def _work(node: Node, inputs: list[Value]) -> tuple[Any, ...]:
    """Returns a key that is equal for nodes with the same operator, arguments and inputs."""
    return node.op, tuple(sorted(node.arguments.items())), tuple(inputs)


def _merge_constants(graph: Graph) -> set[Node]:
    """Merges equal nodes that depend only on weights, in place, and returns the constant nodes."""
    candidates, merged = constant_nodes(graph), set()
    first: dict[Hashable, Node] = {}
    twins: dict[Node, Node] = {}

    def of_first(values: list[Value]) -> list[Value]:
        return [twins.get(value.node, value.node).out(value.slot) for value in values]

    for node in graph.nodes():
        node.inputs = of_first(node.inputs)
        if node not in candidates or not all(value.node in merged for value in node.inputs):
            continue
        if node.op == VARIABLE:
            merged.add(node)
        elif node.op in OPERATORS and node.op not in _ONCE_PER_STEP and not node.subgraphs:
            twins[node] = first.setdefault(_work(node, node.inputs), node)
            twins[node].shapes.update(node.shapes)
            merged.add(twins[node])
    graph.heads = of_first(graph.heads)
    graph.forget_order()
    return merged


def _treats_rows_alike(node: Node, constants: Container[Node], batch: int) -> bool:
    """Says whether the node treats each row alike and alone, so that steps can be joined."""
    if node.op in _ONCE_PER_STEP or is_sampler(node):
        return False
    # A dropout with axes shares its mask along them.
    if node.op == "Dropout" and node.integers("axes"):
        return False
    found = rules_for_inputs(node)
    if found is None or any(shape[:1] != (batch,) for shape in node.shapes.values()):
        return False
    for place, (value, rule) in enumerate(zip(node.inputs, found)):
        if value.node not in constants:
            is_alike = rule.to.get(0) == 0 and 0 not in rule.mixed
        elif node.op.startswith("broadcast_"):
            is_alike = all(value.shape[axis] == 1 for axis, to in rule.to.items() if to == 0)
        else:
            is_alike = node.op in LAYERS and place > 0
        if not is_alike:
            return False
    return True
