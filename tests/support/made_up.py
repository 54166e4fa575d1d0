"""Runs with made-up samples, and an engine whose workers and clock are made up too."""

import math
import random
from pathlib import Path

from rnnbench.base.options import parse
from rnnbench.measure.engine import Engine
from rnnbench.measure.execution.config import WorkerConfig
from rnnbench.measure.execution.pass_rules import PRIMING_CALLS
from rnnbench.measure.execution.pool import BudgetSpent
from rnnbench.measure.harness import Harness
from rnnbench.measure.planning.cost import CostModel
from rnnbench.measure.tracker import RunTracker
from rnnbench.outcome import Results
from rnnbench.results import model
from rnnbench.results.block import Block
from rnnbench.results.rows import rows_by_case
from rnnbench.results.store import RunFolder
from rnnbench.workloads.registry import WORKLOADS
from rnnbench.workloads.rnn.cases import rnn_cases
from rnnbench.workloads.rnn.options import RnnOptions


def cases_for(**options):
    return rnn_cases(parse(RnnOptions, options), ask=None).cases


def empty_run(
    variants=("fused", "unfused"),
    threads=(2,),
    envs=("",),
    instances=(1,),
    settings=None,
    **options,
):
    frameworks = {name: model.Framework("1.9.1") for name in ("mxnet", "torch", "onnxruntime")}
    host = model.Host("Made-up CPU", "x86_64", "Linux", 2, 2, 2, 24)
    contenders = [
        model.Contender(name, name, "default", count, env=env, instances=n)
        for env in envs
        for n in instances
        for count in threads
        for name in variants
    ]
    baseline = "unfused" if "unfused" in variants else variants[0]
    return model.Run(
        rnnbench_version="0",
        created="2026-01-01T00:00:00+00:00",
        command=["rnnbench", "run"],
        procedure=model.Procedure("rnn", baseline, **(settings or {})),
        environment=model.Environment(
            host, {"default": model.Interpreter(None, "3.11", frameworks)}
        ),
        contenders=contenders,
        cases=[
            model.CaseResult(case, [model.Measurement() for _ in contenders])
            for case in cases_for(**options or {"shape": "16,25,512", "mode": "inference"})
        ],
    )


def usual_ms(spec, contender):
    """Fusion loses at small batches and wins at large ones; the speedup is 1 at batch 8."""
    cells = spec["steps"] * spec["hidden"] / 1000 * spec["batch"] ** 0.7 / contender.threads
    gains = {"unfused": 1, "fused": (spec["batch"] / 8) ** 0.5}
    return cells / gains.get(contender.variant, len(contender.variant) / 3)


def finished_run(ms=usual_ms, noise=0.01, seed=0, **options):
    run, draw = empty_run(**options), random.Random(seed)
    for result in run.cases:
        result.planned_passes = 5
        for contender, measurement in zip(run.contenders, result.measurements, strict=True):
            ns = 1e6 * ms(result.case.spec, contender)
            offsets = [math.exp(draw.gauss(0, noise)) for _ in range(5)]
            measurement.passes = [[Block([round(ns * offset)])] * 2 for offset in offsets]
            measurement.peak_mb, measurement.kernel = 200.0, "onednn"
    return run


def stored(run, name):
    Path(name).mkdir()
    RunFolder(Path(name)).save(run)
    return Results(run, Path(name))


def queued(due_ns, mean_ns, servers, draw):
    """The latencies in a queue whose service times are exponential."""
    free = [0.0] * servers
    for due in due_ns:
        done = max(min(free), due) + draw.expovariate(1 / mean_ns)
        free[free.index(min(free))] = done
        yield round(done - due)


