"""The shapes of a GluonTS predictor's inputs, from the description of its transformation.

The description is read as data, and none of the classes that it names is run. Sizes that depend on
the dataset, such as the number of features, are found by trying them on the graph.
"""

from __future__ import annotations

from typing import Any, Dict, Iterator, Mapping, Tuple

from rnnbench.base.arrays import Array, Shape

from ..ir.nodes import Graph, inherited
from ..ir.sizes import Inference
from .predictor import TRANSFORMATION, whole_size

_LARGEST = 1024
_Size = Tuple[Any, ...]
"""Terms to add: numbers, and the names of the dataset's fields whose size is not known."""
_Fields = Dict[str, Tuple[_Size, ...]]
"""Each field's sizes, without batch and, until the series is split, without time."""
_STATIC, _DYNAMIC = (
    ("feat_static_cat", "feat_static_real"),
    ("feat_dynamic_real", "feat_dynamic_cat"),
)


def steps_of(transformation: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each step's class and arguments, through any chains."""
    name, arguments = transformation["class"].rpartition(".")[2], transformation.get("kwargs", {})
    if name != "Chain":
        yield name, arguments
    for each in arguments.get("transformations", arguments.get("trans", ())):
        yield from steps_of(each)


def _described(transformation: Any) -> _Fields:
    """Returns the sizes of each field that the transformation's steps make."""
    fields: _Fields = {name: ((name,),) for name in (*_STATIC, *_DYNAMIC, "past_feat_dynamic_real")}
    fields["target"] = ()
    for name, given in steps_of(transformation):
        output = given.get("output_field", "")
        if name == "SetField":
            fields[output] = ((len(given["value"]),),)
        elif name == "AsNumpyArray" and given["field"] == "target":
            fields["target"] = (("target",),)[: given["expected_ndim"] - 1]
        elif name == "AddObservedValuesIndicator":
            fields[output] = fields[given["target_field"]]
        elif name in ("AddTimeFeatures", "AddAgeFeature", "AddConstFeature"):
            fields[output] = ((len(given.get("time_features", "1")),),)
        elif name == "VstackFeatures":
            fields[output] = (sum((fields[each][0] for each in given["input_fields"]), ()),)
        elif name == "InstanceSplitter":
            fields.update(_split(fields, given))
    return fields


def _split(fields: _Fields, splitter: Mapping[str, Any]) -> _Fields:
    """Returns the sizes of the past and future fields that an InstanceSplitter makes."""
    lengths = {x: whole_size(splitter, f"{x}_length", TRANSFORMATION) for x in ("past", "future")}
    found: _Fields = {f"past_{splitter['is_pad_field']}": ((lengths["past"],),)}
    for name in (splitter["target_field"], *splitter["time_series_fields"]):
        for side, length in lengths.items():
            sizes = (*fields[name], (length,))
            found[f"{side}_{name}"] = sizes[::-1] if splitter.get("output_NTC", True) else sizes
    return found


def input_shapes(
    transformation: Any,
    fields: Mapping[str, str],
    graph: Graph,
    weights: Mapping[str, Array],
    given: Mapping[str, Shape],
    batch: int,
) -> dict[str, list[int]]:
    """Returns the shapes of the graph's inputs that are not `given`, where they can be worked out.

    `fields` names the field that each input takes. 0 stands for a size that was not found.
    """
    try:
        described = _described(transformation)
    except (KeyError, IndexError, TypeError, AttributeError):
        return {}  # a transformation of another kind, for which the user gives the shapes
    forms = {k: described[x] for k, x in fields.items() if x in described and k not in given}
    forms = {name: x for name, x in forms.items() if name in graph.variables()}
    open_sizes = {
        k: {x for size in form for x in size if isinstance(x, str)} for k, form in forms.items()
    }
    found: dict[str, int] = {}

    def shapes(values: Mapping[str, int]) -> dict[str, list[int]]:
        def total(size: _Size) -> int:
            terms = [values.get(x, 0) if isinstance(x, str) else x for x in size]
            return sum(terms) if all(terms) else 0

        return {name: [batch, *map(total, form)] for name, form in forms.items()}

    # One size may only show once another is known, so each is tried twice.
    for size in 2 * sorted({x for each in open_sizes.values() for x in each}):
        if size not in found:
            waiting = [name for name, each in open_sizes.items() if each - {size, *found}]
            inference = Inference(_without(graph, waiting))
            known = {**{name: x.shape for name, x in weights.items()}, **given}
            tried = (
                {k: tuple(x) for k, x in shapes({**found, size: n}).items()}
                for n in range(1, _LARGEST)
            )
            fits = (not inference.problem({**known, **each}) for each in tried)
            first = next((n for n, is_taken in enumerate(fits, 1) if is_taken), 0)
            if first and not next(fits, True):
                found[size] = first
    return shapes(found)


def _without(graph: Graph, names: list[str]) -> Graph:
    """Returns all that can be computed without these inputs."""
    nodes, variables = graph.nodes(), graph.variables()
    blocked = inherited(nodes, {variables[name]: 1 for name in names})
    return Graph(node.out() for node in nodes if not blocked[node])
