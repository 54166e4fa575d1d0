"""The kernel's own exp, tanh and sigmoid, against NumPy's in extended precision."""

import numpy as np
import pytest

from rnnbench.kernel.call import Batch, Kernel, Noise
from rnnbench.kernel.terms import Step, apply, given, joined

FUNCTIONS = {
    "exp": np.exp,
    "expm1": np.expm1,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}
WIDTH = 37


@pytest.mark.usefixtures("own_cache")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_they_are_right_to_a_few_units_of_rounding_from_tiny_to_infinite_values(dtype):
    limits, x = np.finfo(dtype), given(WIDTH)
    sizes = np.concatenate(
        [np.geomspace(limits.tiny, limits.max / 2, 5000), np.linspace(0, 800, 80000)]
    )
    values = np.concatenate([sizes, -sizes, [np.inf, -np.inf, np.nan, limits.max]]).astype(dtype)
    values = np.resize(values, (len(values) // WIDTH + 1, WIDTH))
    kernel = Kernel(Step(dtype, [x], [], [], joined([apply(name, x) for name in FUNCTIONS]), []))
    output = np.empty((len(values), len(FUNCTIONS), WIDTH), dtype)
    kernel.forward(Batch(1, len(values)), [values], [output], Noise(), trains=False)
    for number, function in enumerate(FUNCTIONS.values()):
        wanted = function(values.astype(np.longdouble)).astype(dtype)
        np.testing.assert_allclose(output[:, number], wanted, rtol=4 * limits.eps, atol=limits.tiny)
