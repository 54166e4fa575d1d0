"""Checks `--instances` and `--under-load` against plain processes that share no code with rnnbench.

    .venv/bin/pip install mlcommons-loadgen
    .venv/bin/python scripts/serving.py throughput [MODEL --input NAME=SHAPE]
    .venv/bin/python scripts/serving.py load MODEL --input NAME=SHAPE [--limit-ms 20]

Without a model, `throughput` takes Gluon's LSTM at 1,50,128. A model runs in ONNX Runtime. `load`
offers 90% and 150% of the advised rate through MLPerf's LoadGen, in its server scenario.
"""

import argparse
import contextlib
import multiprocessing
import os
import re
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

SPAWN = multiprocessing.get_context("spawn")
DIVISIONS = ((1, 2), (2, 1), (2, 2))
"""Processes, and threads in each."""


def make_step(file: Path | None, shapes: dict, threads: int) -> Callable[[], object]:
    if file is None:
        vars(np).setdefault("bool", bool)
        import mxnet as mx

        layer, x = mx.gluon.rnn.LSTM(128, input_size=128), mx.nd.ones((50, 1, 128))
        layer.initialize()
        layer.hybridize(static_alloc=True, static_shape=True)
        states = layer.begin_state(1)
        mx.nd.waitall()
        mx.base._LIB.omp_pause_resource_all(1)  # as rnnbench advises
        return lambda: (layer(x, states), mx.nd.waitall())
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file, options)
    sizes = {x.name: shapes.get(x.name) or [1, *x.shape[1:]] for x in session.get_inputs()}
    inputs = {name: np.random.rand(*shape).astype("float32") for name, shape in sizes.items()}
    return lambda: session.run(None, inputs)


def serve(model: tuple, threads: int, ready: object, requests: object, replies: object) -> None:
    """A float asks for that many seconds of calls back to back, and an integer for one call."""
    step = make_step(*model, threads)
    for _ in range(20):
        step()
    ready.wait()
    while True:
        request, began, count = requests.get(), time.perf_counter(), 1
        step()
        while isinstance(request, float) and time.perf_counter() - began < request:
            step()
            count += 1
        replies.put(request if isinstance(request, int) else count / (time.perf_counter() - began))


@contextlib.contextmanager
def servers(model: tuple, count: int, threads: int) -> Iterator[tuple]:
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(threads)
    ready, queues = SPAWN.Barrier(count + 1), (SPAWN.SimpleQueue(), SPAWN.SimpleQueue())
    team = [
        SPAWN.Process(target=serve, args=(model, threads, ready, *queues), daemon=True)
        for _ in range(count)
    ]
    for each in team:
        each.start()
    ready.wait(120)
    del os.environ["OMP_NUM_THREADS"], os.environ["OPENBLAS_NUM_THREADS"]
    try:
        yield queues
    finally:
        for each in team:
            each.kill()


def throughput(measure: Callable, model: tuple, repeats: int) -> None:
    ratios: dict[tuple[int, int], list[tuple[float, float]]] = {each: [] for each in DIVISIONS}
    for (count, threads), found in [*ratios.items()] * repeats:
        [record] = measure(instances=count, threads=threads, precision="none").records()
        with servers(model, count, threads) as (requests, replies):
            for _ in range(count):
                requests.put(4.0)
            found.append((record["samples_per_s"], sum(replies.get() for _ in range(count))))
    for (count, threads), found in ratios.items():
        ours, theirs = map(statistics.median, zip(*found, strict=True))
        each = ", ".join(f"{a / b:.2f}" for a, b in found)
        print(f"| {count} x {threads} | {ours:.0f} | {theirs:.0f} | {ours / theirs:.2f} ({each}) |")


def loadgen_p99_ms(requests: object, replies: object, rate: float, seed: int) -> float:
    import mlperf_loadgen as lg

    def complete() -> None:
        while (number := replies.get()) is not None:
            lg.QuerySamplesComplete([lg.QuerySampleResponse(number, 0, 0)])

    settings, logs = lg.TestSettings(), lg.LogSettings()
    settings.scenario, settings.mode = lg.TestScenario.Server, lg.TestMode.PerformanceOnly
    settings.server_target_qps, settings.schedule_rng_seed = rate, seed
    settings.min_duration_ms, settings.min_query_count, logs.enable_trace = 10_000, 1000, False
    system = lg.ConstructSUT(
        lambda samples: [requests.put(x.id) for x in samples] and None, lambda: None
    )
    samples = lg.ConstructQSL(1, 1, lambda _: None, lambda _: None)
    (collector := threading.Thread(target=complete)).start()
    with tempfile.TemporaryDirectory() as logs.log_output.outdir:
        lg.StartTestWithLogSettings(system, samples, settings, logs)
        summary = Path(logs.log_output.outdir, "mlperf_log_summary.txt").read_text()
    replies.put(None)
    collector.join()
    lg.DestroyQSL(samples)
    lg.DestroySUT(system)
    return int(re.search(r"99.00 percentile latency \(ns\)\s*: (\d+)", summary)[1]) / 1e6


def load(measure: Callable, model: tuple, limit_ms: float) -> None:
    results = measure(
        instances="1,2", threads="1,2", latency_limit=f"{limit_ms}ms", under_load=True
    )
    print(results)
    best = results.record(recommended=True)
    with servers(model, best["instances"], best["threads"]) as queues:
        for share, tries in ((0.9, 10), (1.5, 3)):
            found = [
                loadgen_p99_ms(*queues, share * best["requests_per_s"], n) for n in range(tries)
            ]
            kept = sum(each <= limit_ms for each in found)
            listed = ", ".join(f"{each:.3g}" for each in sorted(found))
            print(f"| {share:.0%} | {kept} of {tries} | {listed} |")


if __name__ == "__main__":
    import rnnbench

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["throughput", "load"])
    parser.add_argument("model", nargs="?")
    parser.add_argument("--input", metavar="NAME=SHAPE")
    parser.add_argument("--limit-ms", type=float, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:

        def measured(**how: object) -> rnnbench.Results:
            how["output"] = Path(tempfile.mkdtemp(dir=scratch), "run")
            if options.model:
                return rnnbench.run_model(
                    options.model, options.input, variants="onnxruntime", **how
                )
            return rnnbench.run(shape="1,50,128", mode="inference", variants="fused", **how)

        subject = None, {}
        if options.model:
            rnnbench.convert(options.model, options.input, output=scratch)
            name, _, shape = options.input.partition("=")
            subject = Path(scratch, "model.onnx"), {name: list(map(int, shape.split(",")))}
        if options.check == "load":
            load(measured, subject, options.limit_ms)
        else:
            throughput(measured, subject, options.repeats)
