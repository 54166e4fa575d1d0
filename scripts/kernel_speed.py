"""Measures compiled cells against their targets.

    .venv/bin/python scripts/kernel_speed.py layer-norm   # against the stock fused LSTM
    .venv/bin/python scripts/kernel_speed.py examples     # the other example cells, against cells
    .venv/bin/python scripts/kernel_speed.py start        # compiling, and loading from the cache
    .venv/bin/python scripts/kernel_speed.py growth       # time and memory at ten times the size

Run nothing else meanwhile. It exits with 1 if a figure misses its target.
"""

import argparse
import ctypes
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import environment, ours

from rnnbench.base.units import speedup_text
from rnnbench.kernel import build
from rnnbench.measure.environment import host
from rnnbench.measure.execution import pass_rules

CELLS = Path(__file__).with_name("example_cells.py")
SHAPES = ("1,150,256", "16,50,256", "32,50,128", "64,50,500", "16,25,1024")
OTHERS = (
    "HandwrittenLSTM",
    "PeepholeLSTM",
    "ProjectedLSTM",
    "IndRNN",
    "zoneout_lstm",
    "contrib_lstmp",
)
MEAN_OVER_FUSED, LEAST_OVER_FUSED, MEAN_OVER_CELLS = 1.2, 0.8, 4.0
COMPILE_S, LOAD_S, MOST_GROWTH = 5.0, 1.0, 12.5

PEAK = """
#include <omp.h>
#ifdef __AVX512F__
typedef float vector __attribute__((vector_size(64)));
#else
typedef float vector __attribute__((vector_size(32)));
#endif
volatile vector seen;
// Returns the GFLOP/s of multiplications and additions that never leave the registers.
double peak(int threads) {
  const long rounds = 20000000;
  const double start = omp_get_wtime();
#pragma omp parallel num_threads(threads)
  {
    vector sums[12], x = seen;
    for (int n = 0; n < 12; n++) sums[n] = seen;
    for (long round = 0; round < rounds; round++) {
#pragma GCC unroll 12
      for (int n = 0; n < 12; n++) sums[n] = sums[n] * x + x;
    }
    for (int n = 0; n < 12; n++) seen = sums[n];
  }
  return 2e-9 * 12 * rounds * threads * sizeof(vector) / 4 / (omp_get_wtime() - start);
}
"""
START = """
import sys, time
from rnnbench.gluon import compile_cell
import example_cells, mxnet
cell = getattr(example_cells, sys.argv[1])(int(sys.argv[2]), input_size=int(sys.argv[2]))
cell.initialize()
x = mxnet.nd.ones((5, 4, int(sys.argv[2])))
began = time.perf_counter()
compile_cell(cell)(x).wait_to_read()
print(time.perf_counter() - began)
"""


def report(*cells: object, is_met: bool) -> bool:
    print("|", " | ".join(map(str, cells)), "|", "met" if is_met else "MISSED", "|", flush=True)
    return is_met


def peak_gflops() -> float:
    function = build.load(PEAK).peak
    function.restype = ctypes.c_double
    return max(function(host.default_threads()) for _ in range(9))


def layer_norm() -> list[bool]:
    peak, met, gains = peak_gflops(), [], []
    print(f"The machine's peak is {peak:.0f} GFLOP/s.")
    options = {"against": "lstm", "variants": "compiled,lstm/fused", "baseline": "lstm/fused"}
    records = ours(cell=f"{CELLS}:LayerNormLSTM", shape=SHAPES, **options).records()
    for row, fused in zip(records[::2], records[1::2], strict=True):
        gains.append(row["speedup"])
        gain = speedup_text((row["speedup"], row["speedup_low"], row["speedup_high"]))
        # Both have the same matrix products.
        share = f"{fused['gflops'] * row['speedup'] / peak:.0%} of the peak"
        where = f"{row['mode']} {row['batch']},{row['steps']},{row['hidden']}"
        met.append(report(where, gain, share, is_met=row["speedup"] >= LEAST_OVER_FUSED))
    mean = statistics.geometric_mean(gains)
    return [*met, report("geometric mean", f"{mean:.2f}x", is_met=mean >= MEAN_OVER_FUSED)]


def examples() -> list[bool]:
    """Takes one pass and verifies nothing, since only the mean of ten cases counts here."""
    met, pass_rules.PASSES = [], 1
    for name in OTHERS:
        options = {"variants": "unfused,compiled", "runs": 3, "warmup": 2, "verify": False}
        records = ours(cell=f"{CELLS}:{name}", shape=SHAPES, **options).records()
        gains = [row["speedup"] for row in records if row["variant"] == "compiled"]
        mean, ends = statistics.geometric_mean(gains), f"{min(gains):.1f}x to {max(gains):.1f}x"
        met.append(report(name, f"{mean:.1f}x", ends, is_met=mean >= MEAN_OVER_CELLS))
    return met


def start() -> list[bool]:
    """Times `compile_cell` with its check and a first call, in a new process."""
    met = []
    for name, hidden in [*((x, 256) for x in ("LayerNormLSTM", *OTHERS)), ("LayerNormLSTM", 1024)]:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", START, name, str(hidden)]
            options = {"cwd": CELLS.parent, "env": environment() | {"XDG_CACHE_HOME": cache}}
            first, again = (float(subprocess.check_output(command, **options)) for _ in range(2))
        is_met = first < COMPILE_S and again < LOAD_S
        met.append(report(name, hidden, f"{first:.2f} s", f"{again:.2f} s", is_met=is_met))
    return met


def growth() -> list[bool]:
    """The memory is what a call adds to that of a call of one row and one step."""
    met, shapes = [], ("1,1,256", "32,100,256", "320,100,256", "32,1000,256")
    for mode in ("inference", "training"):
        options = {"variants": "compiled", "mode": mode, "verify": False}
        idle, small, *larger = ours(
            cell=f"{CELLS}:LayerNormLSTM", shape=shapes, **options
        ).records()
        for row in larger:
            times = row["time_ms"] / small["time_ms"]
            memory = (row["peak_mb"] - idle["peak_mb"]) / (small["peak_mb"] - idle["peak_mb"])
            where = f"{mode} {row['batch']},{row['steps']},256"
            figures = f"{times:.1f} times the time", f"{memory:.1f} times the memory"
            met.append(report(where, *figures, is_met=max(times, memory) <= MOST_GROWTH))
    return met


if __name__ == "__main__":
    parts = {"layer-norm": layer_norm, "examples": examples, "start": start, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    sys.exit(int(not all(parts[parser.parse_args().part]())))
