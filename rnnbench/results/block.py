"""The samples of one round, held compactly: a large run has tens of millions of them."""

import statistics
from array import array
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

Positive = Annotated[int, msgspec.Meta(ge=1, le=2**62)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e60)]
Rate = Annotated[float, msgspec.Meta(ge=1e-9, le=1e60)]
_Times = Annotated[list[Positive], msgspec.Meta(min_length=1)]


class Block:
    """The nanoseconds of each call that one variant made in one round. In JSON, a list."""

    __slots__ = ("median", "ns")

    def __init__(self, ns: list[int]) -> None:
        self.ns = array("q", ns)
        self.median = statistics.median(ns)

    def __len__(self) -> int:
        return len(self.ns)

    def __iter__(self) -> Iterator[int]:
        return iter(self.ns)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Block) and self.ns == other.ns

    def __repr__(self) -> str:
        return f"Block({self.ns.tolist()})"


def from_json(_: type, value: Any) -> Block:
    try:
        return Block(msgspec.convert(value, _Times))
    except msgspec.ValidationError:
        # msgspec adds the place in the file only to errors that are not its own.
        raise ValueError("Expected a list of positive times") from None


def to_json(block: Block) -> list[int]:
    return block.ns.tolist()
