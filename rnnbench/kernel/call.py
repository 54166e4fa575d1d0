"""Calls a kernel on NumPy arrays. Every size is checked here, since the C checks none."""

from __future__ import annotations

import ctypes
import os
import weakref
from typing import Any, Callable, NamedTuple, Sequence

import numpy as np

from rnnbench.base.arrays import Array

from . import buffers, build, source
from .buffers import Buffer
from .terms import Step, Term

Launch = Callable[[Any, Any], None]
"""Runs a C function on its `Call` until it ends, in whichever thread it chooses."""
_ALIGNMENT = 64
_LEAST_WORK_FOR_THREADS = 2**19
"""The fewest multiplications for which waking the other threads pays."""
_SPARE_BLOCKS = 2
_CPUS = os.cpu_count() or 1


class _Call(ctypes.Structure):
    """The struct `Call` of header.c."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("steps", "padded_steps", "batch", "trains")),
        ("most_threads", ctypes.c_int64),
        ("seed", ctypes.c_uint64),
        *((name, ctypes.c_void_p) for name in ("starts", "order", "dropouts", "arrays")),
    )


class Batch:
    """The layout of a batch: its sequences sorted longest first, and each step's first row."""

    def __init__(self, steps: int, size: int, lengths: Array | None = None) -> None:
        self.padded_steps, self.size = steps, size
        lengths = np.full(size, steps) if lengths is None else np.asarray(lengths, np.int64)
        if lengths.shape != (size,) or size < 1 or lengths.min() < 0 or lengths.max() > steps:
            raise ValueError(f"the lengths must be {size} numbers from 0 to {steps}")
        self.steps = int(lengths.max())
        self.order = np.argsort(-lengths, kind="stable").astype(np.int64)
        self.starts = np.zeros(self.steps + 2, np.int64)
        self.starts[1:] = (size - np.bincount(lengths).cumsum()).cumsum()
        self.rows = int(self.starts[-1])


class Noise(NamedTuple):
    """The seed and the settings of one call's dropout masks."""

    seed: int = 0
    masks: Sequence[tuple[float, float]] = ()
    """Each mask's rate of zeros, and the value of its other entries."""


class _Memory:
    """A block of working memory on loan from a pool, with the address of each buffer in it."""

    addresses: list[int]


class _Pool:
    """Keeps blocks between calls, since touching new pages can take as long as the kernel."""

    def __init__(self) -> None:
        self._spare: list[Array] = []

    def lend(self, sizes: list[int]) -> _Memory:
        """Returns buffers of these sizes in bytes, which go back to the pool once dropped."""
        sizes = [-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes]
        try:
            block = self._spare.pop()
        except IndexError:
            block = None
        if block is None or len(block) < sum(sizes) + _ALIGNMENT:
            block = None  # frees it before the larger one is made
            block = np.empty(sum(sizes) + _ALIGNMENT, np.uint8)
        memory, address = _Memory(), block.ctypes.data + -block.ctypes.data % _ALIGNMENT
        memory.addresses = []
        for size in sizes:
            memory.addresses.append(address)
            address += size
        weakref.finalize(memory, self._take_back, block)
        return memory

    def _take_back(self, block: Array) -> None:
        if len(self._spare) < _SPARE_BLOCKS:
            self._spare.append(block)


_SCRATCH = _Pool()
"""The memory that lasts for only one call, which all kernels share."""


class Tape(NamedTuple):
    """What a call in training leaves for its backward pass."""

    batch: Batch
    noise: Noise
    trains: bool
    memory: _Memory


def _here(function: Any, call: Any) -> None:
    """Runs a C function in the calling thread."""
    function(None, call)


