"""The `torch` format: stores and runs the code that `torch_source` writes."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Sequence

import numpy as np
import torch

from rnnbench.base.arrays import Array
from rnnbench.base.errors import Unsupported

from ..ir.nodes import Program, Runner
from ..ir.shapes import annotate
from ..ir.sizes import Sizes
from ..runtime.torch_network import TorchNetwork, as_array, as_list
from . import FORMATS, Interface, literal
from .torch_source.module import as_file, generate

SOURCE, WEIGHTS = FORMATS["torch"].files


def network_of(program: Program, training: bool, device: Any = "cpu") -> TorchNetwork:
    """Returns the graph as a PyTorch network in memory, without checks of its inputs' sizes."""
    annotate(program.graph)
    interface = Interface(program.graph.input_names(), [], Sizes(program.graph))
    return TorchNetwork(generate(program, interface), program, interface.inputs, training, device)


class TorchFiles:
    runs_in_mxnet, trains = False, True

    def __init__(self, ctx: Any) -> None:
        """Ignores the context, since the module is checked on the CPU."""

    def contents(self, program: Program, interface: Interface) -> dict[str, bytes]:
        try:
            from safetensors.numpy import save
        except ImportError:
            raise Unsupported(
                "safetensors is not installed; run `pip install safetensors`"
            ) from None

        generated = generate(program, interface, is_handed_over=True)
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

    def in_memory(self, program: Program) -> Runner:
        return network_of(program, False).run

    def trainer(self, program: Program | None) -> TorchNetwork:
        if program:
            return network_of(program, True)
        network = TorchNetwork(*self._written, True)
        network.fix_dropout()
        return network
