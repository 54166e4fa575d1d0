"""Finds the attributes in which a block's call leaves a value, such as its attention weights."""

from __future__ import annotations

import operator
from typing import Any

from rnnbench.base.mxnet_api import mx

from .copying import blocks_of
from .plain_values import BOOKKEEPING
from .users_code import is_users


class Attributes:
    """A block's attributes that are not Gluon's own, each with all that it holds now."""

    def __init__(self, block: Any) -> None:
        self._block, self._held = block, _held_by(block)

    def written(self) -> set[str]:
        """Returns the attributes in or under which something has changed since this was made."""
        return {
            name
            for name, now in _held_by(self._block).items()
            if len(now) != len(then := self._held.get(name, []))
            or any(map(operator.is_not, now, then))
        }

    def holding_symbols(self) -> set[str]:
        """Returns the attributes in or under which there is now a symbol."""
        held = _held_by(self._block).items()
        return {name for name, now in held if any(isinstance(x, mx.sym.Symbol) for x in now)}


def _held_by(block: Any) -> dict[str, list[Any]]:
    """Returns each attribute's value, its items, and what the user's blocks under it hold."""
    found = {name: _with_items(value) for name, value in _own(block).items()}
    for held in found.values():
        children = blocks_of(held[0]) if isinstance(held[0], mx.gluon.Block) else []
        for child in (each for each in children if is_users(type(each).__module__)):
            held += [item for value in _own(child).values() for item in _with_items(value)]
    return found


def _own(block: Any) -> dict[str, Any]:
    """Returns the block's attributes, without Gluon's own."""
    return {name: value for name, value in vars(block).items() if name not in BOOKKEEPING}


def _with_items(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [value, *value.values()]
    return [value, *value] if isinstance(value, (list, tuple)) else [value]
