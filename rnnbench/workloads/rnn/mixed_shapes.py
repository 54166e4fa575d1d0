"""`--mixed`: turns a `--shape`'s ranges, or a network's rows in a log, into one mixed shape."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from rnnbench.base.errors import UsageError
from rnnbench.workloads.rnn.mix import Log, Mix, Ranges
from rnnbench.workloads.rnn.options import RnnOptions
from rnnbench.workloads.rnn.shapes_file import Shape

_EXAMPLE = "as in --shape 1..32,20..200,256"
_network = attrgetter(
    "input", "hidden", "cell", "modes", "layers", "bidirectional", "min_steps", "projection"
)


def check_options(options: RnnOptions) -> None:
    if options.preset:
        raise UsageError(
            f"--mixed does not take --preset, whose rows are no calls; give ranges, {_EXAMPLE}, "
            "or a log with --shapes"
        )
    if options.explain:
        raise UsageError("explain profiles one shape, so it does not take --mixed; try it with run")


def _drawing_from(mix: Mix, shape: Shape, options: RnnOptions) -> Shape:
    """Returns the shape with the mix attached, and with its mean batch and steps."""
    min_steps = options.min_steps if shape.min_steps is None else shape.min_steps
    if min_steps > mix.steps[0]:
        raise UsageError(
            f"--min-steps {min_steps} is more than the {mix.steps[0]} steps of the shortest call"
        )
    return replace(shape, batch=round(mix.mean_batch), steps=round(mix.mean_steps), mixed=mix.text)


def of_ranges(axes: Sequence[Sequence[int]], options: RnnOptions) -> Shape:
    """Makes a mixed shape from the sizes along each axis of a `--shape`. Only their ends count."""
    if any(len(sizes) > 1 for sizes in axes[2:]):
        raise UsageError(
            "--mixed takes ranges only of the batch and the steps, since one network has one input "
            "and hidden size; give a --shape for each network"
        )
    batches, steps = (range(sizes[0], sizes[-1] + 1) for sizes in axes[:2])
    mix = Ranges(range(1, 2) if options.latency else batches, steps)
    if mix.smallest == mix.largest:
        raise UsageError(
            f"--mixed has nothing to mix in batch {mix.batches[0]} and {steps[0]} steps; give a "
            f"range, {_EXAMPLE}"
        )
    return _drawing_from(mix, Shape(1, 1, axes[2][0], axes[-1][0]), options)


def of_log(rows: Sequence[Shape], options: RnnOptions) -> tuple[list[Shape], list[str]]:
    """Returns a shape for each network in the log, and notes on them."""
    networks: dict[object, list[Shape]] = {}
    for row in rows:
        networks.setdefault(_network(row), []).append(row)
    shapes = []
    for calls in networks.values():
        counts = Counter((1 if options.latency else call.batch, call.steps) for call in calls)
        # A name that changes from row to row is that of a request, and not of the network.
        shape = calls[0] if len({call.name for call in calls}) == 1 else replace(calls[0], name="")
        shapes.append(_drawing_from(Log(counts), shape, options) if len(counts) > 1 else shape)
    fixed = sum(not shape.mixed for shape in shapes)
    if shapes and fixed == len(shapes):
        raise UsageError(
            "--mixed has nothing to mix: no two rows of --shapes differ only in batch or steps"
        )
    note = f"{fixed} of the log's {len(shapes)} networks had calls of one shape only: not mixed."
    return shapes, [note] if fixed else []
