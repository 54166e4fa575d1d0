"""Raises once a block would no longer give the graph that it gave when it was fused."""

from __future__ import annotations

import hashlib
from typing import Any, Mapping, Sequence

import numpy as np

from rnnbench.base.errors import ModelError
from rnnbench.graph.ir.nodes import Axis
from rnnbench.graph.readers import live
from rnnbench.graph.readers.live import Mode
from rnnbench.graph.readers.plain_values import Change, PlainValues


def fingerprint(outputs: Any) -> bytes:
    """Returns a hash of the outputs' graph, which ignores the names of its operator nodes."""
    return hashlib.sha256(repr(live.structure_of(outputs)).encode()).digest()


class TraceGuard:
    """Watches a block's Python values, and raises if a change alters its graph.

    A changed Python value need not change the graph, so the block is then traced again.
    """

    def __init__(
        self,
        block: Any,
        example: live.Example,
        fingerprints: Mapping[Mode, bytes],
        freed: Sequence[Sequence[Axis]],
    ) -> None:
        """Starts watching. `freed` has the axes of each size that the user asserted to be free."""
        self.block, self._example = block, example
        self._fingerprints, self._freed = fingerprints, freed
        self._parameters = list(block.collect_params().values())
        self._values: PlainValues | None = PlainValues(block)
        self._values.warn_of_hooks()
        self._changes: dict[str, Change] = {}
        """Each value that has changed since the block was fused."""
        self._lengths: set[str] = set()
        """The names of the values that only hold a freed size."""
        self._doubted: set[Mode] = set()

    def __getstate__(self) -> dict[str, Any]:
        """Returns the attributes for a copy, without the snapshot of the block's Python values."""
        return {**vars(self), "_values": None}

    def learns(self) -> bool:
        """Says whether any parameter of the watched block is set to get a gradient."""
        return any(each.grad_req != "null" for each in self._parameters)

    def check(self, mode: Mode) -> None:
        """Raises ModelError if a Python value has changed so that this mode's graph differs."""
        changes = self._values.changes() if self._values else []
        if changes or not self._values:
            for name, old, new in changes:
                first = self._changes.pop(name, Change(name, old, new))
                self._changes[name] = Change(name, first.old, new)
            self._values, self._doubted = PlainValues(self.block), set(self._fingerprints)
            self._values.forget(self._lengths)
            self._values.warn_of_hooks()
        if mode in self._doubted:
            self._trace_again(mode)

    def _trace_again(self, mode: Mode) -> None:
        """Raises ModelError unless the block gives the same graph, or only a free size changed."""
        has_its_weights = self._parameters == list(self.block.collect_params().values())
        if has_its_weights and self._gives_its_graph(mode):
            self._doubted.discard(mode)
            return
        for axes in self._freed if has_its_weights else ():
            if self._values and self._tell_a_new_size(axes):
                self._lengths |= set(self._changes)
                self._values.forget(self._lengths)
                # The example no longer runs, so a later change cannot be tested against this size.
                self._freed = [each for each in self._freed if each is not axes]
                self._changes, self._doubted = {}, set()
                return
        # The most telling change is that of a plain number or text, and the latest such.
        told = sorted(self._changes.values(), key=lambda each: each.is_plain)
        cause = told[-1] if told else "the original has changed"
        raise ModelError(
            f"{cause} since the block was fused, and its graph cannot follow; fuse it again"
        )

    def _gives_its_graph(self, mode: Mode) -> bool:
        """Says whether tracing the block now gives the graph that it gave when it was fused."""
        try:
            # Only a call in training writes into an array: a batch norm's statistics.
            called = self._example.called(self.block, mode, own_arrays=mode.training).block
            outputs = live.symbols(called, self._example.names, mode, own_arrays=False)
        except ModelError:
            return False
        return fingerprint(outputs) == self._fingerprints[mode]

    def _tell_a_new_size(self, axes: Sequence[Axis]) -> bool:
        """Says whether the changed values only set a new size for these free axes.

        An attribute that holds the length for `unroll` is such a value. Each must have held the
        example's size, and the block must now run at the new size and no longer at the example's.
        """
        values, changes = self._example.values, list(self._changes.values())
        old = values[axes[0][0]].shape[axes[0][1]]
        if not changes or not all(x.is_whole and x.old == old and x.new > 0 for x in changes):
            return False
        shapes = {name: list(array.shape) for name, array in values.items()}
        for name, axis in axes:
            shapes[name][axis] = shapes[name][axis] * changes[0].new // old
        # Ones are valid as ids and as lengths, whatever the size.
        resized = {name: np.ones(shape, values[name].dtype) for name, shape in shapes.items()}
        return self._runs(resized) and not self._runs(values)

    def _runs(self, values: Mapping[str, Any]) -> bool:
        """Says whether the block can be called on these input arrays without an error."""
        try:
            self._example._replace(values=values).called(self.block, own_arrays=False)
        except ModelError:
            return False
        return True
