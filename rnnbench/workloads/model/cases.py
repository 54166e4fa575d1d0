"""Makes a model's cases and its overview, from its files and the user's inputs."""

import hashlib
import itertools
import json
import math
import shlex
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from rnnbench.base.errors import UsageError
from rnnbench.base.units import count_text
from rnnbench.base.values import check_count, stored_path
from rnnbench.results.model import Case
from rnnbench.workloads.base import CaseList, CaseRequest, Spec
from rnnbench.workloads.model import files, saving
from rnnbench.workloads.model.options import Input, ModelOptions, SourceOptions

_LISTED = 16


def model_cases(options: ModelOptions, request: CaseRequest) -> CaseList:
    found, modes = find_model(options, "model"), options.mode or ("inference",)
    delivery = saving.request(options.save, found, modes, request)
    given = options.inputs or {}
    specs = [{**spec, "mode": mode} for mode in modes for spec in specs_for(options, found)]
    answers = request.ask(".model.overview", "describe", [{"spec": x} for x in specs])
    for answer in itertools.chain(*answers):
        if "problem" in answer:
            raise UsageError(f"{found.graph} could not be read: {answer['problem']}")
        if "refusal" in answer:
            raise UsageError(answer["refusal"] + command_to_copy("model", options, answer))
    return CaseList(
        [_case(found.name, _telling(given), *each) for each in zip(specs, answers[0], strict=True)],
        overview=_overview(found, specs, answers[0]),
        delivery=delivery,
    )


def find_model(options: SourceOptions, command: str) -> files.ModelFiles:
    if options.model is None:
        raise UsageError(
            f"name a model; try rnnbench {command} net-symbol.json --input data=1,50,128"
        )
    return files.find_files(options.model, options.params)


def specs_for(options: SourceOptions, found: files.ModelFiles) -> list[Spec]:
    """Returns what a worker needs to load the model, at each point of a sweep."""
    given = options.inputs or {}
    arrays = {name: stored_path(x) for name, x in given.items() if isinstance(x, str)}
    common: Spec = {
        "graph": stored_path(found.graph),
        "weights": found.weights and stored_path(found.weights),
        "heads": list(options.head),
        "arrays": arrays,
        **({"data": stored_path(options.data)} if options.data else {}),
    }
    if options.data:
        files.check_data_size(common["data"])
    if found.predictor:
        common["predictor"] = {path.name: stored_path(path) for path in found.predictor}
    others = *arrays.values(), *common.get("predictor", {}).values()
    paths = filter(None, (*map(common.get, ("graph", "weights", "data")), *others))
    common["digests"] = {path: files.digest(path) for path in paths}
    if options.free:
        common["free"] = list(options.free)
    return [{**common, "inputs": x, "swept": swept} for x, swept in points({**given, **arrays})]


def points(given: Mapping[str, Input]) -> Iterator[tuple[dict[str, list[int]], list[int]]]:
    """Yields, for each point of a sweep, every input's shape and the swept sizes.

    Axes with equal ranges are swept together, as the batch axes of several inputs must be.
    """
    axes = {
        name: [[size] for size in files.array_shape(x)] if isinstance(x, str) else x
        for name, x in given.items()
    }
    ranges = list(dict.fromkeys(tuple(x) for each in axes.values() for x in each if len(x) > 1))
    check_count(math.prod(map(len, ranges)))
    for sizes in itertools.product(*ranges):
        now = dict(zip(ranges, sizes, strict=True))
        yield {k: [now.get(tuple(x), x[0]) for x in each] for k, each in axes.items()}, list(sizes)


def command_to_copy(command: str, options: SourceOptions, answer: Mapping[str, Any]) -> str:
    """Returns "; try COMMAND" if the answer names inputs that lack a shape, or else ""."""
    if not (patterns := answer.get("patterns")):
        return ""
    words = ["rnnbench", command, str(options.model)]
    words += ["--params", options.params] if options.params else []
    words += [word for head in options.head for word in ("--head", head)]
    known = {
        name: x if isinstance(x, str) else ",".join(str(sizes[0]) for sizes in x)
        for name, x in (options.inputs or {}).items()
    }
    words += [word for name, x in (known | patterns).items() for word in ("--input", f"{name}={x}")]
    return f"; try {shlex.join(words)}"


def _shapes_text(shapes: Mapping[str, list[int]], most: int) -> str:
    listed = [f"{name}={','.join(map(str, shape))}" for name, shape in shapes.items()]
    return " ".join(listed[:most]) + (
        f" and {len(listed) - most} more" if len(listed) > most else ""
    )


def _telling(given: Mapping[str, Input]) -> list[str]:
    """Returns the inputs to show in a title: one for each swept range, or else the first."""
    axes = [(name, x) for name, each in given.items() if not isinstance(each, str) for x in each]
    by_range = {tuple(sizes): name for name, sizes in reversed(axes) if len(sizes) > 1}
    return [name for name in given if name in by_range.values()] or list(given)[:1]


def _case(name: str, shown: list[str], spec: Spec, answer: dict[str, Any]) -> Case:
    # Weights do not change the time, so two epochs of a model can be compared.
    identity = [spec["digests"][spec["graph"]], spec["heads"], sorted(answer["inputs"].items())]
    mark = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:8]
    shapes = {each: spec["inputs"][each] for each in shown} | spec["inputs"]
    return Case(
        id="-".join([name, spec["mode"], *map(str, spec["swept"]), mark]),
        title=f"{name} {spec['mode']} {_shapes_text(shapes, len(shown))}".strip(),
        group=f"{name} {spec['mode']}",
        spec=spec | {key: answer[key] for key in ("dtype", "batch", "size")},
        name=name,
        samples=answer["batch"],
        named=True,
    )


def _overview(found: files.ModelFiles, specs: list[Spec], answers: list[Any]) -> list[str]:
    """Describes the model at its first shape in each mode."""
    by_mode = {spec["mode"]: x for spec, x in reversed(list(zip(specs, answers, strict=True)))}
    first, nodes = answers[0], answers[0]["size"]["nodes"]
    lines = [
        f"{found.graph.name}: {count_text(first['size']['weights'], 'weight')}"
        + (f" from {found.weights.name}" if found.weights else "")
        + f", {count_text(len(first['parts']), 'recurrent part')}."
    ]
    lines += [f"  {part}" for part in first["parts"][:_LISTED]]
    if len(first["parts"]) > _LISTED:
        lines.append(f"  and {len(first['parts']) - _LISTED} more")
    if len(by_mode) > 1:
        other = [x for x in by_mode["training"]["parts"] if x not in first["parts"]]
        lines += [f"  in training, {part}" for part in other[:_LISTED]]
    if not first["parts"]:
        lines.append(f"Its {nodes:,} nodes hold nothing to fuse, so fused is the same graph.")
    given = specs[0]["inputs"]
    inferred = {
        k: v
        for k, v in first["inputs"].items()
        if k not in given and not any(fnmatchcase(k, x) for x in given)
    }
    if inferred and "data" not in specs[0]:
        lines.append(f"Inferred from the graph: {_shapes_text(inferred, 4)}.")
    notes = dict.fromkeys(note for answer in answers for note in answer["notes"])
    return [x.encode(errors="replace").decode() for x in (*lines, *found.notes, *notes)]
