"""Puts a graph's flat outputs back into the lists and tuples that its block returns."""

from __future__ import annotations

import collections
import functools
from typing import Any, Iterator, NamedTuple

from rnnbench.base.mxnet_api import mx

_ARRAY, _NONE = "array", "None"


class Nesting(NamedTuple):
    """The structure of a block's result: its lists and tuples, without the arrays."""

    kind: Any
    """A type of sequence, a leaf, or a named tuple's name with its fields."""
    parts: tuple[Any, ...] = ()

    @classmethod
    def of(cls, result: Any) -> Nesting:
        if isinstance(result, mx.sym.Symbol) and len(result) > 1:
            result = list(result)
        if isinstance(result, (list, tuple)):
            return cls(type(result), tuple(map(cls.of, result)))
        return cls(_NONE if result is None else _ARRAY)

    def filled(self, arrays: Iterator[Any]) -> Any:
        """Builds a result of this structure from the next of the `arrays`."""
        if isinstance(self.kind, str):
            return next(arrays) if self.kind == _ARRAY else None
        kind = _named_tuple(*self.kind) if isinstance(self.kind, tuple) else self.kind
        return getattr(kind, "_make", kind)([each.filled(arrays) for each in self.parts])

    def for_a_pickle(self) -> Nesting:
        """Returns a copy in which each named tuple's type is replaced by its name and fields.

        The user's own type may be missing where the pickle is loaded.
        """
        kind = self.kind
        if hasattr(kind, "_fields"):
            kind = kind.__name__, kind._fields
        return Nesting(kind, tuple(each.for_a_pickle() for each in self.parts))


@functools.lru_cache(maxsize=None)
def _named_tuple(name: str, fields: tuple[str, ...]) -> type:
    return collections.namedtuple(name, fields)
