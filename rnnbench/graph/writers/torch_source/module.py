"""Puts the generated file together."""

from __future__ import annotations

import re
import textwrap
from typing import Mapping

from ...ir.axes import axis_names, size_limits
from ...ir.errors import CannotWrite
from ...ir.nodes import Axis, Graph, Node, Program, Value
from ...ir.operators import running_statistics
from ...ir.sizes import Sizes
from ...rewrite.single_steps import with_step_operators
from ...runtime.torch_module import Generated
from .. import Interface, literal
from . import docstring
from .cells import make_cells
from .helpers import helpers_for
from .layers import Layers
from .loops import roll_up
from .merging import merge_modules
from .names import identifier
from .ops.recurrent import take_weights_apart
from .recurrent import Cells, make_modules
from .sized import MODULE_WEIGHTS, RECURRENT, sized_copy
from .statements import INDENT, wrapped
from .translator import Translator, listed
from .transposes import sink_transposes

WEIGHTS_FILE = "model.safetensors"
_LOAD = f'''\
def load(path=None):
    """The model with its weights, in eval mode."""
    model = Model()
    weights = load_file(path or Path(__file__).with_name("{WEIGHTS_FILE}"))
    model.load_state_dict(weights)
    return model.eval()'''
_WITHOUT_GROUPS = 'RuntimeError("give your optimizer model.parameter_groups(lr)")'
_GROUPS = '''\
    def parameter_groups(self, lr, weight_decay=0):
        """For an optimizer: each weight with the original's lr_mult and wd_mult."""
        multipliers = {
MULTIPLIERS
        }
        self.gave_groups, groups = True, []
        for name, weight in self.named_parameters():
            rate, decay = multipliers.get(name, (1, 1))
            options = {"lr": lr * rate, "weight_decay": weight_decay * decay}
            groups.append({"params": [weight], **options})
        return groups'''


def generate(program: Program, interface: Interface, is_handed_over: bool = False) -> Generated:
    """Writes a graph as a PyTorch module.

    A module that is handed over to the user refuses the sizes that the original refuses. It also
    refuses to be trained if `interface.untrainable` gives a reason.
    """
    graph, cells = _with_modules(program, interface.sizes)
    take_weights_apart(graph)
    make_cells(graph)
    roll_up(graph)
    variables = program.graph.variables()
    floats = [x.dtype for x in variables.values() if x.dtype.startswith("float")]
    dtype = max(floats, key=floats.count, default="float32")
    in_modules = {name for cell in cells for each in cell.values() for name in each.sources}
    b = Translator(Layers(program.weights, variables, in_modules), cells, dtype)
    arguments: dict[str, str] = {}
    for name in interface.inputs:
        arguments[name] = identifier(name, arguments.values(), "input")
    tokens = {name: b.function.variable(argument) for name, argument in arguments.items()}
    b.inputs.update(tokens.values())
    given = {node: tokens[name] for name, node in graph.variables().items() if name in tokens}
    has_logits = _return(b, graph, given, bool(interface.losses))
    if b.problems:
        raise CannotWrite("PyTorch", [(node.op, node.name, why) for node, why in b.problems])

    forward = b.function
    functions = [forward, *(function for *_, function in b.methods)]
    b.layers.settle("".join(x.text for each in functions for x in each.statements), dtype)
    for statement in (x for each in functions for x in each.statements):
        statement.text = b.layers.resolved(statement.text)
    init = b.layers.init_lines({x.name for x in running_statistics(program.graph)})
    options = ["*", "logits=False"] if has_logits else []
    header = f"def forward({listed(['self', *tokens.values(), *options])}):"
    body = forward.lines(header, list(tokens.values()))
    start = next(n for n, line in enumerate(body) if line.endswith("):")) + 1
    steps = [x.lines(f"def {k}({listed(['self', *each])}):", each) for k, each, x in b.methods]
    axes = axis_names(program.graph, interface.sizes)
    about = docstring.describe(program.graph, interface, arguments, axes, has_logits)

    opening, groups = [], []
    if is_handed_over:
        opening, refusals = _size_table(interface.sizes, arguments), []
        if interface.untrainable:
            refusals.append(("self.training", f"RuntimeError({literal(interface.untrainable)})"))
        elif multipliers := b.layers.multipliers():
            init.append("self.gave_groups = False")
            refusals.append(("self.training and not self.gave_groups", _WITHOUT_GROUPS))
            listing = "".join(f'{3 * INDENT}"{k}": {pair},\n' for k, pair in multipliers.items())
            groups = [_GROUPS.replace("MULTIPLIERS\n", listing).splitlines()]
        for test, error in refusals:
            opening += [f"{2 * INDENT}if {test}:", *wrapped(f"{3 * INDENT}raise {error}")]
    source = _file(about, init, [[*body[:start], *opening, *body[start:]], *steps, *groups])
    return Generated(source, b.layers.parameters(), b.layers.dropping_as_cells())


