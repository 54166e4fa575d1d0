"""Builds an ONNX graph node by node. It needs no MXNet, and so also serves the timed RNN layers."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
from functools import partial
from typing import Any, Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from rnnbench.base.arrays import Array
from rnnbench.base.errors import Unsupported

from ..ir.layout import Layout

OPSET = 15
"""The operator set, which is the newest that ONNX Runtime 1.10 takes."""
_IR_VERSION = 8
LARGEST_INSIDE = 2**31 - 2**26
"""The most bytes of weights inside the model's file. Protobuf holds 2 GB, with the nodes."""
_FAR = 2**62
_GATE_ORDER = {"LSTM": [0, 3, 1, 2], "GRU": [1, 0, 2], "RNN": [0]}
"""The place of each of ONNX's gates among MXNet's."""

Types = Mapping[str, "tuple[Any, Sequence[Any] | None]"]
"""A type and a shape by name. A size may be a name, or None where it is not known."""


def check_size(weight_bytes: int) -> None:
    """Raises Unsupported if the weights do not fit inside one ONNX file."""
    if weight_bytes > LARGEST_INSIDE:
        raise Unsupported("the weights are past an ONNX model's limit of 2 GB")


def type_code(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def stacked_weights(layer: Layout, depth: int, weight: Callable[[str], Array]) -> list[Array]:
    """Returns the input's weights, the state's and the biases, by direction and in ONNX's order."""
    order = _GATE_ORDER[layer.family]

    def stacked(role: str) -> Array:
        gates = (np.split(weight(f"{x}{depth}_{role}"), len(order)) for x in layer.directions)
        return np.stack([np.concatenate([each[n] for n in order]) for each in gates])

    biases = np.concatenate([stacked("i2h_bias"), stacked("h2h_bias")], axis=1)
    return [stacked("i2h_weight"), stacked("h2h_weight"), biases]


def fingerprint(array: Array) -> Any:
    return hashlib.sha256(array.tobytes()).digest(), array.shape, array.dtype


class Builder:
    """An ONNX graph in the making.

    `builder.Add(x, y)` adds a node and returns its output's name.
    """

    def __init__(self, prefix: str) -> None:
        self.nodes: list[Any] = []
        self.constants: dict[str, Array] = {}
        self._names = (f"{prefix}_{number}" for number in itertools.count())
        self._domains = {""}
        self._stored: dict[Any, str] = {}

    def __getattr__(self, op: str) -> Callable[..., str]:
        if not op[0].isupper():
            raise AttributeError(op)
        return partial(self.one, op)

    def new_names(self, count: int) -> list[str]:
        return list(itertools.islice(self._names, count))

    def constant(self, array: Array) -> str:
        """Adds a constant and returns its name.

        Equal arrays are stored once, such as the weights that a decoder uses at every step.
        """
        key = fingerprint(array)
        if key not in self._stored:
            self._stored[key] = next(self._names)
            self.constants[self._stored[key]] = array
        return self._stored[key]

    def scalar(self, value: Any, dtype: str) -> str:
        """Adds a constant number, or a short list, and returns its name."""
        with np.errstate(all="ignore"):
            return self.constant(np.array(value).astype(dtype))

    def integers(self, *values: int) -> str:
        return self.scalar(values, "int64")

    def cast(self, name: str, dtype: str) -> str:
        return self.Cast(name, to=type_code(dtype))

    def whole(self, name: str) -> str:
        """Casts the value to int64, as MXNet reads an index that is held as a float."""
        return self.cast(name, "int64")

    def at_least(self, name: str, least: float, dtype: str) -> str:
        """Raises the value to `least` where it is lower or NaN."""
        bound = self.scalar(least, dtype)
        return self.Where(self.Greater(name, bound), name, bound)

    def size(self, name: str, axis: int) -> str:
        """Returns the value's size along `axis`, as a tensor of one integer."""
        return self.Shape(name, start=axis, **({} if axis == -1 else {"end": axis + 1}))

    def joined(self, sizes: Iterable[int | str]) -> str:
        """Builds a shape from numbers, and from the names of sizes known only as it runs."""
        listed: list[Any] = list(sizes)
        if not any(isinstance(each, str) for each in listed):
            return self.integers(*listed)
        return self.Concat(*(x if isinstance(x, str) else self.integers(x) for x in listed), axis=0)

    def reshaped(self, name: str, *sizes: int | str) -> str:
        return self.Reshape(name, self.joined(sizes))

    def filled(self, shape: str, value: float, dtype: str) -> str:
        """Returns a tensor of this shape that holds `value` everywhere."""
        return self.ConstantOfShape(shape, value=numpy_helper.from_array(np.full(1, value, dtype)))

    def reduced(self, op: str, name: str, axes: Sequence[int], keepdims: bool = True) -> str:
        if op == "ReduceSum":  # the only one whose axes are an input
            return self.one(op, name, self.integers(*axes), keepdims=int(keepdims))
        return self.one(op, name, axes=list(axes), keepdims=int(keepdims))

    def guarded(self, name: str, rank: int, size: str, allowed: str, title: str = "") -> str:
        """Returns the value behind a check that `size` equals `allowed`, whose error names `title`.

        ONNX has no assertion, but every runtime refuses a Reshape to another number of elements.
        The Reshape must be of real data: OpenVINO does not check one of a constant or of a size.
        """
        excess = self.Mul(self.Abs(self.Sub(allowed, size)), self.integers(1, *[0] * (rank - 1)))
        [result], shape = self.new_names(1), self.Add(self.Shape(name), excess)
        self.nodes.append(helper.make_node("Reshape", [name, shape], [result], title or None))
        return result

    def unless(self, name: str, rank: int, is_wrong: str, title: str) -> str:
        """Returns the same value behind a check, which fails if any of `is_wrong` is true."""
        count = self.reshaped(self.ReduceSum(self.whole(is_wrong), keepdims=0), 1)
        return self.guarded(name, rank, count, self.integers(0), f"{title}_{next(self._names)}")

    def counting(self, size: str) -> str:
        """Returns a tensor of the integers from 0 to `size` - 1."""
        return self.Range(self.scalar(0, "int64"), self.Squeeze(size), self.scalar(1, "int64"))

    def sliced(
        self, name: str, axis: int, begin: int | None, end: int | None, step: int = 1
    ) -> str:
        first, last = (0, _FAR) if step > 0 else (-1, -_FAR)
        bounds = first if begin is None else begin, last if end is None else end, axis, step
        return self.Slice(name, *map(self.integers, bounds))

    @contextlib.contextmanager
    def subgraph(self) -> Iterator[list[Any]]:
        """Collects the nodes of a loop's body apart. They may read any outer value."""
        outer, self.nodes = self.nodes, []
        try:
            yield self.nodes
        finally:
            self.nodes = outer

    def several(self, op: str, inputs: list[str], count: int, **attributes: Any) -> list[str]:
        """Adds a node with `count` outputs, and returns their names."""
        outputs = self.new_names(count)
        self._domains.add(attributes.get("domain", ""))
        self.nodes.append(helper.make_node(op, inputs, outputs, **attributes))
        return outputs

    def one(self, op: str, *inputs: str, **attributes: Any) -> str:
        """Adds a node with one output, and returns that output's name."""
        return self.several(op, list(inputs), 1, **attributes)[0]

    def recurrent(
        self, layer: Layout, depth: int, weight: Callable[[str], Array], *inputs: str
    ) -> list[str]:
        """Writes one layer in all its directions, and returns its output and final states.

        `inputs` are the sequence, the lengths and the initial states; any but the first may be "".
        """
        weights = map(self.constant, stacked_weights(layer, depth, weight))
        options: dict[str, Any] = {"linear_before_reset": 1} if layer.cell == "gru" else {}
        if layer.activation:
            options["activations"] = [layer.activation.title()] * len(layer.directions)
        output, *finals = self.several(
            layer.family,
            [inputs[0], *weights, *inputs[1:]],
            1 + len(layer.state_names),
            hidden_size=layer.hidden,
            direction="bidirectional" if layer.bidirectional else "forward",
            **options,
        )
        if not layer.bidirectional:
            return [self.Squeeze(output, self.integers(1)), *finals]
        return [self.reshaped(self.Transpose(output, perm=[0, 2, 1, 3]), 0, 0, -1), *finals]

    def graph(self, nodes: list[Any], inputs: Types, outputs: Types) -> Any:
        """Returns an ONNX graph of these nodes, without the constants."""
        described = (
            [
                helper.make_tensor_value_info(k, type_code(x), sizes)
                for k, (x, sizes) in side.items()
            ]
            for side in (inputs, outputs)
        )
        return helper.make_graph(nodes, next(self._names), *described)

    def model(self, inputs: Types, outputs: Types, data_file: str = "") -> tuple[Any, bytearray]:
        """Returns the ONNX model, and the content of `data_file` for weights that do not fit."""
        graph, used, data = (
            self.graph(self.nodes, inputs, outputs),
            _read_by(self.nodes),
            bytearray(),
        )
        arrays = {name: array for name, array in self.constants.items() if name in used}
        is_outside = data_file and sum(x.nbytes for x in arrays.values()) > LARGEST_INSIDE
        for name, array in arrays.items():
            if not is_outside or array.dtype.name == "int64" or array.ndim < 2:
                graph.initializer.append(numpy_helper.from_array(array, name))
                continue
            tensor = graph.initializer.add(
                name=name, data_type=type_code(array.dtype), dims=array.shape
            )
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in {
                "location": data_file,
                "offset": len(data),
                "length": array.nbytes,
            }.items():
                tensor.external_data.add(key=key, value=str(value))
            data += array.tobytes()
        opsets = [helper.make_opsetid(x, 1 if x else OPSET) for x in sorted(self._domains)]
        return helper.make_model(
            graph, ir_version=_IR_VERSION, opset_imports=opsets, producer_name="rnnbench"
        ), data


def _read_by(nodes: Iterable[Any]) -> set[str]:
    """Returns the names that these nodes read, also within their loops' bodies."""
    found: set[str] = set()
    for node in nodes:
        found.update(node.input, *(_read_by(each.g.node) for each in node.attribute))
    return found
