"""Kernels on their own: their sizes, their threads, other CPUs' vectors, and the sanitizers."""

import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from needs import ROOT
from running import cli

from rnnbench.base.mxnet_api import mx
from rnnbench.gluon.kernel_loop import LoweredCell
from rnnbench.kernel.call import Batch, Kernel, Noise
from rnnbench.kernel.terms import Matrix, Step, given, product

pytestmark = pytest.mark.usefixtures("own_cache")
SANITIZERS = "gcc -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"


def dense(inputs, outputs, is_transposed=False):
    x, weight = given(inputs), given(inputs * outputs)
    output = product(x, Matrix(weight, inputs, outputs, is_transposed))
    return Step("float32", [x], [], [weight], output, [])


@pytest.mark.parametrize(
    ("inputs", "outputs", "is_transposed"), [(1100, 67, False), (49, 530, True)]
)
def test_products_that_span_several_blocks_are_numpys(inputs, outputs, is_transposed):
    numbers, kernel = np.random.default_rng(0), Kernel(dense(inputs, outputs, is_transposed))
    shapes = (611, inputs), (inputs, outputs), (611, outputs)
    x, weight, d_y = (numbers.normal(size=shape).astype("float32") for shape in shapes)
    stored = np.ascontiguousarray(weight if is_transposed else weight.T)
    y, d_x, d_stored = map(np.empty_like, (d_y, x, stored))
    kernel.backward(
        kernel.forward(Batch(47, 13), [x, stored], [y], Noise(), True), [d_y], [d_x, d_stored]
    )
    d_weight = d_stored if is_transposed else d_stored.T
    for got, wanted in ((y, x @ weight), (d_x, d_y @ weight.T), (d_weight, x.T @ d_y)):
        np.testing.assert_allclose(got, wanted, atol=3e-4)


def test_arrays_and_lengths_that_do_not_fit_never_reach_the_kernel():
    kernel, batch = Kernel(dense(3, 2)), Batch(4, 5)
    x, weight, y = (np.zeros(size, "float32") for size in (60, 6, 40))
    for arguments in ([x[:59], weight], [x, weight.astype(float)], [x.repeat(2)[::2], weight], [x]):
        with pytest.raises(ValueError, match="the kernel"):
            kernel.forward(batch, arguments, [y], Noise(), False)
    with pytest.raises(ValueError, match="kept nothing"):
        kernel.backward(kernel.forward(batch, [x, weight], [y], Noise(), False), [y], [x, weight])
    for lengths in ([5, 1], [-1, 1], [1]):
        with pytest.raises(ValueError, match="from 0 to 4"):
            Batch(4, 2, lengths)


def steps(random_seeds):
    examples = runpy.run_path(str(ROOT / "scripts/example_cells.py"))
    random_cell = runpy.run_path(str(ROOT / "scripts/random_cells.py"))["RandomCell"]
    # The first two have enough weights for the threads to share each product.
    cells = [
        examples["LayerNormLSTM"](259),
        mx.gluon.rnn.ZoneoutCell(examples["contrib_lstmp"](131), 0.1, 0.1),
    ]
    cells += [random_cell(str(seed), 19) for seed in random_seeds]
    return [LoweredCell(cell, (19,), "float32").step for cell in cells]


def run_apart(steps, **variables):
    Path("steps").write_bytes(pickle.dumps(steps))
    command = [ROOT / "tests/support/kernel_runs.py", "steps", "results"]
    done = cli(command, [sys.executable], **variables)
    return (
        pickle.loads(Path("results").read_bytes()) if done.returncode == 0 else None
    ), done.stderr


def assert_close(got, wanted):
    for a, b in zip(got, wanted, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4 * max(np.abs(b).max(), 1e-3), equal_nan=False)


@pytest.mark.slow
@pytest.mark.parametrize("processor", ["native", "haswell", "x86-64"])
def test_results_depend_neither_on_the_threads_nor_on_the_width_of_vectors(processor):
    alone, _ = run_apart(steps([]), OMP_NUM_THREADS="1")
    assert_close(run_apart(steps([]), OMP_NUM_THREADS="3", CC=f"gcc -march={processor}")[0], alone)


@pytest.fixture
def sanitized():
    library = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    return {"CC": SANITIZERS, "LD_PRELOAD": library, "ASAN_OPTIONS": "detect_leaks=0"}


@pytest.mark.slow
def test_the_sanitizers_find_nothing(sanitized):
    found, errors = run_apart(steps(range(4)), OMP_NUM_THREADS="2", **sanitized)
    assert errors == "" and all(np.isfinite(each).all() for each in found)


@pytest.mark.slow
def test_the_sanitizers_find_a_planted_overflow(sanitized):
    step = dense(3, 2)
    too_long = step.output.detail._replace(outputs=3)
    found, errors = run_apart(
        [step._replace(output=product(step.inputs[0], too_long))], **sanitized
    )
    assert found is None and "heap-buffer-overflow" in errors
