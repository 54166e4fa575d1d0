"""Finds which sizes of a graph's inputs are free, by inferring shapes at other sizes."""

from __future__ import annotations

import itertools
import math
from typing import Dict, Iterator, List, Mapping, Sequence

from rnnbench.base.arrays import Shape
from rnnbench.base.mxnet_api import mx

from .nodes import Axis, Graph, Loop
from .places import reshape_that_holds
from .shapes import annotate, with_keywords

Group = List[Axis]
"""Axes that change together, such as the batch of the data and of each state."""
Shapes = Dict[str, Shape]

_MOST_TRIES = 256
_FEW_INPUTS = 4
UNCHECKED = "MXNet would not notice, and would read or write past its arrays"
_SLICES = ("slice", "slice_axis", "_split_v2")
_ALIKE = ("where", "stack")


def input_shapes(graph: Graph) -> Shapes:
    variables = graph.variables()
    return {name: variables[name].out().shape for name in graph.input_names()}


def set_shapes(graph: Graph, shapes: Mapping[str, Shape]) -> Graph:
    """Gives the inputs these shapes and annotates the graph, in place."""
    for name, node in graph.variables().items():
        if name in shapes:
            node.shapes[0] = shapes[name]
    annotate(graph)
    return graph


class Inference:
    """Tells whether a graph takes given shapes. It builds one symbol for all questions."""

    def __init__(self, graph: Graph) -> None:
        nodes = graph.nodes()
        reshapes = [node for node in nodes if node.op == "Reshape"]
        self._reshapes = [(node.inputs[0], node.out()) for node in reshapes]
        loops = [Loop(node) for node in nodes if node.op == "_foreach"]
        self._loops = [(loop, Inference(loop.body)) for loop in loops]
        values = (*graph.readers(), *graph.heads)
        self._slices = [x for x in values if x.op in _SLICES and x.has_shape]
        watched = [*graph.heads, *itertools.chain(*self._reshapes), *self._slices]
        self._alike = [x.inputs for x in nodes if x.op in _ALIKE or x.op.startswith("_sample_")]
        self._conditions = {x.inputs[0] for x in nodes if x.op == "where"}
        watched += itertools.chain(*self._alike)
        watched += [value for loop in loops for value in loop.bound.values()]
        self._watched = list(dict.fromkeys(watched))
        widened = Graph(self._watched)
        self._symbol, arguments = with_keywords(widened.nodes(), widened.to_json())
        self._arguments = {key: (x.node.name, x.shape) for key, x in arguments.items()}

    def problem(self, shapes: Mapping[str, Shape]) -> str:
        """Returns why the graph does not take these input shapes, or an empty text if it does."""
        given = {key: shapes.get(name, usual) for key, (name, usual) in self._arguments.items()}
        given = {key: shape for key, shape in given.items() if shape}
        try:
            needed, results, _ = self._symbol.infer_shape_partial(**given)
        except mx.MXNetError as error:
            return str(error)
        found = dict(zip(self._watched, results))
        # MXNet takes a size of 0 for one that is not known yet, so it accepts an empty slice.
        if any(0 in (found[value] or ()) for value in self._slices):
            return "a slice would be empty"
        # A norm overwrites its weights' shapes with those that it needs.
        for key, shape in zip(self._arguments, needed):
            if key in given and all(given[key]) and tuple(shape) != tuple(given[key]):
                return UNCHECKED
        # A Reshape does not count its elements.
        for pair in self._reshapes:
            before, after = (found[value] for value in pair)
            if before and after and min(before) and math.prod(before) != math.prod(after):
                return UNCHECKED
        # These give up on unequal shapes without an error. `where` then ends the process.
        for values in self._alike:
            first = found[values[-1]] or ()
            for value in (each for each in values if each.has_shape):
                rank = len(value.shape) if value in self._conditions else None
                if not first or found[value] != first[:rank]:
                    return UNCHECKED
        for loop, body in self._loops:
            inner = {x.name: (found[y] or ())[x in loop.data :] for x, y in loop.bound.items()}
            if problem := body.problem(inner):
                return problem
        return ""


