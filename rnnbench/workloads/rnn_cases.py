"""RNN options in, cases out."""

import itertools
import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import TypedDict

from rnnbench.errors import UsageError
from rnnbench.results.model import Case
from rnnbench.results.specs import MAX_LAYERS
from rnnbench.units import quoted
from rnnbench.worker.rnn.spec import GATES, HEAD_CLASSES, RnnSpec
from rnnbench.workloads import PRESETS, catalog, values
from rnnbench.workloads.base import check_count, distinct
from rnnbench.workloads.shapes_file import CELL_WORDS, Shape, read_shapes, squeezed
from rnnbench.workloads.values import MODES, ShapeText, Words

_SHAPE_FORM = "BATCH,STEPS,HIDDEN or BATCH,STEPS,INPUT,HIDDEN; try --shape 64,50,500"
_MIN_DROPOUT = 0.001


class RnnOptions(TypedDict, total=False):
    """What to compute. Each is the command-line option of that name."""

    shape: ShapeText | Iterable[ShapeText]
    preset: str
    shapes: str | os.PathLike[str]
    cell: Words
    mode: Words
    layers: int | str
    bidirectional: bool
    layout: Words
    dropout: float | str
    dtype: Words
    latency: bool
    full_step: bool


def flops(spec: RnnSpec) -> float:
    """Of the matrix products alone; backward does two for each one of forward."""
    shapes = [*spec.weight_shapes().values(), (HEAD_CLASSES * spec.full_step, spec.width)]
    weights = sum(shape[0] * shape[1] for shape in shapes if len(shape) == 2)
    return 2.0 * weights * spec.batch * spec.steps * (3 if spec.training else 1)


def make_case(spec: RnnSpec, name: str = "", named: bool = False) -> Case:
    spec = replace(spec, clear_of_kink=spec.cell == "rnn-relu" and spec.training)
    traits = {
        f"{spec.layers}layers": spec.layers > 1,
        "bidirectional": spec.bidirectional,
        "NTC": spec.layout == "NTC",
        f"dropout{spec.dropout}": spec.dropout > 0,
        "full-step": spec.full_step,
        spec.dtype: spec.dtype != "float32",
    }
    extras = [trait for trait, present in traits.items() if present]
    sizes = [spec.batch, spec.steps, *([spec.input] * (spec.input != spec.hidden)), spec.hidden]
    dimensions = f"b{spec.batch}-t{spec.steps}-i{spec.input}-h{spec.hidden}"
    return Case(
        id="-".join([spec.cell, spec.mode, dimensions, *extras]),
        title=" ".join([spec.cell, spec.mode, ",".join(map(str, sizes)), *extras]),
        group=f"{spec.cell} {spec.mode}",
        spec=asdict(spec),
        name=name,
        flops=flops(spec),
        samples=spec.batch,
        named=named,
    )


def _cells(value: Words | None) -> list[str]:
    if value is None:
        return []
    spelled = [CELL_WORDS.get(squeezed(word), word) for word in values.words(value)]
    chosen = values.choices(spelled, (*GATES, "all"), "--cell")
    return list(GATES) if "all" in chosen else chosen


def _dropout(value: float | str) -> float:
    try:
        if float(value) == 0 or _MIN_DROPOUT <= float(value) < 1:
            return abs(float(value))
    except ValueError:
        pass
    raise UsageError(
        f"--dropout {quoted(value)} is not 0 or from {_MIN_DROPOUT} to below 1; try --dropout 0.5"
    )


def listed_shapes(options: RnnOptions) -> tuple[list[Shape], list[str]]:
    """The rows of the preset and the file that `--cell` lets through, and notes on them."""
    shapes: list[Shape] = []
    notes: list[str] = []
    if "preset" in options:
        shapes += catalog.preset_shapes(values.choice(options["preset"], PRESETS, "--preset"))
    if "shapes" in options:
        from_file, notes = read_shapes(options["shapes"])
        shapes += from_file
    cells = _cells(options.get("cell"))
    kept = [shape for shape in shapes if not cells or shape.cell in (None, *cells)]
    if shapes and not kept:
        raise UsageError(f"--cell {','.join(cells)} leaves no shape; try --cell {shapes[0].cell}")
    if "shapes" in options and len(kept) < len(shapes):
        notes.append(f"--cell leaves out {len(shapes) - len(kept)} of {len(shapes)} listed shapes.")
    return kept, notes


def rnn_cases(options: RnnOptions) -> tuple[list[Case], list[str]]:
    """The distinct cases that the options ask for, and notes for the user."""
    sizes = values.shapes(options.get("shape", []), (3, 4), _SHAPE_FORM)
    named = [Shape(size[0], size[1], size[2], size[-1]) for size in sizes]
    listed, notes = listed_shapes(options)
    if not named and not listed:
        raise UsageError("say what to measure; try --shape 64,50,500 or --preset quick")
    cells, modes = _cells(options.get("cell")) or ["lstm"], values.modes(options.get("mode"))
    layers = values.whole(options.get("layers", 1), "--layers", 1, MAX_LAYERS)
    layouts = values.choices(options.get("layout", "TNC"), ("TNC", "NTC"), "--layout")
    dtypes = values.dtypes(options.get("dtype"))
    dropout = _dropout(options.get("dropout", 0))
    grids = [
        (
            shape,
            [[shape.cell] if shape.cell else cells, modes or shape.modes or MODES, layouts, dtypes],
        )
        for shape in named + listed
    ]
    check_count(sum(len(grid[0]) * len(grid[1]) for _, grid in grids) * len(layouts) * len(dtypes))
    cases = []
    for index, (shape, grid) in enumerate(grids):
        both_ways = (
            options.get("bidirectional") if shape.bidirectional is None else shape.bidirectional
        )
        for cell, mode, layout, dtype in itertools.product(*grid):
            spec = RnnSpec(
                cell,
                mode,
                1 if options.get("latency") else shape.batch,
                shape.steps,
                shape.input,
                shape.hidden,
                shape.layers or layers,
                bool(both_ways),
                layout,
                dropout,
                bool(options.get("full_step")) and mode == "training",
                dtype,
            )
            cases.append(make_case(spec, shape.name, named=index < len(named)))
    merged = distinct(cases)
    if "shapes" in options and len(merged) < len(cases):
        notes.append(f"Identical cases were merged: {len(cases)} became {len(merged)}.")
    if options.get("full_step") and not any(case.spec["full_step"] for case in merged):
        notes.append("--full-step has no effect in inference.")
    return merged, notes
