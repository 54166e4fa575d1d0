"""The `core` suite: ten operators at three sizes each."""

from typing import Any, NamedTuple

_CUBES = (128, 256, 512)


class SuiteEntry(NamedTuple):
    operator: str
    shape: tuple[int, ...]
    params: dict[str, Any]


def core() -> list[SuiteEntry]:
    cubes = [(side, (side,) * 3) for side in _CUBES]
    convolutions = [((16,) * 5, 8, 3), ((32, 32, 16, 16, 16), 16, 5), ((32,) * 5, 16, 7)]
    products = [(10, 20, 30, 40), (20, 40, 50, 60), (40, 60, 70, 80)]
    entries: list[tuple[str, tuple[int, ...], dict[str, Any]]] = [
        *(("Reshape", cube, {"shape": (n, 2 * n, -1)}) for n, cube in cubes),
        *(("SwapAxis", (n // 2, n, n // 2), {"dim1": 1, "dim2": 2}) for n in _CUBES),
        *(("Activation", cube, {"act_type": "relu"}) for _, cube in cubes),
        *(("BatchNorm", cube, {}) for _, cube in cubes),
        *(("broadcast_add", cube, {"rhs": cube}) for _, cube in cubes),
        *(("masked_softmax", cube, {}) for _, cube in cubes),
        *(
            ("Convolution", shape, {"num_filter": filters, "kernel": (kernel,) * 3})
            for shape, filters, kernel in convolutions
        ),
        *(
            ("slice", cube, {"begin": (cut,) * 3, "end": (n - cut,) * 3})
            for (n, cube), cut in zip(cubes, (32, 64, 96), strict=True)
        ),
        *(
            ("FullyConnected", (n,) * 4, {"num_hidden": units, "flatten": False})
            for n, units in ((20, 30), (60, 60), (90, 90))
        ),
        *(("batch_dot", (b, b, b, m, k), {"rhs": (b, b, b, k, n)}) for b, m, k, n in products),
    ]
    return [SuiteEntry(*entry) for entry in entries]
