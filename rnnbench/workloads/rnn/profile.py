"""Sorts the operators of an RNN call into kinds of work."""

import re

from rnnbench.results.profiled import ProfileEntry
from rnnbench.results.rows import Row
from rnnbench.worker.task import OperatorTime
from rnnbench.workloads.base import ENGINE_WRAPPERS
from rnnbench.workloads.rnn import operator_kinds

MATRIX = "matrix products"
ELEMENTWISE = "elementwise"
PREPARATION = "weight preparation"
MOVEMENT = "data movement"
OTHER = "other operators"
CATEGORIES = (MATRIX, ELEMENTWISE, PREPARATION, MOVEMENT, OTHER)
"""The kinds of work, under the names that profiles store."""
NAMES = {ELEMENTWISE: "gate arithmetic", PREPARATION: "preparing weights"}
"""The names that people read, where they differ."""

_FUSED_KERNEL = re.compile(r"(_backward_)?(RNN|_npx_rnn|LSTM|GRU)|aten::(mkldnn|_cudnn)_rnn.*")


def _category(operator: str, fused: bool) -> str:
    name = operator_kinds.plain_name(operator)
    if _FUSED_KERNEL.fullmatch(operator) or name in operator_kinds.PRODUCTS:
        return MATRIX
    # Beside MXNet's fused kernel, only the weights are reshaped and joined, and their gradient cut.
    if fused and re.search("reshape|concat", name):
        return PREPARATION
    if name in operator_kinds.MOVES:
        return MOVEMENT
    return ELEMENTWISE if name in operator_kinds.ARITHMETIC else OTHER


def breakdown(operators: list[OperatorTime], primitives: list[OperatorTime]) -> list[ProfileEntry]:
    """Sorts a profile into kinds of work, and splits the fused kernel by oneDNN's trace."""
    concatenates = any("rnn_param_concat" in each.name for each in operators)
    entries = [
        ProfileEntry(name, _category(name, concatenates), ms, calls)
        for name, ms, calls in operators
        if not ENGINE_WRAPPERS.search(name)
    ]
    kernels = [entry for entry in entries if _FUSED_KERNEL.fullmatch(entry.operator)]
    recurrence = [each for each in primitives if each.name == "rnn"]
    if not kernels or not recurrence:
        return entries
    # A profiler sees one operator; oneDNN's trace says how much of it is the recurrence.
    inside = recurrence[0].milliseconds
    rest = max(sum(entry.ms for entry in kernels) - inside, 0.0)
    name = min((entry.operator for entry in kernels), key=len)
    calls = sum(entry.calls for entry in kernels)
    return [
        ProfileEntry(f"{name}: oneDNN recurrence", MATRIX, inside, recurrence[0].calls),
        ProfileEntry(f"{name}: copying and reordering", PREPARATION, rest, calls),
        *(entry for entry in entries if entry not in kernels),
    ]


def why_not_divisible(row: Row) -> str:
    """Says why the row's profile cannot tell the causes of a gap apart, or returns ""."""
    variant, kernel = row.contender.plain_variant, row.measurement.kernel
    if row.run.procedure.ctx != "cpu":
        return "rnnbench divides a call's time only on a CPU"
    if variant in ("unfused", "hoisted"):
        return ""
    if variant not in ("fused", "packed", "native"):
        return f"a profile of {variant} does not separate them"
    return "" if kernel == "onednn" else f"the {kernel} kernel does all its work in one operator"
