"""Checks what `tune` and `--latency-limit` advise, in loops that share no timing code with them.

    .venv/bin/python scripts/deployment.py

It takes about five minutes on 2 cores. Run nothing else meanwhile.
"""

import json
import math
import os
import statistics
import subprocess
import sys
from pathlib import Path

from harness import ours

from rnnbench.base.units import speedup_text
from rnnbench.results import stats
from rnnbench.results.variables import environment_variables

USUAL_LOOP = [sys.executable, str(Path(__file__).with_name("usual_loop.py"))]
PACKED_LOOP = """
import sys, time, numpy
from rnnbench.gluon import mx, pack
layer = mx.gluon.rnn.LSTM(256, input_size=256)
layer.initialize()
net, x, times = pack(layer), mx.nd.random.uniform(shape=(25, int(sys.argv[1]), 256)), []
mx.base._LIB.omp_pause_resource_all(1)
for _ in range(2005):
    start = time.perf_counter()
    net(x).wait_to_read()
    times.append(1000 * (time.perf_counter() - start))
print(numpy.percentile(times[5:], 99))
"""


def environment(row: dict) -> dict[str, str]:
    variables = environment_variables(row["env"] or "")
    return os.environ | {"OMP_NUM_THREADS": str(row["threads"])} | variables


def gain_in_a_loop(row: dict) -> stats.Estimate:
    """Of the cells, over the default setting; each pair of loops takes turns."""
    command = [*USUAL_LOOP, "--shape=64,50,500", "--mode=inference", "--on-request"]
    pipes, logs = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}, []
    for _ in range(6):
        sides = (environment(row | {"env": ""}), environment(row))
        loops, times = [subprocess.Popen(command, env=x, **pipes) for x in sides], ([], [])
        for side in (0, 1, 1, 0) * 3:
            print("unfused 2", file=loops[side].stdin, flush=True)
            times[side].append(json.loads(loops[side].stdout.readline())[1])
        for loop in loops:
            loop.communicate()
        logs.append(math.log(statistics.median(times[0]) / statistics.median(times[1])))
    return stats.estimate(logs)


if __name__ == "__main__":
    row = ours(shape="64,50,500", mode="inference", tune=True).record(variant="unfused")
    gain = tuple(row[f"setting_speedup{end}"] for end in ("", "_low", "_high"))
    print(f"cells with {row['env'] or 'no variable'}: {speedup_text(gain)}", flush=True)
    print(f"in a loop: {speedup_text(gain_in_a_loop(row))}", flush=True)
    sweep = {"shape": "1..64,25,256", "mode": "inference", "variants": "fused,packed,unfused"}
    row = ours(**sweep, latency_limit="20ms").record(recommended=True, variant="packed")
    command = [sys.executable, "-c", PACKED_LOOP, str(row["batch"])]
    p99 = float(subprocess.check_output(command, env=environment(row)))
    print(f"packed at batch {row['batch']}: p99 {row['p99_ms']:.1f} ms; in a loop {p99:.1f} ms")
