"""Replaces unrolled and looped cells by the RNN operator."""

from __future__ import annotations

from dataclasses import replace

from ..ir.asserted_sizes import mark_written
from ..ir.nodes import (
    VARIABLE,
    Graph,
    Loop,
    Node,
    Value,
    apply,
    collector_paused,
    inherited,
    upstream,
    variable,
)
from ..ir.operators import constant_nodes, shared_statistics
from ..ir.shapes import annotate
from ..ir.sizes import Sizes, set_shapes
from .chains import find_chains
from .guards import guard_input, guard_sizes_read, settle_guards
from .near_misses import find_near_misses
from .operator_form import fuse_chain, split_steps
from .parts import CELL_NAMES, LOOP, OPERATOR, UNROLLED, Part
from .patterns import rewrite
from .sequences import keep_whole
from .simplify import simplify
from .steps import find_steps

SHARED_STATISTICS = (
    "one BatchNorm runs on several steps, and in training its running statistics depend on their "
    "order"
)
_TRIAL_STEPS = 3
_LOOP_DOES_MORE = "its loop holds more than a cell, and the rest cannot be moved out of the loop"


@collector_paused()
@rewrite("fuse")
def fuse(original: Graph, training: bool) -> tuple[Graph, list[Part]]:
    """Returns a fused copy of an annotated graph, and the original's recurrent parts."""
    # Free sizes are set to distinct values, so that no rewrite relies on two being equal by chance.
    sizes = Sizes(original)
    graph = set_shapes(original.copy(), sizes.distinct)
    simplify(graph, training)
    parts, loops, constants = [], {}, constant_nodes(graph)
    for node in graph.nodes():
        if node.op == "RNN":
            parts.append(_operator_part(node, node.inputs[1].node in constants, training))
        elif node.op == "_foreach":
            replacements, found = _fuse_loop(node, training)
            loops.update(replacements)
            parts += found
        elif node.op == "_while_loop":
            reason = "a while loop's length is known only as it runs"
            parts.append(Part(node.name, "any cell", "in a while loop", 0, reason=reason))
    parts += _fuse_unrolled(graph, loops, training)
    if all(part.reason or part.form == OPERATOR for part in parts):
        graph = original.copy()
        mark_written(graph, sizes)
        for name, axis in sizes.unchecked:
            guard_input(graph, graph.variables()[name], axis)
    else:
        settle_guards(set_shapes(graph, sizes.example), sizes)
    guard_sizes_read(graph, sizes)
    return graph, list(map(_in_original, parts))


def _in_original(part: Part) -> Part:
    """Returns the part with the original graph's nodes, values, batch size and length."""
    outputs = [[(x.node.origin or x.node).out(x.slot) for x in each] for each in part.outputs]
    part = replace(part, outputs=outputs, nodes=[node.origin or node for node in part.nodes])
    # The part was found at other sizes than the example's.
    if part.batch and part.form == UNROLLED:
        part.batch = part.nodes[-1].out().shape[0]
    elif part.batch and part.form == OPERATOR:
        part.steps, part.batch = part.nodes[-1].inputs[0].shape[:2]
    elif part.steps and part.form == LOOP:
        loop = Loop(part.nodes[-1])
        part.steps = part.nodes[-1].inputs[0].shape[0]
        part.batch = part.batch and next((x.shape[0] for x in loop.states.values()), 0)
    return part


def _beside_shared_statistics(graph: Graph, training: bool) -> set[Node]:
    """Returns the nodes before and after any shared batch norm, in training only.

    They settle in which order the batch norm updates its statistics.
    """
    norms = shared_statistics(graph) if training else []
    after = inherited(graph.nodes(), dict.fromkeys(norms, 1)) if norms else {}
    return {*upstream(node.out() for node in norms), *filter(after.get, after)}