class FakePool:
    """Answers at once, moving the clock by what the call would have taken."""

    max_memory = math.inf

    def __init__(self, world):
        self.deadline, self.used = math.inf, set()
        self._world, self._workers, self._specs = world, {}, {}

    def start(self, contenders):
        new = [each for each in contenders if each not in self._workers]
        self._world.now += bool(new)
        for contender in new:
            self._workers[contender] = self._world.new_process()
        return {}

    def allow(self, timeouts):
        pass

    def stop(self):
        self._workers.clear()
        self._specs.clear()

    def request(self, method, requests):
        if self._world.now > self.deadline:
            raise BudgetSpent
        return {
            each: self._answer(each, method, **arguments) for each, arguments in requests.items()
        }

    def built(self):
        """The spec that each worker holds."""
        return {each: self._specs[each] for each in self._workers if each in self._specs}

    def _answer(self, contender, method, job=None, calls=0, lead_in=0, timeline=False, **load):
        world, (process, offset) = self._world, self._workers[contender]
        if method == "first_call":
            return self._answer(contender, "time", calls=1)[0]
        if method == "build":
            self._specs[contender] = job["spec"]
            world.now += 0.05
        elif method == "time" and (self._specs[contender]["batch"], calls) == (3, PRIMING_CALLS):
            world.primed.append(process)
            return [1000] * calls
        elif method == "time" and "shapes" in load:
            spec, shapes = self._specs[contender], load["shapes"]
            sized = (spec | {"batch": batch, "steps": steps} for batch, steps in shapes)
            times = [world.ms(each, contender) * offset / 1000 for each in sized]
            world.now += sum(times)
            world.drawn.append((process, contender.label, shapes[lead_in:], lead_in))
            return [round(seconds * 1e9) for seconds in times[lead_in:]] * contender.instances
        elif method == "time":
            seconds = world.ms(self._specs[contender], contender) * offset / 1000
            world.now += seconds * (calls + lead_in)
            world.calls.append((process, contender.label, self._specs[contender], calls))
            return [round(seconds * 1e9)] * calls * contender.instances
        elif method == "serve":
            mean_ns = world.ms(self._specs[contender], contender) * offset * 1e6
            world.now += load["due_ns"][-1] / 1e9
            return list(enumerate(queued(load["due_ns"], mean_ns, contender.instances, world.draw)))
        elif method == "profile":
            return {"operators": [["RNN", 1.0, 1]], "primitives": [], "call_ms": 1.0}
        answers = {"footprint": {"peak_mb": 1.0, "devices": []}, "kernel": "fake", "launches": {}}
        return answers.get(method, True)


class World:
    """`noise` is the sd of each process's own log speed. It is also the engine's clock."""

    pauses = 0
    pool = FakePool
    free_gpu_bytes = math.inf

    def __call__(self):
        return self.now

    def __init__(self, ms=usual_ms, noise=0.0, seed=0):
        self.now, self.calls, self.ms = 0.0, [], ms
        self.primed, self.drawn = [], []
        self._noise, self.draw, self._processes = noise, random.Random(seed), 0

    def new_process(self):
        self._processes += 1
        return self._processes, math.exp(self.draw.gauss(0, self._noise))

    def engine(self, run, on_progress=lambda progress: None):
        workload = WORKLOADS[run.procedure.workload]
        config = WorkerConfig(
            run.procedure,
            run.environment,
            run.contenders,
            workload.variants,
            workload.measuring.reference,
        )
        costs, pools = CostModel(workload, config, 1.0), (self.pool(self), self.pool(self))
        folder = RunFolder(Path())
        folder.scratch.mkdir(exist_ok=True)
        harness = Harness(workload, config, folder, costs, *pools, self, None, self.free_gpu_bytes)
        return Engine(RunTracker(run, harness, self.now, on_progress))


def unverified_run(settings=None, **options):
    return empty_run(settings={"verify": False, **(settings or {})}, **options)


def steady(fused, unfused):
    return lambda _, contender: {"fused": fused, "unfused": unfused}[contender.variant]


def measured(run, world):
    world.engine(run).measure()
    return rows_by_case(run)