def _with_modules(program: Program, sizes: Sizes) -> tuple[Graph, Cells]:
    """Returns a copy of the graph with recurrent modules, and their weights.

    A cell that is used in several places may fit no one merged module. Then none is merged.
    """
    stepped = with_step_operators(program.graph, sizes)
    for is_merged in (True, False):
        graph = sized_copy(stepped, sizes, axis_names(program.graph, sizes))
        sink_transposes(graph, through_rnn=is_merged)
        cells = make_modules(graph, program.weights)
        if is_merged:
            merge_modules(graph)
        modules = {
            (*node.integers(MODULE_WEIGHTS), node.flag("batch_first"), node.number("p"))
            for node in graph.nodes()
            if node.op == RECURRENT
        }
        if sum(len(each) - 2 for each in modules) == len(cells):
            break
    return graph, cells


def _return(b: Translator, graph: Graph, given: Mapping[Node, str], had_loss: bool) -> bool:
    """Translates the graph, writes its `return`, and says whether `forward` needs `logits`.

    With `logits=True`, the module returns the scores that a loss takes.
    """
    scores = [_scores(head) if had_loss else head for head in graph.heads]
    names = b.translate(Graph([*graph.heads, *scores]), given)
    results, logits = listed(names[: len(scores)]), listed(names[len(scores) :])
    if logits != results:
        b.function.block(["if logits:", f"{INDENT}return {logits}"])
    b.function.block([f"return {results}"])
    return logits != results


def _scores(head: Value) -> Value:
    """Returns the value before an output's final softmax or sigmoid, or else the output itself."""
    if head.op == "reshape_like" and head.inputs[0].op == "softmax":
        return head.inputs[1]
    is_last = head.op in ("softmax", "SoftmaxActivation", "sigmoid") and not head.inputs[1:]
    return head.inputs[0] if is_last and head.node.number("temperature", 1) == 1 else head


def _size_table(sizes: Sizes, arguments: Mapping[str, str]) -> list[str]:
    """Returns the lines that check the inputs' ranks and sizes.

    PyTorch's layers take other ranks and sizes too, and broadcast them into something else.
    """
    allowed: dict[Axis, object] = dict.fromkeys(sizes.free_axes())
    allowed.update({axis: (low, high) for (axis, *_), low, high in size_limits(sizes)})
    for axis, (name, its) in sizes.unequal():
        allowed[axis] = f"{arguments[name]}.size({its})"
    rows = []
    for name, argument in arguments.items():
        shape = (allowed.get((name, n), size) for n, size in enumerate(sizes.example[name]))
        rows.append(f'("{argument}", {argument}, [{listed(shape)}])')
    return wrapped(f"{2 * INDENT}check_sizes({listed(rows)})")


def _file(about: str, init: list[str], methods: list[list[str]]) -> str:
    """Returns the source of the class `Model`, with its imports and the helpers that it calls."""
    made = [x for line in ("super().__init__()", *init) for x in wrapped(2 * INDENT + line)]
    parts = [
        textwrap.indent(about, INDENT),
        *map("\n".join, [[f"{INDENT}def __init__(self):", *made], *methods]),
    ]
    model = "class Model(nn.Module):\n" + "\n\n".join(parts)
    code = "\n\n\n".join([model, *helpers_for(model)])
    imports = ["import torch"] if re.search(r"(?<![\w.])torch\.\w", code) else []
    imports += ["import torch.nn.functional as F"] if re.search(r"(?<![\w.])F\.", code) else []
    return "\n".join([*imports, "from torch import nn", "", "", code])


def as_file(source: str) -> str:
    """Returns the source with a title and a function `load`, which reads the weights beside it."""
    own, other = "from torch import nn", "from safetensors.torch import load_file"
    source = source.replace(own, f"{other}\n{own}", 1)
    title = '"""Converted from MXNet by rnnbench. `load()` gives the model with its weights."""'
    return f"{title}\n\nfrom pathlib import Path\n\n{source}\n\n\n{_LOAD}\n"
