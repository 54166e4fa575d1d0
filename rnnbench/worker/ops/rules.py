"""Finds the rule that covers an operator. It needs no MXNet."""

from __future__ import annotations

from . import rules_arrays, rules_contrib, rules_math, rules_networks
from .rule import Operator, Rule, matches

RULES = [*rules_networks.RULES, *rules_arrays.RULES, *rules_math.RULES, *rules_math.FALLBACKS]
_LEFT_OUT = {
    "Custom": "it runs Python code that a user registers, and has no kernel of its own",
    "Softmax": "this release's Python function takes no label; try SoftmaxOutput",
    "BatchNorm_v1": "its Python function cannot be given the auxiliary states that it needs",
    "IdentityAttachKLSparseReg": "its Python function cannot be given its auxiliary state",
    "quantized_reshape": "it needs calibrated int8 inputs",
    "quantized_transpose": "it needs calibrated int8 inputs",
}


def rule_for(operator: Operator) -> Rule | None:
    if operator.name in _LEFT_OUT:
        return None
    rules = rules_contrib.RULES if operator.contrib else RULES
    return next((rule for rule in rules if rule.covers(operator)), None)


def why_not(operator: Operator, on_gpu: bool) -> str:
    """Says why the operator cannot be timed on that device, or returns "" if it can."""
    if rule := rule_for(operator):
        is_missing = rule.needs_gpu and not on_gpu
        return "it has a GPU kernel only; try --ctx gpu" if is_missing else ""
    known = rules_contrib.LEFT_OUT if operator.contrib else _LEFT_OUT
    usual = f"no rule makes its arguments ({', '.join(operator.arrays + operator.required)})"
    return next((why for names, why in known.items() if matches(operator.name, names)), usual)
