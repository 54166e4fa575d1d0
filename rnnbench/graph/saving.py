"""Writes a model in one format, and checks it by running the very lines that the user is shown."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping, Sequence

from .checks.distributions import check_samplers
from .checks.proof import Proof
from .errors import Mismatch
from .mxnet_api import context
from .nodes import Array, Program
from .readers.loading import load
from .rewrite import variants
from .sizes import Sizes, input_shapes
from .writers import FORMATS, Writer


def save(
    specs: list[dict[str, Any]], to: str, folder: str, shown: str, ctx: str, seed: int
) -> dict[str, Any]:
    """Writes into `folder`, which is ours, and checks at each spec. `shown` is where it will go."""
    models = [load(spec, seed) for spec in specs]
    first, measured = models[0], [input_shapes(model.graph) for model in models]
    program = variants.fused(Program(first.graph, first.weights), False)
    names = sorted(program.graph.input_names(), key=first.graph.input_names().index)
    swept = [
        (name, axis)
        for name, shape in measured[0].items()
        for axis in range(len(shape))
        if any(each[name][axis] != shape[axis] for each in measured)
    ]
    files: Writer = FORMATS[to].load()(context(ctx), swept)
    for name, content in files.contents(program).items():
        try:
            Path(folder, name).write_bytes(content)
        except OSError as error:
            return {"problem": f"cannot write {name}: {error.strerror}"}
    made: dict[str, Any] = {}
    exec("\n".join(files.lines(folder, names)), made)

    def run(inputs: Mapping[str, Array]) -> Sequence[Array]:
        return files.call(made, {name: inputs[name] for name in names})

    sizes, proof = Sizes(program.graph), Proof(first, context(ctx))
    free = files.free_axes(sizes.free_axes())
    proof.keep_to(names, free)
    try:
        proof.check_new_sizes(program.graph)
        proof.check_rewrite(False, False, files.in_memory)
        proof.check_result(run)
        for model in models[1:]:
            Proof(model, context(ctx), example_only=True).check_result(run)
        samplers = check_samplers(program.graph, context(ctx), files.in_memory)
        if not files.runs_in_mxnet:
            proof.check_refusals(run, sizes, free)
    except Mismatch as error:
        return {"mismatch": str(error)}
    checked = [*proof.passed, *(["the swept sizes"] if models[1:] else [])]
    return {
        "mismatch": "",
        "lines": files.lines(shown, names),
        "takes": sizes.describe(free),
        "checked": [*checked, "its samplers' distributions"] if samplers else checked,
    }
