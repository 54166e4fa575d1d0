"""Runs a graph as a user's `SymbolBlock` does."""

from __future__ import annotations

from typing import Any, Mapping, Protocol, Sequence

import numpy as np

from rnnbench.base import seeded
from rnnbench.base.arrays import Array
from rnnbench.base.mxnet_api import gluon_array, mx

from ..ir.nodes import Graph, Node, Program, Value, apply, upstream
from ..ir.operators import allows_static_shape, lengths_of, multipliers
from ..ir.shapes import symbol_of

_NORMS = ("BatchNorm", "InstanceNorm")
_BIASED = ("Convolution", "Deconvolution", "FullyConnected")
_WITHOUT_GRADIENT = ("argmax_channel", "batch_take")


def load_into(block: Any, weights: Mapping[str, Array], ctx: Any, training: bool) -> None:
    """Loads the weights into a block on `ctx`, and turns off their gradients unless it trains."""
    parameters = block.collect_params()
    arrays = {name: gluon_array(weights[name], mx.cpu()) for name in parameters}
    if not training:
        parameters.setattr("grad_req", "null")
    parameters.load_dict(arrays, ctx, cast_dtype=True, dtype_source="saved")


class Trainer(Protocol):
    """A forward and a backward pass, with the results under the original's names."""

    def run(self, inputs: Mapping[str, Array]) -> list[Array]: ...

    def gradients(self) -> dict[str, Array]: ...

    def input_gradients(self) -> dict[str, Array]: ...

    def statistics(self) -> dict[str, Array]: ...


class Learner(Trainer, Protocol):
    def learn(self, rate: float, decay: float) -> None:
        """Makes one update with the framework's own SGD, on the last gradients."""

    def changes(self) -> dict[str, Array]:
        """Returns what all the updates did to each weight."""


def head_gradient(seed: int, number: int, shape: Sequence[int]) -> Array:
    """Returns a seeded random gradient for the output with this number."""
    return seeded.uniform(seed, f"head {number}", tuple(shape), "float32", -1, 1)


def without_gradient(graph: Graph) -> set[str]:
    """Names all nodes from which lengths or ids are computed; such inputs get no gradient.

    MXNet leaves the gradient of a length unwritten, and may refuse that of an id.
    """
    nodes = graph.nodes()
    whole = [*map(lengths_of, nodes), *(x.inputs[0] for x in nodes if x.op == "Embedding")]
    whole += [x.inputs[1] for x in nodes if x.op == "gather_nd"]
    return {x.name for x in upstream(filter(None, whole))}


class Network:
    def __init__(self, program: Program, ctx: Any, training: bool, static: bool = False) -> None:
        self._ctx, self._training = ctx, training
        self._names = program.graph.input_names()
        variables = program.graph.variables()
        inputs = [mx.sym.var(name, dtype=variables[name].dtype) for name in self._names]
        self._weights, self._variables = program.weights, variables
        symbol = symbol_of(
            _with_sound_gradients(program.graph) if training else for_gluon(program.graph)
        )
        self.block = mx.gluon.SymbolBlock(symbol, inputs)
        updated = symbol.list_auxiliary_states() if training else []
        self._statistics = {name: program.weights[name] for name in updated}
        load_into(self.block, program.weights, ctx, training)
        self.block.hybridize(
            static_alloc=static, static_shape=static and allows_static_shape(program.graph)
        )
        self._without_gradient = without_gradient(program.graph)
        self._cancelled = cancelled_biases(program.graph)
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        self._head_gradients: list[Any] = []
        self._pristine: list[Any] = []

    def feed(self, inputs: Mapping[str, Array]) -> None:
        """Puts the inputs of the next calls on the device."""
        self.inputs = [gluon_array(inputs[name], self._ctx) for name in self._names]

    def seed_head_gradients(self, seed: int) -> None:
        """Draws the outputs' gradients. It runs forward once, to learn their shapes."""
        self._pristine = [
            mx.nd.array(head_gradient(seed, n, x.shape), self._ctx, x.dtype)
            for n, x in enumerate(self._forward())
        ]
        self._head_gradients = [each.copy() for each in self._pristine]

    def restore(self) -> None:
        """Drops the outputs, and resets their gradients to the values that were drawn."""
        # The native RNN kernel's backward pass overwrites its head gradient.
        self.outputs = []
        for pristine, gradient in zip(self._pristine, self._head_gradients):
            pristine.copyto(gradient)
        mx.nd.waitall()

    def _forward(self) -> Sequence[Any]:
        with mx.autograd.record() if self._training else mx.autograd.pause():
            outputs = self.block(*self.inputs)
        return outputs if isinstance(outputs, (list, tuple)) else [outputs]

    def call(self) -> None:
        """Runs forward on the fed inputs, in training backward too, and waits for the results."""
        self.outputs = list(self._forward())
        if self._training:
            mx.autograd.backward(self.outputs, self._head_gradients)
        mx.nd.waitall()

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        """Makes one call for a check. In training it starts from the saved running statistics."""
        self.feed(inputs)
        if self._training:
            for name, array in zip(self._names, self.inputs):
                if np.dtype(array.dtype).kind == "f" and name not in self._without_gradient:
                    array.attach_grad()
            self.seed_head_gradients(0)
            for name, array in self._statistics.items():
                self.block.params[name].set_data(gluon_array(array, self._ctx))
        self.call()
        return [each.asnumpy() for each in self.outputs]

    def run_in_train_mode(self, inputs: Mapping[str, Array]) -> list[Array]:
        """Makes one forward call as in training, and records nothing."""
        self.feed(inputs)
        with mx.autograd.pause(train_mode=True):
            outputs = self.block(*self.inputs)
        return [x.asnumpy() for x in (outputs if isinstance(outputs, list) else [outputs])]

    def learn(self, rate: float, decay: float) -> None:
        parameters = self.block.collect_params()
        for name, each in parameters.items():
            each.lr_mult, each.wd_mult = multipliers(self._variables[name])
        trainer = mx.gluon.Trainer(parameters, "sgd", {"learning_rate": rate, "wd": decay})
        trainer.step(1, ignore_stale_grad=True)

    def changes(self) -> dict[str, Array]:
        parameters = self.block.collect_params().items()
        return {name: each.data().asnumpy() - self._weights[name] for name, each in parameters}

    def statistics(self) -> dict[str, Array]:
        """Returns the batch norms' running statistics by name, or none in inference."""
        return {name: self.block.params[name].data().asnumpy() for name in self._statistics}

    def input_gradients(self) -> dict[str, Array]:
        return {k: x.grad.asnumpy() for k, x in zip(self._names, self.inputs) if x.grad is not None}

    def gradients(self) -> dict[str, Array]:
        """Returns each weight's gradient, except those of biases that a norm cancels."""
        return {
            name: parameter.grad().asnumpy()
            for name, parameter in self.block.collect_params().items()
            if parameter.grad_req != "null" and name not in self._cancelled
        }


