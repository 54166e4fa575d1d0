"""Seeded runs with wins, losses, ties, noise, estimates and failures, and selections from them."""

import math
import random
from pathlib import Path

from made_up import finished_run
from msgspec.structs import replace

import rnnbench
from rnnbench import api
from rnnbench.results import model
from rnnbench.results.profiled import Work
from rnnbench.workloads.registry import WORKLOADS

_SELECTIONS = ["mode=training", "cell=gru", "batch>=4", "steps<=20", "variant=fused", "status=ok"]
_SELECTIONS += ["verdict=slower,baseline", "variant!=unfused", "tokens>30"]
_CAUSES = ("matrix products", "elementwise", "weight preparation")


def _times(draw):
    """Fusion follows batch x steps, or the width, or the cell, or nothing at all."""
    law, even_at, salt = draw.choice("ttttwcr"), draw.choice([3, 20, 80]), draw.random()
    gains = {"packed": draw.choice([0.5, 1, 1.5, 3]), "torch": draw.choice([0.7, 1.5, 3])}

    def ms(spec, who):
        cells = spec["steps"] * spec["batch"] / who.threads ** (salt - 0.3)
        fused = {
            "t": 0.5 + 0.5 * even_at / (spec["steps"] * spec["batch"]),
            "w": spec["hidden"] / 12,
            "c": 2 if spec["cell"] == "gru" else 0.5,
            "r": math.exp(random.Random(f"{salt}{spec}").gauss(0, 0.6)),
        }[law]
        return cells * (fused if who.variant == "fused" else 1 / gains.get(who.variant, 1))

    return ms


def _spoil(run, draw):
    """Leaves some long cases unmeasured, of which some can be estimated, and breaks some rows."""
    unreached, broken = draw.choice([0, 0, 0.3, 0.8]), draw.choice([0, 0, 0.05, 0.3])
    for result in run.cases:
        spec = result.case.spec
        if spec["steps"] > 5 and draw.random() < unreached:
            result.measurements = [model.Measurement() for _ in run.contenders]
            continue
        for each in result.measurements:
            if draw.random() < broken:
                each.problem = draw.choice(["mismatch", "failed", "unsupported"])
            scale = each.passes[0][0].median / 1e6 * draw.choice([1, 1, 1, 0.5, 3])
            shares = [draw.random() ** 3 for _ in _CAUSES]
            causes = {
                x: scale * share / sum(shares) for x, share in zip(_CAUSES, shares, strict=True)
            }
            each.work = Work(causes, 0, False)
            if run.latency_limit_s:
                each.tail = [round(each.passes[0][0].median)] * draw.choice([0, 400])
    for result in run.cases if draw.random() < 0.8 else ():
        family = run.families.setdefault(WORKLOADS["rnn"].family(result.case), model.Family({}))
        family.lengths[result.case.id] = result.case.spec["steps"]


def _run(draw, kind, options):
    run = finished_run(_times(draw), draw.choice([0.01, 0.01, 0.1, 0.4]), draw.random(), **options)
    run.latency_limit_s = draw.choice([0.002, 0.05]) if kind == "latency" else None
    if kind != "tuned":
        _spoil(run, draw)
        return run
    run.tuning, count = model.Tuning(), len(options["variants"])
    for result in run.cases:
        result.chosen = [index + count * draw.randint(0, 1) for index in range(count)]
    return run


def random_view(seed):
    draw = random.Random(seed)
    kind = draw.choice(["plain"] * 6 + ["settings", "overlay", "tuned", "against", "latency"])
    shapes = [
        f"{batch},{steps},{hidden}"
        for batch in draw.sample([1, 2, 4, 16, 64], draw.randint(1, 3))
        for hidden in draw.choice([[8], [8], [8, 16]])
        for steps in draw.choice([[5], [1, 5, 20], [1, 5, 20, 100]])
    ]
    others = draw.sample(["packed", "torch", "native"], draw.choice([0, 0, 1, 2]))
    options = {
        "shape": shapes,
        "cell": draw.choice(["lstm", "lstm,gru"]),
        "mode": draw.choice(["inference", "both"]),
        "variants": ("fused", "unfused", *others),
        "threads": (2, 1) if kind in ("settings", "tuned") else (2,),
    }
    if kind == "against":
        options |= {"against": "rnn-tanh", "variants": ("fused", "unfused", "rnn-tanh/fused")}
    names = ["old", "new"] if kind == "overlay" else ["only"]
    runs = [replace(_run(draw, kind, options), label=name) for name in names]
    results = [rnnbench.Results(run, Path(run.label)) for run in runs]
    try:
        return api.overlay(*results, where=draw.sample(_SELECTIONS, draw.choice([0, 0, 1, 2])))
    except rnnbench.UsageError:  # the selection has no rows
        return api.overlay(*results)
