"""Random operators. As in MXNet, no gradient passes through a draw."""

from __future__ import annotations

from ....ir.nodes import Node
from ....ir.operator_table import SAMPLER_PARAMETERS, SAMPLERS
from ..translator import Translator, listed, number, translates
from .shapes import shape_of

_FORMULAS = {
    "uniform": "{0} + ({1} - {0}) * torch.rand_like({0})",
    "normal": "{0} + {1} * torch.randn_like({0})",
    "exponential": "torch.empty_like({0}).exponential_() / {0}",
    "gamma": "sample_gamma({0}, {1})",
    "poisson": "torch.poisson({0})",
    "negative_binomial": "torch.poisson(sample_gamma({0}, (1 - {1}) / {1}))",
    "generalized_negative_binomial": (
        "torch.poisson({0}.where({1} == 0, sample_gamma(1 / {1}, {0} * {1})))"
    ),
}


@translates(*SAMPLERS)
def _sampler(b: Translator, node: Node, *inputs: str) -> str:
    kind, draws = SAMPLERS[node.op], node.integers("shape")
    defaults = SAMPLER_PARAMETERS[kind]
    if node.op.startswith("_sample"):
        # Each element of the inputs gives the parameters for its own draws.
        spread = f"[..., {listed([None] * len(draws))}].expand(*{inputs[0]}.shape, {listed(draws)})"
        texts = [f"{x}.detach(){spread if draws else ''}" for x in inputs]
        if node.inputs[0].dtype != node.dtype:
            texts = [b.cast(each, node.dtype) for each in texts]
    else:
        shape = f"{inputs[0]}.shape" if "like" in node.op else f"[{shape_of(node, inputs)}]"
        values = (number(node.number(*each)) for each in defaults.items())
        texts = [b.new("full", f"{shape}, {value}", node.dtype) for value in values]
    return _FORMULAS[kind].format(*map(b.let, texts, defaults))


@translates("_sample_multinomial")
def _multinomial(b: Translator, node: Node, chances: str) -> list[str]:
    call = f"sample_classes({listed([chances, *node.integers('shape')])})"
    chosen, logs = b.function.assign(call, "samples", "log_probabilities")
    return [b.cast(chosen, node.dtype), logs]
