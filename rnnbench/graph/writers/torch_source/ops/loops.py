"""A loop becomes a method for one step, and a `for` statement that calls it."""

from __future__ import annotations

import sys

from rnnbench.base.errors import Unsupported

from ....ir.nodes import VARIABLE, Node
from ..names import numbered, value_roles
from ..sized import CELL, LOOP, Body, merge_equal
from ..statements import INDENT, Function
from ..translator import Translator, listed, translates
from .recurrent import take_weights_apart

_STRICT = ", strict=True" if sys.version_info >= (3, 10) else ""


@translates("_foreach")
def _foreach(b: Translator, node: Node, *_: str) -> None:
    raise Unsupported("the shape of its input is not known")  # otherwise it is a LOOP by now


@translates(LOOP)
def _loop(b: Translator, node: Node, *_: str) -> list[str]:
    body: Body = node.subgraphs[0]
    sequences, initial, shared = body.outer(node)
    # A method reads the weights itself.
    weights = {
        k.out(): x for k, x in zip(body.shared, shared) if x.op == VARIABLE and x.node.is_weight
    }
    body.graph.replace(weights)
    if not body.steps:
        merge_equal(body.graph)
        take_weights_apart(body.graph)
    passed = {k: x for k, x in zip(body.shared, shared) if k.out() not in weights}
    heads, known = body.graph.heads, value_roles(body.graph)
    for cell in (x for x in body.graph.nodes() if x.op == CELL):
        taken = dict(zip((x.node for x in cell.inputs[1:]), "hc"[: len(cell.shapes)]))
        known.update({x: taken[k] for k, x in zip(body.states, heads) if k in taken})
    roles = [known.get(x, "state" if n < len(initial) else "y") for n, x in enumerate(heads)]
    roles = [
        x if x in ("h", "c", "samples") or n >= len(initial) else "state"
        for n, x in enumerate(roles)
    ]
    given = {
        **dict.fromkeys(body.sequences, "x"),
        **dict(zip(body.states, roles)),
        **{inner: b.role_of_variable(outer) for inner, outer in passed.items()},
    }
    method = _method(b, body, given, roles)

    variable = b.function.variable
    each_step, results = [variable("x") for _ in sequences], list(map(variable, roles))
    lists = {
        n: variable(_plural(role))
        for n, role in enumerate(roles)
        if node.out(len(heads) + n) in b.read
    }
    texts = [b.sequence(x) if body.steps else f"{b.name(x[0])}.unbind()" for x in sequences]
    texts = [b.let(text, "pieces") if text.startswith("[") else text for text in texts]
    over = (
        f"zip({listed(texts)}{_STRICT})"
        if len(texts) > 1
        else listed(texts) or f"range({body.steps})"
    )
    arguments = [*each_step, *results[: len(initial)], *map(b.name, passed.values())]
    lines = [f"{state} = {b.name(value)}" for state, value in zip(results, initial)]
    lines += [f"{each} = []" for each in lists.values()]
    lines.append(f"for {listed(each_step) or '_'} in {over}:")
    lines.append(f"{INDENT}{listed(results)} = self.{method}({listed(arguments)})")
    lines += [f"{INDENT}{each}.append({results[n]})" for n, each in lists.items()]
    b.function.block(lines, [*results, *lists.values(), *each_step])
    return [*results, *(lists.get(n, "") for n in range(len(heads)))]


def _plural(role: str) -> str:
    """Returns a name for the list of a value's results at all steps."""
    return "outputs" if role in ("h", "y") else f"all_{role}"


def _method(b: Translator, body: Body, parameters: dict[Node, str], roles: list[str]) -> str:
    """Writes a loop's body as a method, and returns the method's name."""
    outer, b.function, known = b.function, Function(b.roles), len(b.problems)
    tokens = {node: b.function.variable(role) for node, role in parameters.items()}
    b.suggest(dict(zip(body.graph.heads[: len(body.states)], roles)))
    b.function.block([f"return {listed(b.translate(body.graph, tokens))}"])
    name = next(x for x in numbered("step") if x not in b.layers.methods)
    b.layers.methods.append(name)
    b.methods.append((name, list(tokens.values()), b.function))
    b.function = outer
    if not body.steps:
        b.blame_the_loop(known)
    return name
