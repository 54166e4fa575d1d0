"""What to deploy, as a sentence."""

from rnnbench.base.units import count_text, figure
from rnnbench.findings.deployment import Deployment, Latency
from rnnbench.findings.words.speedups import error_remark


def deployment_sentence(found: Deployment) -> str:
    limit, latency = f"{1000 * found.limit_s:g} ms", _latency_text(found.latency)
    error = error_remark(found.approximation)
    if not found.meets_limit:
        text = (
            f"Nothing is shown to have a p99 within {limit}{' under load' * found.under_load} for "
            f"{found.network}. Nearest: {found.label} on {found.case}, with {latency}."
        )
    elif found.under_load:
        text = (
            f"Within {limit}, run {found.contender} in {count_text(found.instances, 'process')} of "
            f"{count_text(found.threads, 'thread')}"
            f"{f' at batch {found.batch}' if found.batch else ''} on {found.case}{error}, and plan "
            f"for {figure(found.per_second)} requests/s: {latency}, waiting included. A request is "
            "one call, with no batching by the server."
        )
    else:
        text = (
            f"Within {limit}, deploy {found.label} on {found.case}: {figure(found.per_second)} "
            f"{'samples/s' if found.batch else 'calls/s'}, {latency}{error}."
        )
    if found.undecided:
        rows = count_text(found.undecided, "row")
        text += f" The run ended before {rows} got a p99; try --resume."
    return text


def _latency_text(latency: Latency) -> str:
    if latency.p99 is None:
        return f"a typical call of {figure(latency.typical_ms)} ms"
    bound = f"at most {figure(latency.p99.high)}" if latency.p99.high else "with no upper bound"
    source = f"{latency.samples:,} calls"
    if latency.seconds:
        source = f"{latency.samples:,} requests in {figure(latency.seconds, 2)} s"
    return f"p99 {figure(latency.p99.value)} ms ({bound}, from {source})"
