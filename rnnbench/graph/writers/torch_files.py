"""The `torch` format. `torch_source` writes the code, and this tries and stores it."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterator, Sequence

import numpy as np
import torch

from ..ir.axes import size_limits
from ..ir.errors import Unsupported
from ..ir.nodes import Array, Program, Run
from ..ir.shapes import annotate
from ..ir.sizes import Shapes, Sizes
from . import FORMATS, Interface, literal
from .torch_network import TorchNetwork, as_array, as_list
from .torch_source.module import Generated, SizeCheck, as_file, generate

SOURCE, WEIGHTS = FORMATS["torch"].files


def network_of(program: Program, training: bool, device: Any = "cpu") -> TorchNetwork:
    """For a graph that is not handed over, and so need not refuse any size."""
    annotate(program.graph)
    interface = Interface(program.graph.input_names(), [], Sizes(program.graph))
    network = TorchNetwork(
        generate(program, interface), program, interface.inputs, training, device
    )
    network.unfreeze()
    return network


class TorchFiles:
    runs_in_mxnet, trains = False, True

    def __init__(self, ctx: Any) -> None:
        """It is checked on the CPU."""

    def contents(self, program: Program, interface: Interface) -> dict[str, bytes]:
        try:
            from safetensors.numpy import save
        except ImportError:
            raise Unsupported(
                "safetensors is not installed; run `pip install safetensors`"
            ) from None

        def find_checks(generated: Generated) -> list[SizeCheck]:
            return list(
                _checks(
                    TorchNetwork(generated, program, interface.inputs, False),
                    program,
                    interface.sizes,
                )
            )

        generated = generate(program, interface, find_checks)
        self._written = generated, program, interface.inputs
        arrays = {
            key: np.array(each.values, order="C") for key, each in generated.parameters.items()
        }
        return {SOURCE: as_file(generated.source).encode(), WEIGHTS: save(arrays)}

    def lines(self, folder: str, names: list[str]) -> list[str]:
        path = literal(str(Path(folder, SOURCE)))
        return ["import runpy", f'model = runpy.run_path({path})["load"]()']

    def call(self, made: dict[str, Any], inputs: dict[str, Array]) -> Sequence[Array]:
        with torch.no_grad():
            return list(map(as_array, as_list(made["model"](*map(torch.tensor, inputs.values())))))

    def in_memory(self, program: Program) -> Run:
        return network_of(program, False).run

    def trainer(self, program: Program | None) -> TorchNetwork:
        if program:
            return network_of(program, True)
        network = TorchNetwork(*self._written, True)
        network.unfreeze()
        network.fix_dropout()
        return network


def _checks(network: TorchNetwork, program: Program, sizes: Sizes) -> Iterator[SizeCheck]:
    """For the sizes that the original refuses, unless PyTorch refuses them by itself."""
    variables = program.graph.variables()

    def takes(shapes: Shapes) -> bool:
        try:
            network.run({name: np.ones(x, variables[name].dtype) for name, x in shapes.items()})
        except Exception:  # PyTorch's errors have no common type
            return False
        return True

    can_tell, free = takes(sizes.example), sizes.free_axes()
    for group, low, high in size_limits(sizes):
        smaller = (sizes.resized(group, size) for size in {1, low - 1} if 0 < size < low)
        if high or not can_tell or any(map(takes, smaller)):
            yield SizeCheck(*group[0], low, high)
    for name, shape in sizes.example.items():
        for axis, size in (x for x in enumerate(shape) if (name, x[0]) not in free):
            others = {1, size - 1, size + 1, 2 * size} - {0, size}
            # Alone, and together with every other fixed axis of this size, as a batch changes.
            equal = [(k, n) for k, x in sizes.example.items() for n, _ in enumerate(x)]
            equal = [x for x in equal if sizes.size(x) == size and x not in free and x[1] == axis]
            groups = [[(name, axis)], *([equal] if equal[1:] and equal[0] == (name, axis) else [])]
            if not can_tell or any(takes(sizes.resized(x, n)) for x in groups for n in others):
                yield SizeCheck(name, axis, size, size)
