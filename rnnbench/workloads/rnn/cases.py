"""Turns RNN options into cases."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from msgspec import structs

from rnnbench.base.errors import UsageError
from rnnbench.base.values import MODES, check_count
from rnnbench.results.model import Case
from rnnbench.worker.rnn.cell_source import Source
from rnnbench.worker.rnn.spec import USUAL_CLASSES, RnnSpec
from rnnbench.workloads.base import Ask, CaseList, distinct
from rnnbench.workloads.rnn import catalog, cell_arguments, mixed_shapes, own_cells
from rnnbench.workloads.rnn.mix import mix_of, range_text
from rnnbench.workloads.rnn.options import ListOptions, RnnOptions
from rnnbench.workloads.rnn.own_cells import Cell
from rnnbench.workloads.rnn.shapes_file import Shape, read_shapes

USUAL_TRAITS = {
    "layers": 1,
    "bidirectional": False,
    "layout": "TNC",
    "dropout": 0,
    "min_steps": 0,
    "projection": 0,
    "full_step": False,
    "classes": 0,
    "dtype": "float32",
}


def flops(spec: RnnSpec) -> float:
    """Counts a call's floating-point operations, in its matrix products alone.

    The backward pass does twice as many as the forward pass. Padding does not count, so a padded
    batch is counted at its mean length.
    """
    shapes = [*spec.weight_shapes().values(), (spec.head_width, spec.width)]
    weights = sum(shape[0] * shape[1] for shape in shapes if len(shape) == 2)
    mix = mix_of(spec.mixed) if spec.mixed else None
    batch = mix.mean_batch if mix else spec.batch
    tokens = mix.mean_tokens if mix else spec.batch * spec.steps
    if spec.min_steps:
        tokens = (tokens + batch * spec.min_steps) / 2
    return 2.0 * weights * tokens * (3 if spec.training else 1)


def ranges(spec: RnnSpec) -> dict[str, str]:
    """Returns the CSV's columns for a mixed case's ranges. A fixed case has none."""
    if not spec.mixed:
        return {}
    mix = mix_of(spec.mixed)
    return {"mixed_batch": range_text(mix.batches), "mixed_steps": range_text(mix.steps)}


def shape_text(spec: RnnSpec) -> str:
    """Spells the sizes as `--shape` takes them."""
    widths = [spec.hidden] if spec.input == spec.hidden else [spec.input, spec.hidden]
    return ",".join(map(str, [*(ranges(spec).values() or (spec.batch, spec.steps)), *widths]))


def make_case(
    spec: RnnSpec, name: str = "", named: bool = False, against: RnnSpec | None = None
) -> Case:
    spec = replace(spec, clear_of_kink=spec.cell == "rnn-relu" and spec.training)
    traits = {
        f"{spec.layers}layers": spec.layers > 1,
        "bidirectional": spec.bidirectional,
        "NTC": spec.layout == "NTC",
        f"dropout{spec.dropout}": spec.dropout > 0,
        f"min-steps{spec.min_steps}": spec.min_steps > 0,
        f"projection{spec.projection}": spec.projection > 0,
        "full-step": spec.full_step,
        f"{spec.classes}classes": spec.classes > 0,
        spec.dtype: spec.dtype != "float32",
    }
    extras = [trait for trait, present in traits.items() if present]
    mix = mix_of(spec.mixed) if spec.mixed else None
    extras += [mix.name] if mix else []
    batch, steps = ranges(spec).values() or (spec.batch, spec.steps)
    dimensions = f"b{batch}-t{steps}-i{spec.input}-h{spec.hidden}"
    keywords = [spec.cell_args] if spec.cell_args else []
    in_id, in_title = (map(x, keywords) for x in (cell_arguments.in_id, cell_arguments.in_title))
    return Case(
        id="-".join([spec.cell, spec.mode, dimensions, *extras, *in_id]),
        title=" ".join([spec.cell, spec.mode, shape_text(spec), *extras, *in_title]),
        group=f"{spec.cell} {spec.mode}",
        spec=spec.as_dict(),
        name=name,
        flops=None if spec.source else flops(spec),
        samples=spec.batch,
        named=named,
        against=make_case(against) if against else None,
        mean_samples=mix.mean_batch if mix else None,
    )


def resized(case: Case, **sizes: Any) -> Case:
    """Returns the case at other, fixed sizes, and likewise the one that it is timed against."""
    sizes["mixed"] = ""
    against = replace(RnnSpec(**case.against.spec), **sizes) if case.against else None
    return make_case(replace(RnnSpec(**case.spec), **sizes), against=against)


def listed_shapes(options: ListOptions, is_log: bool = False) -> tuple[list[Shape], list[str]]:
    """Returns the rows of the preset and the file that `--cell` lets through, and notes on them."""
    shapes = catalog.preset_shapes(options.preset) if options.preset else []
    notes: list[str] = []
    if options.shapes is not None:
        from_file, notes = read_shapes(options.shapes, is_log)
        shapes += from_file
    cells = options.cell
    keeps_all = not cells or any(map(own_cells.is_own, cells))
    kept = [shape for shape in shapes if keeps_all or shape.cell in (None, *cells)]
    if shapes and not kept:
        listed = ", ".join(dict.fromkeys(str(shape.cell) for shape in shapes))
        raise UsageError(
            f"--cell {','.join(map(str, cells))} leaves no shape; the list has {listed}"
        )
    if options.shapes and len(kept) < len(shapes):
        notes.append(f"--cell leaves out {len(shapes) - len(kept)} of {len(shapes)} listed shapes.")
    return kept, notes


def cells_for(shape: Shape, cells: Sequence[Cell]) -> list[Cell]:
    """Returns the cells to measure at a shape.

    A listed stock cell keeps its own shapes, and a user's cell takes all.
    """
    if not cells:
        return [shape.cell or "lstm"]
    return [cell for cell in cells if own_cells.is_own(cell) or shape.cell in (None, cell)]


def _spec(
    options: RnnOptions, shape: Shape, cell: Cell, mode: str, layers: int, layout: str, dtype: str
) -> RnnSpec:
    full_step = options.full_step and mode == "training"
    classes = shape.input if options.classes == "input" else int(options.classes)
    if full_step and classes == 1:
        raise UsageError("--classes input needs an input of at least 2 features; try --classes 10")
    return RnnSpec(
        cell=own_cells.name_of(cell),
        source="" if isinstance(cell, str) else cell.text,
        mode=mode,
        batch=1 if options.latency else shape.batch,
        steps=shape.steps,
        input=shape.input,
        hidden=shape.hidden,
        layers=layers,
        bidirectional=options.bidirectional if shape.bidirectional is None else shape.bidirectional,
        layout=layout,
        dropout=options.dropout,
        full_step=full_step,
        classes=classes if full_step and classes != USUAL_CLASSES else 0,
        dtype=dtype,
        min_steps=min(options.min_steps, shape.steps)
        if shape.min_steps is None
        else shape.min_steps,
        projection=options.projection if shape.projection is None else shape.projection,
        mixed=shape.mixed,
        cell_args="" if isinstance(cell, str) else cell_arguments.shown(cell.arguments),
    )


def _with_code(case: Case, codes: dict[str, str]) -> Case:
    """Returns the case, and the one it is timed against, with the digest of its cell's code."""
    against = case.against and _with_code(case.against, codes)
    return structs.replace(case, code=codes.get(case.spec.get("source", ""), ""), against=against)


