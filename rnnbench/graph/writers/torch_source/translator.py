"""Walks a graph, and calls each operator's translation to Python."""

from __future__ import annotations

import math
import re
from typing import Iterable, Mapping, Sequence

from ...ir.nodes import Graph, Node, Value
from ...ir.operator_table import Translations
from ...ir.operators import REARRANGING, axis_of
from ..walk import GraphWalk
from .layers import LIKE, Layers
from .names import value_roles
from .recurrent import Cells
from .sized import ITEMS
from .statements import TOKEN, Function

TRANSLATIONS = Translations()
"""From the translator, the node and its inputs' variables, to an expression for each output."""
translates = TRANSLATIONS.register
_MOST_UNPACKED = 4
_NOT_INHERITED = ("batch", "steps", "zeros", "ones", "mask")
_VARIABLE = re.compile(rf"{TOKEN.pattern}(\[\d+\])?|¶\w+¶")


def number(value: float, dtype: str = "float32") -> str:
    """Writes a constant in the type of the array that it meets, as MXNet takes it."""
    if not math.isfinite(value):
        return {math.inf: "torch.inf", -math.inf: "-torch.inf"}.get(value, "torch.nan")
    is_whole = not dtype.startswith("float") or (value == int(value) and abs(value) < 1e6)
    return str(int(value)) if is_whole else repr(float(value)).replace("e+", "e")


def listed(values: Iterable[object]) -> str:
    return ", ".join(map(str, values))


def axes_text(axes: Sequence[int]) -> str:
    return f"({listed(axes)})" if len(axes) > 1 else str(axes[0])


def index(x: str, by_axis: Mapping[int, str]) -> str:
    """Writes an expression such as `x[:, 1:]`."""
    return f"{x}[{listed(by_axis.get(n, ':') for n in range(max(by_axis) + 1))}]" if by_axis else x


def is_list(node: Node) -> bool:
    """Says whether the node's outputs are items of one Python list, and not separate variables."""
    most = 2 if node.flag("squeeze_axis") else _MOST_UNPACKED  # squeezed ones are steps, not gates
    return node.op == ITEMS or node.integer("num_outputs") > most


class Translator(GraphWalk):
    def __init__(self, layers: Layers, cells: Cells, dtype: str) -> None:
        super().__init__(TRANSLATIONS)
        self.layers, self.cells, self.dtype = layers, cells, dtype
        self.roles: dict[str, str] = {}
        self.function = Function(self.roles)
        self.methods: list[tuple[str, list[str], Function]] = []
        """Each loop's step, with its name and its parameters."""
        self.inputs: set[str] = set()
        self._suggested: dict[Value, str] = {}

    def translate(self, graph: Graph, variables: Mapping[Node, str]) -> list[str]:
        self._suggested = {**value_roles(graph), **self._suggested}
        return super().translate(graph, variables)

    def _name_of_variable(self, node: Node) -> str:
        return self.layers.reference(node.name)

    def _names_for(self, node: Node, outputs: list[str]) -> dict[Value, str]:
        """Writes a statement for each output that is used, and returns their variables."""
        texts = {node.out(slot): text for slot, text in enumerate(outputs)}
        return {x: self.let(text, self.role(x)) for x, text in texts.items() if x in self.read}

    def role(self, value: Value) -> str:
        """Returns a name for what the value holds."""
        if value in self._suggested:
            return self._suggested[value]
        tokens = (x for each in value.inputs for x in TOKEN.findall(self.name(each)))
        known = (self.roles[x] for x in tokens if x not in self.inputs)
        role = next((x for x in known if x not in _NOT_INHERITED), "x")
        if value.op == "SliceChannel":
            return "gate" if role == "gates" else role
        is_changed = value.op not in (*REARRANGING, "where", "Dropout")
        return "hidden" if is_changed and re.fullmatch(r"[hc]|.*gates?|candidate", role) else role

    def role_of_variable(self, value: Value) -> str:
        """Returns the role of the variable that already holds the value, or "x"."""
        return self.roles.get(self.name(value), "x")

    def suggest(self, roles: Mapping[Value, str]) -> None:
        """Records the roles after which these values' variables will be named."""
        self._suggested.update(roles)

    def let(self, text: str, role: str) -> str:
        """Returns a variable that holds the expression, and assigns a new one unless it is one."""
        return text if _VARIABLE.fullmatch(text) else self.function.assign(text, role)[0]

    def type_of(self, dtype: str) -> str:
        """Writes a dtype.

        The model's main dtype is read from its weights, so that `.double()` works.
        """
        return f"{LIKE}.dtype" if dtype == self.dtype else f"torch.{dtype}"

    def cast(self, x: str, dtype: str) -> str:
        short = {"int32": "int", "int64": "long"}
        return f"{x}.{short[dtype]}()" if dtype in short else f"{x}.to({self.type_of(dtype)})"

    def new(self, kind: str, arguments: str, dtype: str) -> str:
        """Writes an expression for a new tensor, such as zeros, on the module's device."""
        option = "" if dtype == self.dtype else f", dtype=torch.{dtype}"
        return f"{LIKE}.new_{kind}({arguments}{option})"

    def sequence(self, values: Sequence[Value]) -> str:
        """Writes a list of the values. Neighbouring items of another list become a slice."""
        runs: list[list[Value]] = []
        for value in values:
            run = runs[-1] if runs else []
            step = value.slot - run[-1].slot if run and run[-1].node is value.node else 0
            is_steady = not run[1:] or run[1].slot - run[0].slot == step
            if abs(step) == 1 and is_steady and is_list(value.node):
                run.append(value)
            else:
                runs.append([value])
        texts = [self._run(run) if len(run) > 1 else self.name(run[0]) for run in runs]
        if len(runs) == 1 and len(values) > 1:
            return texts[0]
        return f"[{listed('*' * bool(run[1:]) + text for run, text in zip(runs, texts))}]"

    def _run(self, run: list[Value]) -> str:
        """Writes neighbouring items of one list as a slice of it, reversed if they run backward."""
        node, name = run[0].node, self.name(run[0]).rpartition("[")[0]
        low, high = sorted((run[0].slot, run[-1].slot))
        is_open = high + 1 == (node.integer("count") or node.integer("num_outputs"))
        end = "" if is_open and not node.flag("has_more") else high + 1
        text = f"{name}[{low or ''}:{end}]" if low or end else name
        return text if low == run[0].slot else f"{text}[::-1]"

    def size(self, x: str, node: Node) -> str:
        """Writes the size of the node's first input, on the node's axis."""
        return f"{x}.shape[{axis_of(node)}]"
