"""How a family of operators is recognized and given valid inputs."""

from __future__ import annotations

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Callable, Mapping, NamedTuple, Sequence

from .fills import SIGNED, Fill, Shape

Params = Mapping[str, Any]


class Operator(NamedTuple):
    """An entry of MXNet's registry."""

    name: str
    """The first of its public names."""
    registered: str
    """What the engine and its profiler call it."""
    aliases: list[str]
    arrays: list[str]
    required: list[str]
    optional: list[str]
    contrib: bool = False
    """Whether it is called through `mx.nd.contrib`."""


def as_tuples(value: Any) -> Any:
    """Turns lists back into tuples, which MXNet wants and JSON does not have."""
    return tuple(map(as_tuples, value)) if isinstance(value, (list, tuple)) else value


def without(shape: Shape, axis: int) -> Shape:
    """Returns the shape without that axis, or `(1,)` if no axis is left."""
    return tuple(size for n, size in enumerate(shape) if n != axis % len(shape)) or (1,)


def with_sizes(shape: Shape, sizes: Mapping[int, int]) -> Shape:
    found = list(shape)
    for axis, size in sizes.items():
        found[axis] = size
    return tuple(found)


def listed(value: Any) -> tuple[Any, ...]:
    """Returns a tuple as it is, and any other value in a tuple of one."""
    return value if isinstance(value, tuple) else (value,)


def window_places(sizes: Shape, params: Params) -> Shape:
    """Returns how many positions a convolution's window takes along axes of these sizes."""
    kernel, stride, dilate, pad = (
        listed(params.get(name) or (usual,) * len(sizes))
        for name, usual in (("kernel", 1), ("stride", 1), ("dilate", 1), ("pad", 0))
    )
    axes = zip(sizes, kernel, stride, dilate, pad)
    return tuple((size + 2 * p - d * (k - 1) - 1) // s + 1 for size, k, s, d, p in axes)


def matches(name: str, patterns: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns.split())


@dataclass(frozen=True)
class Rule:
    category: str
    names: str = "*"
    """Space-separated patterns, at least one of which must match a name of the operator."""
    takes: str = ""
    """The arguments that the operator must have."""
    arrays: int | None = None
    shape: Shape = (1024, 1024)
    shapes: Callable[[Shape, Params], Sequence[Shape]] = lambda shape, _: [shape]
    """Gives the shapes of the leading inputs, from the data's shape and the arguments.

    MXNet infers the rest; what it cannot is shaped like the data.
    """
    inputs: Callable[[Operator, Shape, Params], dict[str, Shape]] | None = None
    """Gives each input's shape by name, where MXNet cannot list or infer the inputs."""
    params: Params = field(default_factory=dict)
    """The arguments: each a value, or a function like `shapes` that may give None to leave it out.

    An argument that an operator does not take is ignored.
    """
    fill: Fill = SIGNED
    fills: Mapping[str, Fill] = field(default_factory=dict)
    """How to fill the inputs, by patterns of their names."""
    gradient: bool = True
    random: bool = False
    in_place: bool = False
    square: bool = False
    """Whether it takes square matrices."""
    needs_gpu: bool = False

    def misfit(self, cause: str) -> str:
        """Returns the message for inputs that do not suit the operator."""
        usual = ",".join(map(str, self.shape))
        return f"these inputs do not suit it ({cause}); its usual shape is {usual}"

    def covers(self, operator: Operator) -> bool:
        """Says whether the rule matches the operator and supplies all its required arguments."""
        arguments = {*operator.arrays, *operator.required, *operator.optional}
        return (
            any(matches(name, self.names) for name in (operator.name, *operator.aliases))
            and set(self.takes.split()) <= arguments
            and self.arrays in (None, len(operator.arrays))
            and set(operator.required) <= set(self.params)
        )

    def fill_for(self, name: str) -> Fill:
        return next((x for names, x in self.fills.items() if matches(name, names)), self.fill)
