"""The inputs on which a model is checked before it is handed over."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Iterator, NamedTuple

import numpy as np

from rnnbench.base import seeded
from rnnbench.base.arrays import Array
from rnnbench.base.errors import ModelError
from rnnbench.base.mxnet_api import mx

from ..ir import attributes, inputs
from ..ir.axes import STEPS, axis_names
from ..ir.nodes import VARIABLE, Graph, Loop, Node, Program, Value, upstream
from ..ir.operators import lengths_of
from ..ir.sizes import Group, Shapes, Sizes, set_shapes, shapes_text
from ..readers import real_data
from ..readers.loading import Model, check_values
from ..runtime.network import Network
from .randomness import make_repeatable

EXAMPLE, REAL_DATA = "the example", "your data"
# MXNet does not check these operators' positions, so a made-up one could write anywhere.
_UNCHECKED = ("scatter_nd", "gather_nd", "_contrib_index_copy", "ROIPooling", "_contrib_ROIAlign")
_LARGE = {"float16": 30.0}
_FARTHEST_BOUND = 2048
"""The largest end of a slice that is taken literally. A larger one only means "to the end"."""


class Trial(NamedTuple):
    name: str
    inputs: dict[str, Array]
    is_awkward: bool = False
    is_private: bool = False
    """Whether it holds any of the user's own values, which are never stored."""
    is_safe: bool = True
    """Whether MXNet can run it without reading outside its arrays."""

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for array in self.inputs.values())

    @property
    def shapes(self) -> Shapes:
        return {name: array.shape for name, array in self.inputs.items()}


