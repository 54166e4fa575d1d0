"""Python names for a graph's inputs, layers and values. A user's text is never used as it is."""

from __future__ import annotations

import itertools
import keyword
import re
import unicodedata
from typing import Container, Iterable, Iterator, Mapping

from ...ir.nodes import Graph, Node, Value
from ...ir.operators import ADD, REARRANGING, activation, is_sampler
from ...rewrite.steps import gate_names
from .helpers import HELPERS
from .recurrent import states_of
from .sized import CELL, RECURRENT, SIZE

_LONGEST = 24
IN_USE = frozenset(
    (
        *("self", "torch", "nn", "F", "Path", "load", "load_file", "Model", "logits", *HELPERS),
        *("range", "reversed", "zip", "sum", "slice", "ValueError", "l", "O", "I", "__debug__"),
    )
)
"""What the generated functions refer to, and what linters take for a digit."""
MODULE_ATTRIBUTES = frozenset(
    (
        *("forward", "train", "eval", "training", "to", "type", "float", "double", "half", "cpu"),
        *("cuda", "xpu", "ipu", "mtia", "apply", "compile", "parameters", "buffers", "modules"),
        *("children", "bfloat16", "to_empty", "state_dict", "zero_grad", "extra_repr"),
    )
)
_MODULE_METHODS = re.compile(r"(get|set|add|load|register|named|share|requires|dump|call)_|T_")
_BY_OPERATOR = {
    **dict.fromkeys(("Convolution", "Convolution_v1", "Deconvolution", "Pooling"), "features"),
    **dict.fromkeys(("argmax", "argmin", "argmax_channel", "argsort"), "indices"),
    **dict.fromkeys(("softmax", "softmin", "SoftmaxActivation"), "probabilities"),
    **dict.fromkeys(("dot", "batch_dot", "_linalg_gemm2"), "product"),
    "Embedding": "embedded",
    "FullyConnected": "hidden",
    "log_softmax": "log_probabilities",
    "_zeros": "zeros",
    "zeros_like": "zeros",
    "_ones": "ones",
    "ones_like": "ones",
    "sum": "total",
    "mean": "mean",
    "max": "largest",
    "min": "smallest",
    "norm": "norm",
    "one_hot": "one_hot",
    "_arange": "positions",
    "_contrib_arange_like": "positions",
    "SequenceLast": "last",
}
_COMPARISON = re.compile(r"equal|greater|lesser|logical")


def numbered(name: str) -> Iterator[str]:
    """Yields `name`, `name_2`, `name_3` and so on."""
    return itertools.chain([name], (f"{name}_{n}" for n in itertools.count(2)))


def identifier(text: str, taken: Container[str], start: str) -> str:
    """Makes a new Python name of a text. `start` goes before one that could not stand alone."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = re.sub(r"\W+", "_", plain).strip("_")[-2 * _LONGEST :].lstrip("_")
    name = name if re.match(r"[A-Za-z]", name) else f"{start}_{name}".rstrip("_")
    name = f"{name}_" if keyword.iskeyword(name) or name in IN_USE else name
    return next(each for each in numbered(name) if each not in taken)


def _common_start(lists: list[list[str]]) -> list[str]:
    return [x[0] for x in itertools.takewhile(lambda x: len(set(x)) == 1, zip(*lists))]


def attribute_names(given: Iterable[str]) -> list[str]:
    """Returns a short, unique attribute name for each of the layers' names.

    It drops the words that all names begin with, and the first words of a long name.
    """
    words = [re.split(r"[\W_]+", each.strip("_")) for each in given]
    shared = len(_common_start([each[:-1] for each in words])) if len(words) > 1 else 0
    found: list[str] = []
    taken = set(MODULE_ATTRIBUTES)
    for each in words:
        endings = ["_".join(each[n:]) for n in range(shared, len(each))]
        short = [x for x in endings if len(x) <= _LONGEST] or endings[-1:]
        name = identifier(short[0], (), "layer")
        name = f"layer_{name}" if _MODULE_METHODS.match(name) else name
        found.append(identifier(name, taken, "layer"))
        taken.add(found[-1])
    return found


def layer_name(weights: Iterable[str], otherwise: str) -> str:
    """Returns the start that the names of a layer's weights share, or else `otherwise`."""
    stems = [re.sub(r"[_.]?(weight|bias|gamma|beta|parameters)$", "", name) for name in weights]
    common = _common_start([re.split(r"(?<=[_.])", f"{x}_") for x in stems])
    return "".join(common).strip("_.") or otherwise


def value_roles(graph: Graph) -> dict[Value, str]:
    """Returns a variable name for each value whose meaning the graph shows.

    The translator names any other value after one of its inputs.
    """
    roles: dict[Value, str] = {}
    readers, heads = graph.readers(), set(graph.heads)
    for node in graph.nodes():
        if node.op in (RECURRENT, "RNN"):
            roles.update(zip(map(node.out, range(3)), ("outputs", "h", "c")))
            if node.op == RECURRENT and not node.flag("from_zeros"):
                roles.update(zip(states_of(node), ("h", "c")))
        elif node.op == CELL:
            roles.update(zip(map(node.out, range(2)), "hc"))
        elif node.op == SIZE:
            roles[node.out()] = identifier(node.attrs["title"], (), "size")
        elif is_sampler(node) or _COMPARISON.search(node.op):
            roles[node.out()] = "samples" if is_sampler(node) else "mask"
        elif node.op == "FullyConnected":
            roles[node.out()] = _dense_role(node.out(), readers, heads)
        elif node.op in _BY_OPERATOR:
            roles[node.out()] = _BY_OPERATOR[node.op]
        if len(node.inputs) == 2 and node.out().has_shape:
            roles.update(gate_names(node.out()))
    return roles


def _dense_role(value: Value, readers: Mapping[Value, list[Node]], heads: Container[Value]) -> str:
    """Names a dense layer's output "gates", "scores" or "hidden", by what reads it."""
    while value not in heads and len(readers.get(value, ())) == 1:
        reader = readers[value][0]
        if reader.op == "SliceChannel":
            return "gates"
        if "softmax" in reader.op.lower() or (reader.out() in heads and activation(reader.out())):
            return "scores" if activation(reader.out()) in ("", "sigmoid") else "hidden"
        if reader.op not in (*ADD, *REARRANGING, "LayerNorm"):
            break
        value = reader.out()
    return "scores" if value in heads else "hidden"
