"""Measures `--mixed` against a plain loop, and what we hand over against what it replaces.

    .venv/bin/python scripts/mixed_traffic.py speed    # --mixed against the loop, in an hour
    .venv/bin/python scripts/mixed_traffic.py gains    # pack, layerwise and hoist, in an hour
    .venv/bin/python scripts/mixed_traffic.py memory   # resident memory over 2,000 calls

Run nothing else beside the first two. It exits with 1 if a figure misses its target.

A process has a speed of its own: in training, cells can take twice as long in one as in the next,
through page faults. So every speed is a geometric mean over many processes.
"""

import argparse
import contextlib
import itertools
import json
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from harness import environment, ours

LOOP = [sys.executable, str(Path(__file__).with_name("changing_loop.py"))]
REPLACES = {"packed": "fused", "layerwise": "fused", "hoisted": "unfused"}
AGREEMENT, LEAST_GAIN, PACKED_GAIN = 0.15, 0.95, 1.5
LOOPS_IN_A_REPEAT = 5
"""How many fresh plain loops take turns with each `--mixed` run."""
SHORTEST_TURN_S = 0.03
"""A turn's first call finds cold caches, so quick calls come in turns of at least this long."""
MOST_GROWTH = 1.1
"""Memory counts as bounded if the second half of the calls adds at most a tenth to its peak."""
Shapes = list[tuple[int, int]]
Ask = Callable[[Shapes], list[float]]


class Traffic(NamedTuple):
    cell: str
    hidden: int
    ranges: str
    """Batch and steps as `--shape` takes them, or nothing for the skewed log."""
    layers: int = 1

    def shapes(self) -> Shapes:
        """Returns all that is drawn from. The log has mostly short, single requests."""
        if self.ranges:
            ends = [[int(x) for x in text.split("..")] for text in self.ranges.split(",")]
            return list(itertools.product(*(range(x[0], x[-1] + 1) for x in ends)))
        draw = random.Random(0)
        batches = draw.choices([1, 2, 4, 8, 16], [60, 20, 10, 6, 4], k=10_000)
        return [(x, min(2 + int(draw.lognormvariate(2.7, 0.7)), 200)) for x in batches]


TRAFFIC = {
    "server": Traffic("gru", 256, "1..32,20..200"),
    "deep": Traffic("gru", 256, "1..32,20..200", layers=2),
    "lengths": Traffic("lstm", 128, "8,20..200"),
    "single": Traffic("lstm", 512, "1,5..60"),
    "batches": Traffic("lstm", 256, "1..64,25"),
    "small": Traffic("gru", 64, "1..8,5..40"),
    "log": Traffic("lstm", 128, ""),
}


@contextlib.contextmanager
def plain_loop(variant: str, traffic: Traffic, mode: str) -> Iterator[Ask]:
    """Starts a loop, which is stopped between its turns, since idle thread pools spin."""
    command = [*LOOP, variant, traffic.cell, str(traffic.hidden), str(traffic.layers), mode]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment()) as loop:

        def ask(shapes: Shapes) -> list[float]:
            loop.send_signal(signal.SIGCONT)
            print(json.dumps(shapes), file=loop.stdin, flush=True)
            answer = loop.stdout.readline() or sys.exit(f"the loop of {variant} failed")
            loop.send_signal(signal.SIGSTOP)
            return json.loads(answer)

        try:
            yield ask
        finally:
            loop.kill()