def _fuse_unrolled(graph: Graph, replacements: dict[Value, Value], training: bool) -> list[Part]:
    """Fuses the graph's unrolled cells and returns their parts. It adds to `replacements`."""
    chains, ordered = (
        find_chains(graph, find_steps(graph)),
        _beside_shared_statistics(graph, training),
    )
    for chain in chains:
        if any(step.output.node in ordered for step in chain.steps):
            chain.reason = chain.reason or SHARED_STATISTICS
    parts = [chain.part() for chain in chains]
    parts += find_near_misses(graph, {node for part in parts for node in part.nodes})
    for chain in chains:
        replacements.update({} if chain.reason else fuse_chain(chain))
    if replacements:
        graph.replace(replacements)
        annotate(graph)
        keep_whole(graph)
    return parts


def _operator_part(node: Node, has_fixed_weights: bool, training: bool) -> Part:
    """Returns the `Part` that describes an RNN operator which the graph already has."""
    layers, cell = node.integer("num_layers"), CELL_NAMES[node.attrs["mode"]]
    cell = f"bidirectional {cell}" if node.flag("bidirectional") else cell
    cell = f"{layers}-layer {cell}" if layers > 1 else cell
    steps, batch, inputs = node.inputs[0].shape or (0, 0, 0)
    preparing = [x for x in upstream(node.inputs[1:2]) if x.op != VARIABLE and has_fixed_weights]
    part = Part(node.name, cell, OPERATOR, steps, batch, inputs, node.integer("state_size"))
    part.reason = "" if preparing and not training else "it is fused already"
    return replace(part, outputs=[[node.out()]], nodes=[*preparing, node])


@rewrite("fuse a loop")
def _fuse_loop(node: Node, training: bool) -> tuple[dict[Value, Value], list[Part]]:
    """Returns the replacements that fuse a `foreach` loop, if any do, and the loop's parts.

    It fuses three unrolled steps, and checks that the result would take any number of steps.
    """
    if not all(each.has_shape for each in node.inputs):
        return {}, [Part(node.name, "any cell", LOOP, 0, reason="its shapes are not known")]
    loop = Loop(node)
    trial, outer = _unrolled(loop)
    annotate(trial)
    simplify(trial, training)
    parts = _fuse_unrolled(trial, {}, training)
    per_step = any(each.op in ("stack", "SliceChannel") for each in trial.nodes())
    states = trial.heads[loop.outputs :]
    whole = not per_step and all(map(_is_final_state, states))
    results = [node.out(slot) for slot in range(len(trial.heads))]
    for part in parts:
        part.form, part.steps, part.nodes = LOOP, node.inputs[0].shape[0], [node]
        part.reason = part.reason or ("" if whole else _LOOP_DOES_MORE)
        part.outputs = [[each] for each in results] if part is parts[0] else []
    if not whole or not parts:
        return {}, parts
    return dict(zip(results, trial.copy(outer).heads)), parts


def _is_final_state(value: Value) -> bool:
    source = value.inputs[0] if value.op == "squeeze" else value
    if source.op == "broadcast_add" and source.node.origin is None:  # a relu cell's NaN
        source = source.inputs[0]
    return value.op == "squeeze" and source.op == "RNN"


def _unrolled(loop: Loop) -> tuple[Graph, dict[Node, Value]]:
    """Returns the loop over a few steps as a graph of its own, and what its variables stand for."""
    outer: dict[Node, Value] = {}

    def stand_in(inner: Node, value: Value, shape: tuple[int, ...]) -> Value:
        made = variable(inner.name, shape, value.node.dtype, value.node.is_weight)
        outer[made.node] = value
        return made

    shared = {inner: stand_in(inner, x, x.shape) for inner, x in loop.shared.items()}
    states = [stand_in(inner, x, x.shape) for inner, x in loop.states.items()]
    data = {
        inner: split_steps(stand_in(inner, x, (_TRIAL_STEPS, *x.shape[1:])), _TRIAL_STEPS)
        for inner, x in loop.data.items()
    }
    outputs = []
    for step in range(_TRIAL_STEPS):
        now = {inner: steps[step] for inner, steps in data.items()}
        heads = loop.body.copy({**shared, **now, **dict(zip(loop.states, states))}).heads
        outputs.append(heads[: loop.outputs])
        states = heads[loop.outputs :]
    stacks = [apply("stack", *each, num_args=_TRIAL_STEPS, axis=0) for each in zip(*outputs)]
    return Graph(stacks + states), outer
