"""Runs pickled steps at awkward sizes, and saves the results: `kernel_runs.py STEPS RESULTS`.

It needs no MXNet, so it can run under a sanitizer. Each buffer is allocated apart and filled with
NaN, so that a write past one shows, and so does a read of what was never written.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

from rnnbench.kernel import call

LENGTHS = ([3], [5, 0, 2, 5, 1, 4, 4], [0, 0], [2] * 53, [*range(1, 27)])


def lend_apart(_, sizes):
    memory = call._Memory()
    memory.arrays = [np.full(size, 255, np.uint8) for size in sizes]
    memory.addresses = [each.ctypes.data for each in memory.arrays]
    return memory


def results(kernel, lengths):
    batch, numbers = call.Batch(max(lengths) + 1, len(lengths), lengths), np.random.default_rng(0)
    argument_sizes, result_sizes = kernel._argument_sizes(batch), kernel._result_sizes(batch)

    def drawn(sizes):
        return [numbers.uniform(-0.1, 0.1, size).astype(kernel.step.dtype) for size in sizes]

    def blank(sizes):
        return [np.full(size, np.nan, kernel.step.dtype) for size in sizes]

    arguments, noise = drawn(argument_sizes), call.Noise(5, [(0.5, 2)] * len(kernel.step.masks()))
    inferred, trained, gradients = blank(result_sizes), blank(result_sizes), blank(argument_sizes)
    kernel.forward(batch, arguments, inferred, noise, trains=False)
    tape = kernel.forward(batch, arguments, trained, noise, trains=True)
    kernel.backward(tape, drawn(result_sizes), [None] * len(arguments))
    kernel.backward(tape, drawn(result_sizes), gradients)
    return [*inferred, *trained, *gradients]


if __name__ == "__main__":
    call._Pool.lend = lend_apart
    call.Kernel._threads = lambda *_: 8
    kernels = map(call.Kernel, pickle.loads(Path(sys.argv[1]).read_bytes()))
    found = [array for kernel in kernels for each in LENGTHS for array in results(kernel, each)]
    Path(sys.argv[2]).write_bytes(pickle.dumps(found))
