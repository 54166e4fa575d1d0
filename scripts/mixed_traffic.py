"""Measures `--mixed` against a plain loop, and what we hand over against what it replaces.

    .venv/bin/python scripts/mixed_traffic.py speed    # --mixed and the gains, in about 8 minutes
    .venv/bin/python scripts/mixed_traffic.py loop     # the plain loop's gains alone
    .venv/bin/python scripts/mixed_traffic.py memory   # resident memory over 2,000 calls

Run nothing else meanwhile. It exits with 1 if a figure misses its target.
"""

import argparse
import contextlib
import itertools
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from harness import environment, ours

from rnnbench.measure.stages import precision

LOOP = [sys.executable, str(Path(__file__).with_name("changing_loop.py"))]
REPLACES = {"packed": "fused", "layerwise": "fused", "hoisted": "unfused", "compiled": "unfused"}
AGREEMENT, LEAST_GAIN, PACKED_GAIN = 0.15, 0.95, 1.5
AIM_S = 20.0
"""No `--mixed` run adds passes after this. Left to itself, each would fill most of a minute."""
MOST_GROWTH = 1.1
"""Memory counts as bounded if the second half of the calls adds at most a tenth to its peak."""
SLOW, SLOW_EVERY = ("unfused", "hoisted"), 3
"""The cells take only every third turn, which leaves the time for more calls of the layers."""
Shapes = list[tuple[int, int]]
Ask = Callable[[Shapes], list[float]]


class Traffic(NamedTuple):
    cell: str
    hidden: int
    ranges: str
    """Batch and steps as `--shape` takes them, or nothing for the skewed log."""
    loop_s: float
    """The time of the plain loop, for each mode."""

    def shapes(self) -> Shapes:
        """Returns all that is drawn from. The log has mostly short, single requests."""
        if self.ranges:
            ends = [[int(x) for x in text.split("..")] for text in self.ranges.split(",")]
            return list(itertools.product(*(range(x[0], x[-1] + 1) for x in ends)))
        draw = random.Random(0)
        batches = draw.choices([1, 2, 4, 8, 16], [60, 20, 10, 6, 4], k=10_000)
        return [(x, min(2 + int(draw.lognormvariate(2.7, 0.7)), 200)) for x in batches]


TRAFFIC = {
    "server": Traffic("gru", 256, "1..32,20..200", 20),
    "lengths": Traffic("lstm", 128, "8,20..200", 14),
    "single": Traffic("lstm", 512, "1,5..60", 9),
    "batches": Traffic("lstm", 256, "1..64,25", 8),
    "small": Traffic("gru", 64, "1..8,5..40", 6),
    "log": Traffic("lstm", 128, "", 9),
}


@contextlib.contextmanager
def plain_loop(variant: str, traffic: Traffic, mode: str) -> Iterator[Ask]:
    """Starts a loop, which is stopped between its turns, since idle thread pools spin."""
    command = [*LOOP, variant, traffic.cell, str(traffic.hidden), mode]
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


def loop_turns(
    traffic: Traffic, mode: str, variants: list[str], seconds: float
) -> list[dict[str, float]]:
    """Returns each variant's seconds in each turn, less the first third of the turns."""
    draw, shapes, turns = random.Random(1), traffic.shapes(), []
    with contextlib.ExitStack() as stack:
        loops = {x: stack.enter_context(plain_loop(x, traffic, mode)) for x in variants}
        first = draw.choices(shapes, k=1)
        for ask in loops.values():
            ask(first)
        end, calls = time.monotonic() + seconds, 4
        while time.monotonic() < end or len(turns) < 2 * SLOW_EVERY:
            due = [x for x in variants if x not in SLOW or len(turns) % SLOW_EVERY == 0]
            drawn = draw.choices(shapes, k=calls)
            turns.append({x: loops[x](drawn)[0] for x in draw.sample(due, len(due))})
            # A turn's first call finds cold caches, so quick calls come in longer turns.
            if min(turns[-1].values()) < 0.01:
                calls += 4
    return turns[len(turns) // 3 :]


def gain(turns: list[dict[str, float]], variant: str, over: str) -> float:
    shared = [turn for turn in turns if variant in turn and over in turn]
    return sum(turn[over] for turn in shared) / sum(turn[variant] for turn in shared)


def mixed_records(traffic: Traffic, mode: str, variants: list[str]) -> list[dict]:
    options = {"cell": traffic.cell, "mode": mode, "variants": variants, "mixed": True}
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as log:
        if traffic.ranges:
            options["shape"] = f"{traffic.ranges},{traffic.hidden}"
        else:
            rows = (f"{batch},{steps},{traffic.hidden}" for batch, steps in traffic.shapes())
            print("batch,steps,hidden", *rows, sep="\n", file=log, flush=True)
            options["shapes"] = log.name
        return ours(**options).records()


def report(where: str, what: str, target: str, figure: str, is_met: bool) -> bool:
    print(
        f"| {where} | {what} | {target} | {figure} | {'met' if is_met else 'MISSED'} |", flush=True
    )
    return is_met


def title(name: str, mode: str) -> str:
    traffic = TRAFFIC[name]
    return f"{traffic.cell} {mode} {traffic.ranges or 'skewed log'},{traffic.hidden}"


def speed(name: str, mode: str, options: argparse.Namespace) -> list[bool]:
    traffic, where, met = TRAFFIC[name], title(name, mode), []
    variants = list(dict.fromkeys(["fused", "unfused", *options.variants]))
    turns = loop_turns(traffic, mode, variants, traffic.loop_s * options.scale)
    for variant in (each for each in variants if each in REPLACES):
        keeps_gain = (name, mode, variant) == ("single", "inference", "packed")
        target = PACKED_GAIN if keeps_gain else LEAST_GAIN
        found, what = gain(turns, variant, REPLACES[variant]), f"{variant} over {REPLACES[variant]}"
        met.append(report(where, what, f"{target}x", f"{found:.2f}x", found >= target))
    if options.part == "loop":
        return met
    for record in mixed_records(traffic, mode, variants):
        if (variant := record["variant"]) == "unfused":
            continue
        plain, found = gain(turns, variant, "unfused"), record["speedup"]
        said = f"{found:.2f}x ({found / plain - 1:+.0%})" if found else record["status"]
        is_met = bool(found) and abs(found / plain - 1) <= AGREEMENT
        what, target = f"--mixed, {variant} over unfused", f"{plain:.2f}x ±{AGREEMENT:.0%}"
        met.append(report(where, what, target, said, is_met))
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
    add("part", choices=("speed", "loop", "memory"))
    add("--traffic", type=listed, help=f"of {', '.join(TRAFFIC)}; default all, or log for memory")
    add("--mode", type=listed, default="inference,training")
    add("--variants", type=listed, default="fused,unfused,packed,layerwise,hoisted,compiled")
    add("--scale", type=float, default=1.0, help="multiplies the time for each speed")
    add("--calls", type=int, default=2000, help="for memory")
    options = parser.parse_args()
    names = options.traffic or (["log"] if options.part == "memory" else list(TRAFFIC))
    known = {*TRAFFIC, "inference", "training", "fused", "unfused", *REPLACES}
    if unknown := {*names, *options.mode, *options.variants} - known:
        parser.error(f"{min(unknown)} is not known")
    precision.AIM_S = AIM_S * options.scale
    part = memory if options.part == "memory" else speed
    met = [x for name in names for mode in options.mode for x in part(name, mode, options)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