class Kernel:
    """A compiled cell.

    It takes contiguous sequences of (time, batch, ...), and states of (batch, ...).
    """

    def __init__(self, step: Step, launch: Launch = _here) -> None:
        self.step, self._launch, self._tapes = step, launch, _Pool()
        self._program = source.write(step)
        self._library = build.load(self._program.source)
        self._masks = len(step.masks())
        self._work = sum(
            x.width * (x.inputs[0].width if x.kind == "product" else 4) for x in step.terms()
        )

    @property
    def source(self) -> str:
        return self._program.source

    def forward(
        self,
        batch: Batch,
        arguments: Sequence[Array],
        results: Sequence[Array],
        noise: Noise,
        trains: bool,
    ) -> Tape:
        """Runs the loop over time, and returns the tape that `backward` needs.

        `arguments` are the inputs, first states and weights. It writes the output and the last
        states into `results`.
        """
        if len(noise.masks) != self._masks or not all(0 <= x < 1 for x, _ in noise.masks):
            raise ValueError(f"the kernel needs {self._masks} dropout rates, each below 1")
        addresses = self._addresses(arguments, self._argument_sizes(batch))
        addresses += self._addresses(results, self._result_sizes(batch))
        sizes = self._bytes(self._program.tape, batch, trains)
        tape = Tape(batch, noise, trains, (self._tapes if trains else _SCRATCH).lend(sizes))
        self._run(self._library.forward, tape, addresses, self._program.forward_buffers)
        return tape

    def backward(
        self, tape: Tape, d_results: Sequence[Array], d_arguments: Sequence[Array | None]
    ) -> None:
        """Writes the gradients of the forward call's arguments. None stands for an unwanted one."""
        if not tape.trains:
            raise ValueError("the forward call kept nothing for a backward pass")
        step, sizes = self.step, self._argument_sizes(tape.batch)
        states = range(len(step.inputs), len(step.inputs) + len(step.states))
        # The loop needs the states' gradients in any case.
        wanted = [
            np.empty(sizes[n], step.dtype) if each is None and n in states else each
            for n, each in enumerate(d_arguments)
        ]
        addresses = self._addresses(d_results, self._result_sizes(tape.batch))
        addresses += self._addresses(wanted, sizes, may_lack=True)
        self._run(self._library.backward, tape, addresses, self._program.backward_buffers)

    def _argument_sizes(self, batch: Batch) -> list[int]:
        step = self.step
        return [
            *_sizes(step.inputs, batch.padded_steps * batch.size),
            *_sizes(step.states, batch.size),
            *_sizes(step.weights, 1),
        ]

    def _result_sizes(self, batch: Batch) -> list[int]:
        output = _sizes([self.step.output], batch.padded_steps * batch.size)
        return output + _sizes(self.step.states, batch.size)

    def _addresses(
        self, arrays: Sequence[Array], sizes: list[int], may_lack: bool = False
    ) -> list[int]:
        """Checks each array's size, type and contiguity, and returns the addresses; 0 for None."""
        if len(arrays) != len(sizes):
            raise ValueError(f"the kernel takes {len(sizes)} arrays here, not {len(arrays)}")
        for array, size in zip(arrays, sizes):
            if array is None and may_lack:
                continue
            if (array.size, array.dtype) != (size, self.step.dtype) or not array.flags.c_contiguous:
                raise ValueError(
                    f"the kernel needs {size} contiguous values of {self.step.dtype}, and got "
                    f"{array.size} of {array.dtype}"
                )
        return [0 if each is None else each.ctypes.data for each in arrays]

    def _threads(self, batch: Batch) -> int:
        """Returns the most threads to use. OpenMP's own setting may allow fewer."""
        return _CPUS if batch.rows * self._work >= _LEAST_WORK_FOR_THREADS else 1

    def _bytes(self, wanted: list[Buffer], batch: Batch, trains: bool) -> list[int]:
        """Returns the size in bytes of each buffer, for this batch."""
        rows = {
            buffers.ONE: 1,
            buffers.IN_TRAINING: int(trains),
            buffers.BATCH: batch.size,
            buffers.TWO_STEPS: 2 * batch.size,
            buffers.ALL_STEPS: batch.rows,
            buffers.HISTORY: batch.rows if trains else 2 * batch.size,
            buffers.THREADS: self._threads(batch),
        }
        item = np.dtype(self.step.dtype).itemsize
        return [rows[each.rows] * each.stride * item for each in wanted]

    def _run(self, function: Any, tape: Tape, addresses: list[int], own: list[Buffer]) -> None:
        """Lends a C function its `own` buffers, and launches it on the arrays and the tape."""
        batch, dropouts = tape.batch, np.array(tape.noise.masks, np.float64)
        memory = _SCRATCH.lend(self._bytes(own, batch, tape.trains))
        arrays = np.array([*addresses, *tape.memory.addresses, *memory.addresses], np.uintp)
        sizes = batch.steps, batch.padded_steps, batch.size, tape.trains, self._threads(batch)
        tables = (each.ctypes.data for each in (batch.starts, batch.order, dropouts, arrays))
        self._launch(function, ctypes.byref(_Call(*sizes, tape.noise.seed, *tables)))


def _sizes(terms: Sequence[Term], rows: int) -> list[int]:
    return [rows * each.width for each in terms]
