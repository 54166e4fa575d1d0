"""Measures what hoisting gains in training, and its share of what the fused LSTM gains.

    .venv/bin/python scripts/hoisting.py

Run nothing else meanwhile. It exits with 1 if a gain is below the target.
"""

import sys
from pathlib import Path

from harness import ours

from rnnbench.base.units import speedup_text
from rnnbench.workloads.rnn.against import recovered_share

TARGET = 1.3
LAYER_NORM = f"{Path(__file__).with_name('example_cells.py')}:LayerNormLSTM"


def main() -> int:
    missed = False
    for shape in ("1,150,256", "16,25,1024"):
        for cell in ("lstm", LAYER_NORM):
            variants = "unfused,hoisted,lstm/fused"
            results = ours(
                cell=cell, against="lstm", shape=shape, mode="training", variants=variants
            )
            row, fused = (results.record(variant=name) for name in ("hoisted", "lstm/fused"))
            gain = speedup_text((row["speedup"], row["speedup_low"], row["speedup_high"]))
            share = recovered_share(fused["speedup"], row["speedup"])
            is_met = row["speedup"] >= TARGET
            print(
                f"| {row['cell']} {shape} | {TARGET}x | {gain}; {share:.0%} of the fused layer's "
                f"{fused['speedup']:.2f}x | {'met' if is_met else 'MISSED'} |",
                flush=True,
            )
            missed |= not is_met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
