"""Records when the user's Python reads an array's sizes or values, which no graph would show."""

from __future__ import annotations

import contextlib
import sys
from typing import Any, Callable, Iterator

from rnnbench.base.mxnet_api import mx

from .users_code import is_users, patched

_COMPARISONS = ("lt", "le", "eq", "ne", "gt", "ge", "bool", "hash", "neg", "int", "float")
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow", "and", "rshift")
_PASSING_ON = ("call", "asscalar", "__bool__", "__float__", "__int__", "__index__", "__array__")
"""The functions that lie between the user's code and the one that we observe."""


def _is_called_by_user() -> bool:
    """Says whether the user's code called the observed function that calls this one."""
    frame: Any = sys._getframe(2)
    while frame.f_code.co_name in _PASSING_ON and not is_users(frame.f_globals.get("__name__")):
        frame = frame.f_back
    return is_users(frame.f_globals.get("__name__"))


class Watched(int):
    """A whole number that notes what the user's code does with it."""

    is_taken = is_computed_with = is_passed_on = False

    def __repr__(self) -> str:
        self.is_passed_on = True  # MXNet's operators take their arguments as text
        return int.__repr__(self)

    @property
    def may_decide(self) -> bool:
        """Says whether the code may have branched on it.

        A size that only goes to an operator is safe.
        """
        return self.is_computed_with or (self.is_taken and not self.is_passed_on)


def _noting(name: str) -> Callable[..., Any]:
    """Returns a version of an `int` method that records when the user's code calls it."""

    def method(self: Watched, *others: Any) -> Any:
        if _is_called_by_user():
            self.is_computed_with = True
        return getattr(int, name)(self, *others)

    return method


for _name in (*_COMPARISONS, *_ARITHMETIC, *(f"r{each}" for each in _ARITHMETIC)):
    setattr(Watched, f"__{_name}__", _noting(f"__{_name}__"))


class _Shape(tuple):  # type: ignore[type-arg]
    """An array's shape, which notes the sizes that are read from it."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        for size in found if isinstance(index, slice) else [found]:
            size.is_taken = True
        return found

    def __iter__(self) -> Iterator[Watched]:
        sizes: tuple[Watched, ...] = self[:]
        return iter(sizes)


class Reads:
    """What the user's code has read of arrays."""

    def __init__(self) -> None:
        self.sizes: list[Watched] = []
        """Every size that it was given, in order."""
        self.has_values = False

    def deciding(self) -> list[int]:
        """Returns the sizes on which the code may have branched, in order."""
        return [int(size) for size in self.sizes if size.may_decide]

    def taken(self) -> set[int]:
        """Returns the sizes that the code took from an array or computed with."""
        return {int(size) for size in self.sizes if size.is_taken or size.is_computed_with}


@contextlib.contextmanager
def watching_reads() -> Iterator[Reads]:
    """Yields a record of the sizes and values that the user's code reads in this thread."""
    reads = Reads()

    def shape(original: Any, array: Any) -> Any:
        if not _is_called_by_user():
            return original(array)
        sizes = list(map(Watched, original(array)))
        reads.sizes += sizes
        return _Shape(sizes)

    def count(original: Any, array: Any) -> Any:
        found = original(array)
        if _is_called_by_user():
            reads.sizes.append(Watched(found))
            reads.sizes[-1].is_taken = True
        return found

    def values(original: Any, array: Any) -> Any:
        reads.has_values |= _is_called_by_user()
        return original(array)

    observers = {"shape": shape, "__len__": count, "size": count, "asnumpy": values}
    with contextlib.ExitStack() as patches:
        for name, observer in observers.items():
            patches.enter_context(patched(mx.nd.NDArray, name, observer))
        yield reads
