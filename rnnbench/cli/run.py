"""Defines `rnnbench run` and `rnnbench explain`."""

from typing import Any

from rnnbench.cli import options
from rnnbench.workloads.rnn.options import RnnOptions
from rnnbench.workloads.rnn.variants import VARIANTS


@options.command(
    "--cell lstm --shape 64,50,500",
    "--shape 1..128,25,512 --mode inference --variants all",
    "--cell gru --shape 1..32,20..200,256 --mixed",
    "--cell cells.py:LayerNormLSTM --against lstm --preset deepbench-server",
    "--shape 64,25,512 --threads 1,2 --env OMP_PROC_BIND=true",
    "--preset deepbench --budget 1h --output deepbench",
)
@options.measuring(RnnOptions, VARIANTS)
def run(**values: Any) -> int:
    """Benchmark RNN layers (the default command)."""
    from rnnbench.cli.benchmark import run_benchmark

    return run_benchmark("rnn", values)


@options.command("explain --shape 1,25,512 --mode inference --variants all")
@options.measuring(RnnOptions, VARIANTS)
def explain(**values: Any) -> int:
    """Benchmark, and show where the time goes."""
    from rnnbench.cli.benchmark import run_benchmark

    return run_benchmark("rnn", values, explain=True)
