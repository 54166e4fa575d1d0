"""The `mxnet` format: a graph and its weights, as `SymbolBlock.imports` and a Module load them."""

from __future__ import annotations

import struct
from pathlib import Path
from typing import Any, Mapping, Sequence

import numpy as np

from rnnbench.base.arrays import Array
from rnnbench.base.mxnet_api import gluon_array, mx
from rnnbench.base.notes import WITHOUT_STATIC_SHAPE

from ..ir.nodes import Program, Runner
from ..ir.operators import allows_static_shape
from ..ir.shapes import symbol_of
from ..readers.saved import PARAMS_MAGIC
from ..rewrite.guards import with_counted_reshapes
from ..runtime.network import Network, for_gluon
from . import FORMATS, Interface, literal

GRAPH, WEIGHTS = FORMATS["mxnet"].files
_RESTORE_BOOL = "import numpy; numpy.bool = bool  # MXNet needs this under NumPy 1.24 and later"


class MxnetFiles:
    runs_in_mxnet, trains = True, False

    def __init__(self, ctx: Any) -> None:
        self._ctx = ctx

    def contents(self, program: Program, interface: Interface) -> dict[str, bytes]:
        self._static_shape = allows_static_shape(program.graph)
        if interface.sizes.may_overrun():
            program = Program(with_counted_reshapes(program.graph), program.weights)
        return dict(zip((GRAPH, WEIGHTS), graph_and_weights(program)))

    def lines(self, folder: str, names: list[str]) -> list[str]:
        graph, weights = (literal(str(Path(folder, each))) for each in (GRAPH, WEIGHTS))
        ctx = "" if self._ctx == mx.cpu() else f", ctx=mx.{self._ctx}"
        lines = [_RESTORE_BOOL] if np.lib.NumpyVersion(np.__version__) >= "1.24.0" else []
        return [
            *lines,
            "import mxnet as mx",
            f"net = mx.gluon.SymbolBlock.imports({graph}, {literal(names)}, {weights}{ctx})",
            "net.hybridize(static_alloc=True, static_shape=True)"
            if self._static_shape
            else f"net.hybridize(static_alloc=True)  # {WITHOUT_STATIC_SHAPE}",
        ]

    def call(self, made: dict[str, Any], inputs: dict[str, Array]) -> Sequence[Array]:
        outputs = made["net"](*(gluon_array(each, self._ctx) for each in inputs.values()))
        return [x.asnumpy() for x in (outputs if isinstance(outputs, list) else [outputs])]

    def in_memory(self, program: Program) -> Runner:
        return Network(program, self._ctx, False, static=True).run


def graph_and_weights(program: Program) -> tuple[bytes, bytes]:
    """Returns the contents of the symbol's JSON file and of the `.params` file."""
    symbol, variables = symbol_of(for_gluon(program.graph)), program.graph.variables()
    auxiliary = set(symbol.list_auxiliary_states())
    arrays = {
        ("aux:" if name in auxiliary else "arg:") + name: array
        for name, array in program.weights.items()
        if name in variables
    }
    return symbol.tojson().encode(), _params_file(arrays)


def _params_file(arrays: Mapping[str, Array]) -> bytes:
    """Returns the bytes that `mx.nd.save` would write.

    `mx.nd.save` itself would not say why a write failed, as on a full disk.
    """
    count = struct.pack("<Q", len(arrays))
    records = [gluon_array(x, mx.cpu()).__getstate__()["handle"] for x in arrays.values()]
    names = [struct.pack("<Q", len(name)) + name for name in map(str.encode, arrays)]
    return b"".join([PARAMS_MAGIC, bytes(8), count, *records, count, *names])