class Sizes:
    """The free and the fixed sizes of an annotated graph's inputs."""

    def __init__(self, graph: Graph) -> None:
        self.example = input_shapes(graph)
        self.distinct = dict(self.example)
        """Shapes at which no free size equals another size by chance."""
        self.groups: list[Group] = []
        self.broadcast: dict[Axis, Group] = {}
        """Axes of size 1 that may also have the size of a group."""
        self.unchecked: list[Axis] = []
        """Fixed axes at which MXNet would not notice another size."""
        self.written: dict[Axis, str] = {}
        """The axes whose size is written in a reshape, each with that reshape's name."""
        self._inference = Inference(graph)
        seen = {size for node in graph.nodes() for shape in node.shapes.values() for size in shape}
        self._factors = _new_primes(seen - {0})
        for axes in self._ungrouped():
            if axes in self._ungrouped():
                self._find_group(axes)
        self._fix_written_sizes(graph)
        for axes in self._ungrouped():
            if self.size(axes[0]) == 1:
                self._find_broadcast(axes)
        self.unchecked = [axis for axis in self.unchecked if axis not in self.free_axes()]

    def accepts(self, shapes: Mapping[str, Shape]) -> bool:
        return not self._inference.problem(shapes)

    def may_overrun(self) -> bool:
        """Says whether MXNet may miss that a free size does not fit, as an odd one when halved."""
        larger = (self.resized(group, self.size(group[0]) + 1) for group in self.groups)
        return any(self._inference.problem(shapes) == UNCHECKED for shapes in larger)

    def size(self, axis: Axis, shapes: Shapes | None = None) -> int:
        """Returns an axis's size in `shapes`, or by default in the example."""
        return (shapes or self.example)[axis[0]][axis[1]]

    def free_axes(self) -> list[Axis]:
        return [*itertools.chain(*self.groups), *self.broadcast]

    def is_free_at(self, shapes: Mapping[str, Shape]) -> bool:
        """Says whether these shapes differ from the example's only on free axes."""
        free = self.free_axes()
        return all(
            (name, axis) in free or size == shapes[name][axis]
            for name, shape in self.example.items()
            for axis, size in enumerate(shape)
        )

    def unequal(self) -> Iterator[tuple[Axis, Axis]]:
        """Yields pairs of free axes that must be equal, where other runtimes broadcast a 1."""
        for first, *others in self.groups:
            for axis in (x for x in others if self.size(x) == self.size(first)):
                if not any(
                    self.accepts(self.resized([x], 1, self.distinct)) for x in (first, axis)
                ):
                    yield axis, first

    def is_limited(self, axis: Axis) -> bool:
        """Says whether a free size could not be made several times as large."""
        return abs(self.size(axis, self.distinct) - self.size(axis)) == 1

    def describe(self) -> str:
        """Returns the inputs' sizes as text, as in `data (any,10,3)`."""

        def word(axis: Axis) -> object:
            if axis not in self.free_axes():
                return self.size(axis)
            return f"near {self.size(axis)}" if self.is_limited(axis) else "any"

        axes = {name: range(len(shape)) for name, shape in self.example.items()}
        return shapes_text({name: [word((name, n)) for n in each] for name, each in axes.items()})

    def resized(self, group: Group, size: int, shapes: Shapes | None = None) -> Shapes:
        """Returns shapes with the group's first axis at `size`, and its others in proportion."""
        found = {name: list(shape) for name, shape in (shapes or self.example).items()}
        for axis in group:
            found[axis[0]][axis[1]] = self.size(axis) * size // self.size(group[0])
        return {name: tuple(shape) for name, shape in found.items()}

    def _ungrouped(self) -> list[Group]:
        """Returns each axis that is not yet in a group, as a candidate group of its own.

        If there are many inputs, those of one shape share a candidate for each axis.
        """
        alike: dict[object, Group] = {}
        many = len(self.example) > _FEW_INPUTS
        for name, shape in self.example.items():
            for axis in range(len(shape)):
                alike.setdefault((shape if many else name, axis), []).append((name, axis))
        grouped = {axis for group in self.groups for axis in group}
        return [axes for axes in alike.values() if axes[0] not in grouped]

    def _find_group(self, axes: Group) -> None:
        """Adds a group of these axes and those that must change with them, if they are free."""
        size = self.size(axes[0])
        # A graph may take other sizes only up to a limit, as with a table of positions.
        for other in filter(None, (size * self._factors[0], size + 1, size - 1)):
            for partners in itertools.islice(self._partners(axes), _MOST_TRIES):
                if not self._takes([axes, *partners], other):
                    continue
                for partner in partners:
                    fewer = [each for each in partners if each is not partner]
                    if self._takes([axes, *fewer], other):
                        partners = fewer
                self.groups.append(list(itertools.chain(axes, *partners)))
                self.distinct = self.resized(self.groups[-1], other, self.distinct)
                self._factors = self._factors[1:] + self._factors[:1]
                return

    def _fix_written_sizes(self, graph: Graph) -> None:
        """Makes a free group fixed again if its size is written in a reshape."""
        for group in list(self.groups):
            size = min(map(self.size, group))
            axes = [axis for axis in group if self.size(axis) == size]
            # A size of 1 could lie on any axis, so nothing shows where it is written.
            reshape = reshape_that_holds(graph, axes, size) if size > 1 else None
            if reshape:
                self.groups.remove(group)
                self.distinct = self.resized(group, self.size(group[0]), self.distinct)
                self.unchecked.append(axes[0])
                self.written[axes[0]] = reshape.name

    def _takes(self, members: Sequence[Group], size: int) -> bool:
        """Says whether the graph takes these axes at `size`, and notes if a misfit is unchecked."""
        group = list(itertools.chain(*members))
        problem = self._inference.problem(self.resized(group, size, self.distinct))
        if problem == UNCHECKED and group[0] not in self.unchecked:
            self.unchecked.append(group[0])
        return not problem

    def _partners(self, axes: Group) -> Iterator[list[Group]]:
        """Yields sets of other axes that may have to change with these, the likeliest first."""
        size, others = self.size(axes[0]), [each for each in self._ungrouped() if each != axes]
        equal = [each for each in others if self.size(each[0]) == size]
        yield []
        yield from _one_for_each_input([each for each in equal if each[0][0] != axes[0][0]])
        for count in range(1, len(equal) + 1):
            yield from map(list, itertools.combinations(equal, count))
        # Such as labels, with a row for each step of each sequence.
        multiples = [x for x in others if self.size(x[0]) % size == 0 and x[0][0] != axes[0][0]]
        if not self.groups and any(each not in equal for each in multiples):
            yield from _one_for_each_input(multiples)

    def _find_broadcast(self, axes: Group) -> None:
        """Records the first group whose size these axes of size 1 may also have, if any."""
        for group in self.groups:
            size = self.size(group[0], self.distinct)
            if self.accepts(self.resized(axes, size, self.distinct)):
                self.broadcast.update(dict.fromkeys(axes, group))
                return


def _one_for_each_input(candidates: list[Group]) -> Iterator[list[Group]]:
    """Yields every way to pick one of the candidates from each input."""
    by_input: dict[str, list[Group]] = {}
    for axes in candidates:
        by_input.setdefault(axes[0][0], []).append(axes)
    return map(list, itertools.product(*by_input.values())) if by_input else iter(())


def _new_primes(sizes: set[int]) -> list[int]:
    """Returns eight primes, from 5 up, that divide none of the sizes."""
    primes = (n for n in itertools.count(5) if all(n % each for each in range(2, n)))
    return list(itertools.islice((n for n in primes if all(size % n for size in sizes)), 8))


def shapes_text(shapes: Mapping[str, Sequence[object]], most: int = 4) -> str:
    """Returns the first `most` shapes as text, as in `data (2,10,3), state (2,8)`."""
    listed = [f"{name} ({','.join(map(str, shape))})" for name, shape in shapes.items()]
    return ", ".join(listed[:most]) + (
        f" and {len(listed) - most} more" if len(listed) > most else ""
    )
