"""Measures the promises about time and scale that a test cannot assert on a noisy machine.

    .venv/bin/python scripts/acceptance.py [CHECK...]

All checks take about half an hour on 2 cores. Run nothing else meanwhile.
"""

import itertools
import math
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from harness import RNNBENCH, ours, timed
from msgspec.structs import replace

import rnnbench
from rnnbench.measure.execution import pass_rules
from rnnbench.measure.execution.case_workers import CaseWorkers
from rnnbench.results import stats, store
from rnnbench.results.model import Contender
from rnnbench.worker.rnn.spec import RnnSpec
from rnnbench.workloads.rnn.cases import make_case

# Every second reading of the clock ends a call. It waits until the call has taken 15% longer.
SLOWER_CALLS = """
import time
read, starts = time.perf_counter_ns, []
def slower():
    if not starts:
        starts.append(read())
        return starts[0]
    end = read() + 0.15 * (read() - starts.pop())
    while read() < end: pass
    return read()
time.perf_counter_ns = slower
"""
# Linux starts a child's peak memory at its parent's, so the parent must be a small process.
PEAK_OF_CHILD = """
import resource, subprocess, sys
done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
assert done.returncode in (0, 1)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def neighbours() -> Iterator[str]:
    """Does a variant's time change when all others take turns with it?

    Short runs of each kind alternate, and each pair gives one value, so that the drift between
    runs is in the interval.
    """
    case, logs = {"shape": "4,25,512", "mode": "inference", "verify": False}, []
    with mock.patch.multiple(pass_rules, PASSES=1, FEWEST_PASSES=1):
        for pair in range(24):
            times = {
                variants: ours(**case, variants=variants, seed=pair).record(variant="fused")
                for variants in ("fused", "all")[:: -1 if pair % 2 else 1]
            }
            logs.append(math.log(times["all"]["time_ms"] / times["fused"]["time_ms"]))
    ratio = stats.estimate(logs)
    yield "fused among all variants takes {:.3f}x ({:.3f}-{:.3f}) its time alone".format(*ratio)


def neighbours_in_one_worker() -> Iterator[str]:
    """The same question without the drift, or any difference between processes.

    Each turn that `fused` takes among the others is followed by three of its own, and compared
    with the last of those. Each pass gives one value.
    """
    call_worker, passes = CaseWorkers.request, {}

    def and_alone(session: CaseWorkers, who: Contender, method: str, **arguments: int) -> object:
        answer = call_worker(session, who, method, **arguments)
        if who.variant == "fused" and "lead_in" in arguments:
            *_, alone = (call_worker(session, who, method, **arguments) for _ in range(3))
            ratio = statistics.median(answer) / statistics.median(alone)
            passes.setdefault(session, []).append(math.log(ratio))
        return answer

    with mock.patch.object(CaseWorkers, "request", and_alone):
        for seed in range(4):
            ours(shape="4,25,512", mode="inference", variants="all", verify=False, seed=seed)
    ratio = stats.estimate([statistics.median(logs) for logs in passes.values()])
    yield "in one worker: {:.3f}x ({:.3f}-{:.3f}), from {} passes".format(*ratio, len(passes))


def gate() -> Iterator[str]:
    case = {"shape": "1,150,256", "mode": "inference"}
    static = [ours(**case) for _ in range(20)]
    off = [ours(**case, hybridize="off") for _ in range(3)]
    for what, pairs in (
        ("identical runs", list(zip(static[::2], static[1::2], strict=True))),
        ("static against off", [(old, new) for old in static for new in off]),
    ):
        tripped = sum(rnnbench.compare(*pair, fail_slower="10%").tripped for pair in pairs)
        yield f"{what}: {tripped} of {len(pairs)} pairs trip --fail-slower 10%"


def paired_gate() -> Iterator[str]:
    """The slowdown is planted by a module that Python loads at start-up, in one setting alone."""
    case = {"shape": "4,25,256", "mode": "inference", "variants": "fused"}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").write_text(SLOWER_CALLS)
        for what, env in (
            ("a planted 15% slowdown", {"PYTHONPATH": folder}),
            ("an inert variable", {"INERT": "1"}),
        ):
            options = {"env": env, "fail_slower": "5%", "precision": "2%", "budget": "40s"}
            tripped = sum(ours(**case, **options, seed=n).gate.tripped for n in range(10))
            yield f"{what}: {tripped} of 10 runs trip --fail-slower 5%"


def budgets() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        many = Path(folder, "many.csv")
        sizes = itertools.product(range(1, 26), range(1, 21), range(8, 168, 8))
        many.write_text("batch,steps,hidden\n" + "".join(f"{b},{t},{h}\n" for b, t, h in sizes))
        five = "--variants fused,unfused,packed,native,foreach"
        for budget, options in (
            (20, "--shape 64,50,500 --precision 1%"),
            (30, f"--shapes {many}"),
            (170, f"--shape 1..32,35,64,256 --layers 2 {five}"),
        ):
            output = f"{folder}/{budget}"
            seconds, _ = _usage(
                [*RNNBENCH, *options.split(), f"--budget={budget}", f"--output={output}"]
            )
            records = rnnbench.load(output).records()
            done = sum(x["variant"] == "fused" and bool(x["speedup_low"]) for x in records)
            cases = len({record["case_id"] for record in records})
            yield f"budget {budget} s: a speedup for {done} of {cases} cases in {seconds:.1f} s"


def _usage(command: list[str]) -> tuple[float, float]:
    """Seconds and peak MB."""
    seconds, kilobytes = timed([sys.executable, "-c", PEAK_OF_CHILD, *command])
    return seconds, int(kilobytes) / 1024


def scale() -> Iterator[str]:
    """`report` on one real case's samples, copied under many shapes."""
    run, costs = ours(shape="4,5,64", mode="inference")._run, []
    for count in (200, 2000):
        specs = (
            RnnSpec("lstm", "inference", 1 + n % 40, 25, *[8 + n // 40] * 2) for n in range(count)
        )
        cases = [replace(run.cases[0], case=make_case(spec)) for spec in specs]
        with tempfile.TemporaryDirectory() as folder:
            store.RunFolder(Path(folder)).save(replace(run, cases=cases))
            costs.append(_usage([*RNNBENCH, "report", folder]))
        yield "report on {} cases: {:.1f} s, {:.0f} MB".format(count, *costs[-1])
    yield "ratios: {:.1f}x the time, {:.1f}x the memory".format(
        *(b / a for a, b in zip(*costs, strict=True))
    )


def rewriting() -> Iterator[str]:
    """From a saved graph's text to the fused graph, at two lengths, in turn."""
    from rnnbench.base.mxnet_api import mx
    from rnnbench.graph.readers import loading, saved
    from rnnbench.graph.rewrite import variants

    def seconds(text: bytes, steps: int) -> float:
        start = time.perf_counter()
        model = loading.complete(
            saved.read_graph(text, "", ())[0], None, {"data": (1, steps, 8)}, {}
        )
        fused = variants.fused(variants.Program(model.graph, model.weights), False)
        assert len(fused.graph.nodes()) < 20
        return time.perf_counter() - start

    cell, data = mx.gluon.rnn.LSTMCell(8), mx.sym.var("data")
    texts = {
        n: cell.unroll(n, data, merge_outputs=True)[0].tojson().encode() for n in (1000, 10000)
    }
    rounds = [[seconds(text, steps) for steps, text in texts.items()] for _ in range(3)]
    short, long = map(statistics.median, zip(*rounds, strict=True))
    yield f"1,000 steps: {short:.2f} s; 10,000 steps: {long:.2f} s, {long / short:.1f}x"


def stopping() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        seconds, _ = _usage([*RNNBENCH, "--shape=4096,100000,8192", f"--output={folder}/huge"])
        yield f"a shape far too large is refused in {seconds:.1f} s"
        for stop in (signal.SIGINT, signal.SIGTERM):
            command = [*RNNBENCH, "--preset=deepbench", f"--output={folder}/{stop.name}"]
            with subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as process:
                time.sleep(15)
                start = time.perf_counter()
                process.send_signal(stop)
            yield f"{stop.name} ends a run in {time.perf_counter() - start:.1f} s"


if __name__ == "__main__":
    checks = {
        check.__name__: check
        for check in (
            neighbours,
            neighbours_in_one_worker,
            gate,
            paired_gate,
            budgets,
            scale,
            rewriting,
            stopping,
        )
    }
    if set(sys.argv[1:]) - set(checks):
        sys.exit(f"{__doc__}\nThe checks are {', '.join(checks)}.")
    for name in sys.argv[1:] or checks:
        for line in checks[name]():
            print(line, flush=True)
