"""The samples of one round, held compactly: a large run has tens of millions of them."""

import statistics
from array import array
from collections.abc import Iterator
from typing import Any

_MOST_NS = 2**62


class Block:
    """The nanoseconds of each call that one variant made in one round. In JSON, a list."""

    __slots__ = ("median", "ns")

    def __init__(self, ns: list[int]) -> None:
        ordered = sorted(ns)
        if not ordered or ordered[0] < 1 or ordered[-1] > _MOST_NS:
            raise ValueError("Expected a list of positive times")
        self.ns = array("q", ns)
        self.median = statistics.median(ordered)

    def __len__(self) -> int:
        return len(self.ns)

    def __iter__(self) -> Iterator[int]:
        return iter(self.ns)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Block) and self.ns == other.ns

    def __repr__(self) -> str:
        return f"Block({self.ns.tolist()})"


def from_json(_: type, value: Any) -> Block:
    return Block(value)


def to_json(block: Block) -> list[int]:
    return block.ns.tolist()