def loop_seconds(
    traffic: Traffic, mode: str, variants: list[str], seed: int, seconds: float
) -> dict[str, float]:
    """Runs a fresh loop of each variant in turns, on the same draws. Returns each one's total.

    The first third of the turns is left out, as a warm-up.
    """
    draw, shapes, turns = random.Random(seed), traffic.shapes(), []
    with contextlib.ExitStack() as stack:
        loops = {x: stack.enter_context(plain_loop(x, traffic, mode)) for x in variants}
        first = draw.choices(shapes, k=1)
        for ask in loops.values():
            ask(first)
        end, calls = time.monotonic() + seconds, 4
        while time.monotonic() < end or len(turns) < 3:
            drawn = draw.choices(shapes, k=calls)
            turns.append({x: loops[x](drawn)[0] for x in draw.sample(variants, len(variants))})
            if min(turns[-1].values()) < SHORTEST_TURN_S:
                calls += 4
    return {x: sum(turn[x] for turn in turns[len(turns) // 3 :]) for x in variants}


def gain(loops: list[dict[str, float]], variant: str, over: str) -> float:
    return statistics.geometric_mean(each[over] / each[variant] for each in loops)


def mixed_speedup(traffic: Traffic, mode: str, seed: int) -> float:
    """Returns the speedup of `fused` over `unfused` from one `--mixed` run of five passes."""
    options = {"cell": traffic.cell, "mode": mode, "mixed": True, "precision": "none", "seed": seed}
    options["layers"] = traffic.layers
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as log:
        if traffic.ranges:
            options["shape"] = f"{traffic.ranges},{traffic.hidden}"
        else:
            rows = (f"{batch},{steps},{traffic.hidden}" for batch, steps in traffic.shapes())
            print("batch,steps,hidden", *rows, sep="\n", file=log, flush=True)
            options["shapes"] = log.name
        return ours(**options).record(variant="fused")["speedup"]


def report(where: str, what: str, target: str, figure: str, is_met: bool) -> bool:
    print(
        f"| {where} | {what} | {target} | {figure} | {'met' if is_met else 'MISSED'} |", flush=True
    )
    return is_met


def title(name: str, mode: str) -> str:
    traffic = TRAFFIC[name]
    depth = f" {traffic.layers}layers" if traffic.layers > 1 else ""
    return f"{traffic.cell} {mode} {traffic.ranges or 'skewed log'},{traffic.hidden}{depth}"


def speed(name: str, mode: str, options: argparse.Namespace) -> list[bool]:
    """Takes plain loops and `--mixed` runs in turns, since the machine's speed drifts."""
    traffic, loops, speedups = TRAFFIC[name], [], []
    for repeat in range(options.repeats):
        for _ in range(LOOPS_IN_A_REPEAT):
            loops.append(
                loop_seconds(traffic, mode, ["fused", "unfused"], len(loops), options.seconds)
            )
        speedups.append(mixed_speedup(traffic, mode, seed=repeat))
    plain, found = gain(loops, "fused", "unfused"), statistics.geometric_mean(speedups)
    target, figure = f"{plain:.2f}x ±{AGREEMENT:.0%}", f"{found:.2f}x ({found / plain - 1:+.0%})"
    is_met = abs(found / plain - 1) <= AGREEMENT
    return [report(title(name, mode), "--mixed, fused over unfused", target, figure, is_met)]


def gains(name: str, mode: str, options: argparse.Namespace) -> list[bool]:
    met, seeds = [], range(options.repeats * 3)
    for replaced in dict.fromkeys(REPLACES[x] for x in options.variants):
        variants = [x for x in options.variants if REPLACES[x] == replaced]
        loops = [
            loop_seconds(TRAFFIC[name], mode, [replaced, *variants], x, options.seconds)
            for x in seeds
        ]
        for variant in variants:
            is_best_case = (name, mode, variant) == ("single", "inference", "packed")
            target = PACKED_GAIN if is_best_case else LEAST_GAIN
            found, what = gain(loops, variant, replaced), f"{variant} over {replaced}"
            figure = f"{found:.2f}x"
            met.append(report(title(name, mode), what, f"{target}x", figure, found >= target))
    return met


def memory(name: str, mode: str, options: argparse.Namespace) -> list[bool]:
    met, shapes = [], TRAFFIC[name].shapes()
    for variant in options.variants:
        draw = random.Random(1)
        with plain_loop(variant, TRAFFIC[name], mode) as ask:
            sizes = [ask(draw.choices(shapes, k=options.calls // 8))[1] for _ in range(8)]
        what = f"{variant}, MB after every {options.calls // 8} calls"
        figure, is_met = (
            " ".join(f"{x:.0f}" for x in sizes),
            max(sizes) <= MOST_GROWTH * max(sizes[:4]),
        )
        met.append(report(title(name, mode), what, "bounded", figure, is_met))
    return met


def main() -> int:
    def listed(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    parts = {"speed": speed, "gains": gains, "memory": memory}
    add("part", choices=parts)
    add("--traffic", type=listed, default=",".join(TRAFFIC), help="default: %(default)s")
    add("--mode", type=listed, default="inference,training")
    add("--variants", type=listed, default=",".join(REPLACES), help="for gains and memory")
    add("--repeats", type=int, default=3, help="multiplies the processes behind each speed")
    add("--seconds", type=float, default=10.0, help="how long each plain loop runs")
    add("--calls", type=int, default=2000, help="for memory")
    options = parser.parse_args()
    choices = {"traffic": TRAFFIC, "mode": ("inference", "training"), "variants": REPLACES}
    for option, known in choices.items():
        if unknown := set(getattr(options, option)) - set(known):
            parser.error(f"--{option} does not take {min(unknown)}")
    cases = itertools.product(options.traffic, options.mode)
    met = [x for name, mode in cases for x in parts[options.part](name, mode, options)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
