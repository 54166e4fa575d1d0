"""Steps of an LSTM or a GRU that could not be fused, as in a decoder, become one operator each.

MXNet gains nothing from that, since it prepares the weights on every call. Other runtimes do.
"""

from __future__ import annotations

from typing import Any

from ..ir.nodes import Graph, Value, apply
from ..ir.operators import constant_nodes
from ..ir.sizes import Sizes, set_shapes
from .chains import Chain, inner_read
from .operator_form import as_rows, flat_parameters, join
from .patterns import rewrite
from .steps import Step, find_steps

ONE_STEP = "__one_step__"
"""The attribute that marks such an operator."""


@rewrite("fuse single steps")
def with_step_operators(given: Graph, sizes: Sizes) -> Graph:
    """Returns a copy of the graph with one RNN operator for each LSTM or GRU step that fits one.

    The steps of one cell share their flat parameter.
    """
    graph = set_shapes(given.copy(), sizes.distinct)
    readers, heads, constants = graph.readers(), set(graph.heads), constant_nodes(graph)
    replacements: dict[Value, Value] = {}
    parameters: dict[Any, Value] = {}
    for step in find_steps(graph):
        is_plain = len(step.gates) > 1 and all(x.node in constants for x in step.weights)
        chain = Chain([step], _state_operand(step))
        fits = all(x.shape[0] == step.output.shape[0] for x in step.operands)
        if (
            is_plain
            and fits
            and chain.recurrent is not None
            and not inner_read(chain, readers, heads)
        ):
            flat = parameters.setdefault((step.signature, chain.recurrent), flat_parameters(chain))
            replacements.update(_one_step(chain, flat))
    graph.replace(replacements)
    return set_shapes(graph, sizes.example)


def _state_operand(step: Step) -> int | None:
    """Returns the index of the state among the step's operands, or None if none can be it.

    An LSTM does not show which it is. Any of the right size gives the same result.
    """
    if step.previous:
        return step.operands.index(step.previous) if step.previous in step.operands else None
    fitting = [n for n, x in enumerate(step.operands) if x.shape == step.output.shape]
    named = [n for n in fitting if "h2h" in step.blocks(step.operands[n])[0].weight.node.name]
    return next(iter(named or fitting[::-1]), None)


def _one_step(chain: Chain, flat: Value) -> dict[Value, Value]:
    """Returns the outputs of a one-step RNN operator, by the states that they replace."""
    [step] = chain.steps
    given = [join(list(map(as_rows, chain.inputs(step))), 1), *chain.initial_states]
    x, *states = (apply("expand_dims", each, axis=0) for each in given)
    sizes: dict[str, Any] = {"state_size": step.output.shape[1], "num_layers": 1}
    operator = apply("RNN", x, flat, *states, mode=step.mode, state_outputs=True, **sizes).node
    operator.name, operator.attrs[ONE_STEP] = step.output.node.name, "True"
    results = [step.output, *(step.cell_states or ())[1:]]
    return {x: apply("squeeze", operator.out(n), axis=0) for n, x in enumerate(results, 1)}