def other_shapes(graph: Graph, sizes: Sizes) -> Iterator[Shapes]:
    """Yields input shapes with each free group smaller, even, odd and past a bound, if taken."""
    for group in sizes.groups:
        size = sizes.size(group[0])
        odd, even = size + 1 + size % 2, size + 2 - size % 2
        choices = [(1, 2, size // 2, size - 1), (even, 2 * size), (odd, 3 * size)]
        for bound in _bounds(graph, sizes, group):
            choices += [(2 * bound + 3, bound + 1, bound)] if size <= bound else []
        for wanted in choices:
            candidates = (sizes.resized(group, x) for x in wanted if 0 < x != size)
            if found := next(filter(sizes.accepts, candidates), None):
                yield found
                spread = [axis for axis, its in sizes.broadcast.items() if its is group]
                if spread:
                    yield sizes.resized(spread, sizes.size(group[0], found), found)


def _bounds(graph: Graph, sizes: Sizes, group: Group) -> list[int]:
    """Returns the largest size at which a slice or a table of positions may act differently.

    It is the only item of the list, which is empty if there is no such size.
    """
    longer = sizes.resized(group, sizes.size(group[0], sizes.distinct))
    if not sizes.accepts(longer):
        return []
    found = []
    for node, twin in zip(graph.nodes(), set_shapes(graph.copy(), longer).nodes()):
        if node.op in ("slice", "slice_axis"):
            for axis, ends in attributes.slice_bounds(node).items():
                if node.inputs[0].shape[axis] != twin.inputs[0].shape[axis]:
                    found += [abs(each or 0) for each in ends]
        elif node.op in ("Embedding", "take") and node.out().shape != twin.out().shape:
            ids, table = node.inputs if node.op == "Embedding" else node.inputs[::-1]
            if any("arange" in each.op for each in upstream([ids])):
                found.append(table.shape[0])
    return sorted(each for each in found if each <= _FARTHEST_BOUND)[-1:]


def trials(model: Model, sizes: Sizes) -> Iterator[Trial]:
    """Yields the example, made-up values, the user's data, other sizes, and awkward values."""
    values = _Values(model, model.graph)
    values.check_example("the example")
    yield Trial(EXAMPLE, model.inputs(), is_private=bool(model.arrays))
    yield from values.trial("made-up values", values.usual)
    yield from values.trial("padding ids", values.padded, is_optional=True)
    if values.are_private:
        anonymous = _Values(replace(model, arrays={}), model.graph)
        yield from anonymous.trial("made-up values in every input", anonymous.usual)
    yield from real_trials(model, sizes)
    seen = [sizes.example]
    for shapes in other_shapes(model.graph, sizes):
        if shapes not in seen and sizes.accepts(shapes):
            seen.append(shapes)
            resized = _Values(model, set_shapes(model.graph.copy(), shapes))
            changed = {name: x for name, x in shapes.items() if x != sizes.example[name]}
            yield from resized.trial(shapes_text(changed, 1), resized.usual)
    awkward = {
        "negative values": values.signed,
        "zeros": values.zeros,
        "large values": values.large,
        "ids of -1 and past the vocabulary": values.stray_ids,
        "lengths of 1 and full": values.extreme_lengths,
        "a length of 0": values.no_length,
        "NaN": values.missing,
        "infinity": values.infinite,
    }
    for name, make in awkward.items():
        yield from values.trial(name, make, is_awkward=True, is_optional=True)


def real_trials(model: Model, sizes: Sizes) -> Iterator[Trial]:
    """Yields the user's own data, with made-up values for any input that it lacks."""
    # A long sequence stays whole, since errors build up along it. Only the batch is cut.
    one_call = {name: list(shape) for name, shape in sizes.example.items()}
    for (name, axis), role in axis_names(model.graph, sizes).items() if model.data else ():
        if role == STEPS and name in model.data and model.data[name].ndim == len(one_call[name]):
            longest = real_data.MOST_PIECES * one_call[name][axis]
            one_call[name][axis] = min(model.data[name].shape[axis], longest)
    for piece in real_data.pieces(model.data, {k: tuple(x) for k, x in one_call.items()}):
        shapes = dict(sizes.example)
        for group in sizes.groups:
            for name, axis in (x for x in group if x[0] in piece):
                size = piece[name].shape[axis] * sizes.size(group[0]) // sizes.size((name, axis))
                shapes = sizes.resized(group, size, shapes)
        shapes.update({name: array.shape for name, array in piece.items()})
        if not sizes.accepts(shapes):
            raise ModelError(f"the model does not take the shapes in --data: {shapes_text(shapes)}")
        graph = set_shapes(model.graph.copy(), shapes)
        check_values(graph, piece)
        its_model = replace(model, graph=graph, arrays=piece)
        _Values(its_model, graph).check_example("--data")
        yield Trial(REAL_DATA, its_model.inputs(), is_private=True)


class _Values:
    """Makes awkward values for a model's inputs.

    Each method that `trial` takes as `make` gives one input's values, or None where it has no
    special ones for that input.
    """

    def __init__(self, model: Model, graph: Graph) -> None:
        self._model, self._graph, self._example = model, graph, model.inputs()
        self._valid, self._states = inputs.valid_ranges(graph), inputs.state_names(graph)
        self._inputs = [graph.variables()[name] for name in graph.input_names()]
        self._masks = inputs.mask_names(graph) - set(self._valid)
        """The masks, which never get large values: they would multiply a state at each step."""
        self._readers = list(filter(lengths_of, graph.nodes()))
        positions = _variables([x for node in graph.nodes() for x in _positions(node)])
        lengths = _variables([node.inputs[-1] for node in self._readers])
        whole = {node.name for node in self._inputs if not node.dtype.startswith("float")}
        self._indexing = positions | lengths
        self._kept = positions | ((lengths | whole) - set(self._valid))
        """Inputs whose valid values are not known. They only ever get the example's."""
        self.are_private = bool(self._kept & set(model.arrays))
        # For a length of 0, SequenceLast reads stray memory.
        self._shortest = int(any(node.op == "SequenceLast" for node in self._readers))

    def trial(
        self,
        name: str,
        make: Callable[[Node], Array | None],
        is_awkward: bool = False,
        is_optional: bool = False,
    ) -> Iterator[Trial]:
        """Yields one trial, whose inputs `make` gives.

        Yields nothing if the trial is optional and has nothing special.
        """
        special = {x.name: make(x) for x in self._inputs if x.name not in self._kept}
        if is_optional and all(each is None for each in special.values()):
            return
        found = {}
        for node in self._inputs:
            array = special.get(node.name)
            found[node.name] = (self.usual(node) if array is None else array).astype(node.dtype)
        yield Trial(name, found, is_awkward, self.are_private, self._is_safe(found))

    def check_example(self, source: str) -> None:
        """Refuses an example on which the original would read outside its arrays.

        Its results there could not serve as the reference.
        """
        if self._is_safe(self._example):
            return
        names = sorted(self._indexing & set(self._example)) or ["NAME"]
        raise ModelError(
            f"in {source}, {' or '.join(names)} gives a length or a place outside its sequence; "
            f"give valid values, as with --input {names[0]}=FILE.npy"
        )

    def _is_safe(self, given: dict[str, Array]) -> bool:
        return self._lengths_are_valid(given) and self._places_are_valid(given)

    def _lengths_are_valid(self, given: dict[str, Array]) -> bool:
        # One at a time, since a length may itself be computed with an earlier one.
        for value, steps in dict.fromkeys(
            (x.inputs[-1], inputs.steps_of(x)) for x in self._readers
        ):
            lengths = self._computed(value, given)
            if (
                lengths is not None
                and not self._shortest <= lengths.min() <= lengths.max() < steps + 1
            ):
                return False
        return True

    def _places_are_valid(self, given: dict[str, Array]) -> bool:
        """Says whether the indices that each `gather_nd` gets from these inputs are in bounds.

        A `gather_nd` has a row of places for each axis that it indexes.
        """
        for node in (each for each in self._graph.nodes() if each.op == "gather_nd"):
            places = self._computed(node.inputs[1], given)
            for row, size in zip(() if places is None else places, node.inputs[0].shape):
                if not ((row >= 0) & (row < size) & (row % 1 == 0)).all():
                    return False
        return True

    def _computed(self, value: Value, given: dict[str, Array]) -> Array | None:
        """Computes a value from the given inputs. Returns None if it does not depend on them."""
        graph = Graph([value]).copy()
        make_repeatable(graph, False)
        if not graph.input_names():
            return None
        if value.op == VARIABLE:
            return given[value.node.name]
        return Network(Program(graph, self._model.weights), mx.cpu(), False).run(given)[0]

    def _random(self, node: Node) -> np.random.RandomState:
        return seeded.stream(self._model.seed, node.name)

    def usual(self, node: Node) -> Array:
        """Returns made-up valid values, or the example's where the valid ones are not known."""
        if node.name not in self._kept:
            valid, is_state = self._valid.get(node.name), node.name in self._states
            return inputs.made_up(node, valid, is_state, self._model.seed, 1)
        array = self._example[node.name]
        for axis, size in enumerate(node.out().shape):
            array = array.take(range(size), axis, mode="wrap")
        return array

    def signed(self, node: Node) -> Array | None:
        """Returns normally distributed values, or None for ids, indices and lengths."""
        return None if node.name in self._valid else self._random(node).randn(*node.out().shape)

    def zeros(self, node: Node) -> Array | None:
        return None if self._is_length(node) else np.zeros(node.out().shape)

    def large(self, node: Node) -> Array | None:
        if node.name in self._masks:
            return self._random(node).randint(0, 2, node.out().shape)
        values = self.signed(node)
        return None if values is None else values * _LARGE.get(self._model.dtype, 1000.0)

    def missing(self, node: Node) -> Array | None:
        """Returns the input's values for the trial with a NaN."""
        return self._ending_with(node, np.nan)

    def infinite(self, node: Node) -> Array | None:
        """Returns the input's values for the trial with minus infinity."""
        return self._ending_with(node, -np.inf)

    def _ending_with(self, node: Node, value: float) -> Array | None:
        """Returns usual values for an input, with `value` as the last if it is a measurement.

        The last sample is made short, so that the value lies in its padding, if it has any.
        """
        if not any(map(self._is_measurement, self._inputs)):
            return None
        array = self.usual(node)
        if self._is_measurement(node):
            array.flat[-1] = value
        elif self._is_length(node):
            array.flat[-1] = self._valid[node.name].low
        return array

    def _is_measurement(self, node: Node) -> bool:
        """Says whether the input holds plain float data: not ids, lengths, a state or a mask."""
        others = {*self._valid, *self._states, *self._kept, *self._masks}
        return node.dtype.startswith("float") and node.name not in others

    def padded(self, node: Node) -> Array | None:
        """Returns ids of which some are the padding id 0, or None for any other input.

        The zeros fill the last corner, so that no sequence is all padding in either layout.
        """
        if node.name not in self._valid or self._is_length(node) or self._valid[node.name].low:
            return None
        array = self.usual(node)
        array[tuple(slice(size // 2, None) for size in array.shape)] = 0
        return array if array.any() else None

    def stray_ids(self, node: Node) -> Array | None:
        """Returns ids of which the first few are out of range, or None for any other input."""
        if node.name not in self._valid or self._is_length(node):
            return None
        low, high, _ = self._valid[node.name]
        return self._starting_with(node, [low - 1, high + 1, low - 2, 2 * high + 3])

    def extreme_lengths(self, node: Node) -> Array | None:
        if not self._is_length(node):
            return None
        low, high, _ = self._valid[node.name]
        return np.resize([low, high], node.out().shape)

    def no_length(self, node: Node) -> Array | None:
        """Returns lengths of which the first is 0, or None for any other input."""
        if not self._is_length(node):
            return None
        return self._starting_with(node, [self._valid[node.name].low - 1])

    def _is_length(self, node: Node) -> bool:
        return node.name in self._valid and self._valid[node.name].meaning == inputs.LENGTHS

    def _starting_with(self, node: Node, first: list[int]) -> Array:
        array = self.usual(node)
        array.flat[: len(first)] = first[: array.size]
        return array


def _positions(node: Node) -> list[Value]:
    """Returns the inputs that MXNet takes on trust as places in an array."""
    if node.op in _UNCHECKED:
        return node.inputs[1:2]
    if node.op == "CTCLoss":
        return node.inputs[1:]
    if node.op != "_foreach":
        return node.inputs if node.subgraphs else []
    loop = Loop(node)
    readers = loop.body.nodes()
    inner = [x for each in readers for x in (*_positions(each), lengths_of(each)) if x]
    names = _variables(inner)
    return [outer for each, outer in loop.bound.items() if each.name in names]


def _variables(values: list[Value]) -> set[str]:
    return {node.name for node in upstream(values) if node.op == VARIABLE}