def for_gluon(graph: Graph) -> Graph:
    """Returns the graph in a form that Gluon can run.

    Gluon asks for a graph's gradient even in inference, and these operators have none.
    """
    if not any(node.op in _WITHOUT_GRADIENT for node in graph.nodes()):
        return graph
    return Graph(apply("BlockGrad", head) for head in graph.heads)


def _with_sound_gradients(given: Graph) -> Graph:
    """Works around the operators whose training fails in MXNet, with the same values."""
    graph, replacements = given.copy(), {}
    for node in (each for each in graph.nodes() if each.flag("sparse_grad")):
        node.attrs["sparse_grad"] = "False"  # a SymbolBlock's own gradients are dense
    # oneDNN's batch norm fails in its backward pass after a 1-D convolution, and not in 2-D.
    has_1d = any(x.op == "Convolution" and len(x.integers("kernel")) == 1 for x in graph.nodes())
    for node in (x for x in graph.nodes() if has_1d and x.op == "BatchNorm"):
        is_on_channels = len(node.inputs[0].shape) == 3 and node.integer("axis", 1) == 1
        if is_on_channels and not node.flag("output_mean_var"):
            image = node.copy([apply("expand_dims", node.inputs[0], axis=3), *node.inputs[1:]])
            replacements[node.out()] = apply("squeeze", image.out(), axis=3)
    # The backward pass of a SequenceLast without lengths corrupts memory.
    for node in (x for x in graph.nodes() if x.op == "SequenceLast" and not lengths_of(x)):
        last = apply("slice_axis", node.inputs[0], axis=node.integer("axis"), begin=-1, end=None)
        replacements[node.out()] = apply("squeeze", last, name=node.name, axis=node.integer("axis"))
    graph.replace(replacements)
    return graph


def cancelled_biases(graph: Graph) -> set[str]:
    """Names the biases that a batch or instance norm takes away wherever they are used.

    The gradient of such a bias is nothing but rounding, so it cannot be compared.
    """
    readers = graph.readers()

    def is_cancelled_in(layer: Node, bias: Value) -> bool:
        if layer.op not in _BIASED or layer.inputs[2:] != [bias] or layer.out() in graph.heads:
            return False
        return all(_removes_bias(each, layer) for each in readers[layer.out()])

    return {
        bias.node.name
        for bias, layers in readers.items()
        if all(is_cancelled_in(layer, bias) for layer in layers)
    }


def _removes_bias(reader: Node, layer: Node) -> bool:
    """Says whether the reader is a norm that subtracts a mean for each of the layer's units."""
    if reader.op not in _NORMS or reader.flag("use_global_stats"):
        return False
    if layer.inputs[2].shape == (1,):  # any mean holds a bias that all elements share
        return True
    is_last = layer.op == "FullyConnected" or layer.attrs.get("layout", "").endswith("C")
    rank, axis = len(layer.out().shape), reader.integer("axis", 1)
    return axis in ((-1, rank - 1) if is_last else (1, 1 - rank))