def _loaded_cells(
    options: RnnOptions, shapes: Sequence[Shape], ask: Ask
) -> tuple[list[Cell], Cell | None]:
    """Returns the cells of `--cell` and `--against`, after a worker has loaded a user's own."""
    arguments = dict(options.cell_arg or {})
    if arguments and not any(map(own_cells.is_own, options.cell)):
        raise UsageError("--cell-arg is for a cell of your own; name one with --cell FILE.py:NAME")
    if options.projection and "projection_size" in arguments:
        raise UsageError("--projection and --cell-arg both set projection_size; give one")
    # What a constructor must take differs only by whether there is a projection.
    sizes: dict[bool, tuple[int, int, int]] = {}
    for shape in shapes:
        projection = options.projection if shape.projection is None else shape.projection
        sizes.setdefault(bool(projection), (shape.hidden, shape.input, projection))
    cells = [replace(x, arguments=arguments) if isinstance(x, Source) else x for x in options.cell]
    load = partial(own_cells.with_digests, ask=ask, sizes=list(sizes.values()))
    return list(map(load, cells)), options.against and load(options.against)


def _shapes(options: RnnOptions) -> tuple[list[Shape], list[Shape], list[str]]:
    """Returns the shapes that were typed, those that were listed, and notes on them."""
    if not options.mixed:
        sizes = (size for axes in options.shape for size in itertools.product(*axes))
        return [Shape(x[0], x[1], x[2], x[-1]) for x in sizes], *listed_shapes(options)
    mixed_shapes.check_options(options)
    named = [mixed_shapes.of_ranges(axes, options) for axes in options.shape]
    calls, notes = listed_shapes(options, is_log=True)
    listed, more_notes = mixed_shapes.of_log(calls, options)
    return named, listed, notes + more_notes


def rnn_cases(options: RnnOptions, ask: Ask) -> CaseList:
    named, listed, notes = _shapes(options)
    if options.mixed and not named and not listed:
        raise UsageError("say what to mix; try --shape 1..32,20..200,256, or a log with --shapes")
    if not named and not listed:
        raise UsageError("say what to measure; try --shape 64,50,500 or --preset quick")
    if options.classes and not options.full_step:
        raise UsageError("--classes sets the head of --full-step; add that option")
    shapes = named + listed
    if short := [shape.steps for shape in shapes if shape.steps < options.min_steps]:
        if len(short) == len(shapes):
            raise UsageError(
                f"--min-steps {options.min_steps} is more than the shape's {max(short)} steps"
            )
        notes.append(f"Shapes with fewer than {options.min_steps} steps are not padded.")
    cells, other = _loaded_cells(options, shapes, ask)
    grids = [
        (
            cells_for(shape, cells),
            options.mode or shape.modes or MODES,
            [shape.layers] if shape.layers else options.layers,
            options.layout,
            options.dtype,
        )
        for shape in shapes
    ]
    check_count(sum(math.prod(map(len, grid)) for grid in grids))
    cases = [
        make_case(
            _spec(options, shape, cell, mode, layers, layout, dtype),
            shape.name,
            named=index < len(named),
            against=_spec(options, shape, other, mode, layers, layout, dtype) if other else None,
        )
        for index, (shape, grid) in enumerate(zip(shapes, grids, strict=True))
        for cell, mode, layers, layout, dtype in itertools.product(*grid)
    ]
    codes = {x.text: x.code for x in (*cells, other) if isinstance(x, Source)}
    merged = distinct([_with_code(case, codes) for case in cases] if codes else cases)
    if options.shapes and len(merged) < len(cases):
        notes.append(f"Identical cases were merged: {len(cases)} became {len(merged)}.")
    if options.full_step and not any(case.spec["full_step"] for case in merged):
        notes.append("--full-step has no effect in inference.")
    return CaseList(merged, notes)
