"""Brings a graph, its weights and the user's inputs together."""

from __future__ import annotations

import io
import math
import re
from collections import Counter
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Mapping, Sequence

import numpy as np

from rnnbench.base.arrays import Array
from rnnbench.base.errors import ModelError, Unsupported, summarize
from rnnbench.base.mxnet_api import IS_V2, mx, require_release

from ..ir import inputs
from ..ir.asserted_sizes import assert_free
from ..ir.errors import IS_QUANTIZED, QUANTIZED
from ..ir.nodes import POSITION, VARIABLE, Graph, Loop, Node, collector_paused, inherited
from ..ir.operator_table import IDENTITIES
from ..ir.operators import REARRANGING
from ..ir.shapes import annotate, annotate_with_states, takes_its_types
from . import predictor as predictors
from . import predictor_shapes, real_data, saved
from .heads import flatten_softmaxes
from .weights import likely_weights, match_weights, seeded_weights

_FRACTIONAL = re.compile(r"div|mod|^log(2|10|1p)?$|^exp(m1)?$|sqrt|^mean$")
"""Operators that give fractions, which integers lose, or that read a hash's last digits."""


class MissingShapes(ModelError):
    def __init__(self, message: str, patterns: dict[str, str]) -> None:
        super().__init__(message)
        self.patterns = patterns
        """What the user has to give, by input."""


@dataclass
class Model:
    graph: Graph
    """The graph, annotated with shapes and types."""
    weights: dict[str, Array]
    arrays: Mapping[str, Array]
    """The inputs whose values the user gave."""
    seed: int = 0
    notes: list[str] = field(default_factory=list)
    data: Mapping[str, Array] = field(default_factory=dict)
    """Real inputs for the checks, at any sizes."""
    predictor: predictors.Predictor | None = None
    """The GluonTS predictor whose network this is."""
    losses: tuple[str, ...] = ()
    """The operators of the losses that were replaced by predictions."""

    @property
    def dtype(self) -> str:
        """Returns the coarsest type in which the model computes."""
        used = {node.dtype for node in self.graph.nodes()}
        return next((x for x in ("float16", "float32", "float64") if x in used), "float32")

    def inputs(self, draw: int = 0) -> dict[str, Array]:
        """Returns one set of inputs.

        Draw 0 is the one that is timed. Later draws rotate the user's own values, which keeps
        them valid, and make up new values for the other inputs.
        """
        valid, states = inputs.valid_ranges(self.graph), inputs.state_names(self.graph)
        return {
            name: np.roll(self.arrays[name], draw).astype(node.dtype)
            if name in self.arrays
            else inputs.made_up(node, valid.get(name), name in states, self.seed, draw)
            for name, node in self.graph.variables().items()
            if not node.is_weight
        }


def load(spec: Mapping[str, Any], seed: int) -> Model:
    """Reads the files that a spec names, and returns the model with its weights and inputs."""
    if IS_V2:
        raise Unsupported(f"saved graphs run under MXNet 1, and this is {mx.__version__}")
    require_release((1, 6), "reading a saved graph")
    content = {path: saved.file_bytes(path, spec["digests"]) for path in spec["digests"]}
    graph, names, losses = saved.read_graph(content[spec["graph"]], spec["graph"], spec["heads"])
    try:
        model = _model(graph, names, list(losses.values()), spec, content, seed)
    except ModelError:
        if any(QUANTIZED.search(node.op) for node in graph.nodes()):
            raise ModelError(IS_QUANTIZED) from None
        raise
    model.losses = tuple(losses)
    return model


def _by_input(graph: Graph, names: set[str], given: Mapping[str, Any]) -> dict[str, Any]:
    """Maps what the user gave to the graph's inputs.

    A key that is no name in the graph is a glob, which a plain name overrides.
    """
    weights, shapes = likely_weights(graph), {}
    candidates = [each for each in graph.variables() if each not in weights]
    for pattern in (each for each in given if each not in names):
        matching = [each for each in candidates if fnmatchcase(each, pattern)]
        if not matching:
            listed = ", ".join(candidates[:12])
            raise ModelError(f"the graph has no input named {pattern}; its inputs are {listed}")
        shapes.update(dict.fromkeys(matching, pattern))
    shapes.update({name: name for name in given if name in names})
    return {name: given[pattern] for name, pattern in shapes.items()}


def _model(
    graph: Graph,
    names: set[str],
    notes: list[str],
    spec: Mapping[str, Any],
    content: Mapping[str, bytes],
    seed: int,
) -> Model:
    """Builds the model from a graph that has been read, and the spec's weights, shapes and data."""
    path = spec.get("data")
    data = real_data.read(content[path], path) if path else {}
    around = predictors.read(spec["predictor"], content) if spec.get("predictor") else None
    if around:
        names = predictors.name_inputs(around, graph, names, [*data, *spec["inputs"]])
    data = real_data.for_inputs(data, graph, names, notes) if data else {}
    typed = _by_input(graph, names, spec["inputs"])
    shapes = {**_by_input(graph, names, real_data.shapes_of_one_call(data, typed)), **typed}
    weights = None
    if path := spec["weights"]:
        weights = match_weights(graph, saved.read_weights(content[path], path), shapes, path)
    if around:
        shapes.update(_predictor_shapes(around, graph, weights or {}, shapes))
    if unused := set(shapes) - set(graph.variables()):
        notes.append(f"The outputs do not need {', '.join(sorted(unused))}.")
    data = {name: array for name, array in data.items() if name in graph.variables()}
    given = {name: np.load(io.BytesIO(content[x])) for name, x in spec["arrays"].items()}
    first = next(real_data.pieces(data, shapes), {})
    arrays = {name: x for name, x in first.items() if x.shape == tuple(shapes[name])}
    arrays.update(_by_input(graph, names, given))
    stored = inputs.state_names(graph) & set(weights or ())
    try:
        model = complete(graph.copy() if stored else graph, weights, shapes, arrays, seed)
    except ModelError:
        if not weights or not stored:
            raise
        # A Module that was not told of its states saves them, at the batch it trained with.
        weights = {name: array for name, array in weights.items() if name not in stored}
        model = complete(graph, weights, shapes, arrays, seed)
        notes.append("The saved initial states are for another batch, so they become inputs.")
    data, model.arrays = (_without_empty(model.graph, x, notes) for x in (data, arrays))
    check_values(model.graph, model.arrays)
    if not around:  # a predictor's network is a block
        _check_types_are_known(model.graph, [model.arrays, data])
    assert_free(model.graph, spec.get("free", ()))
    if (calls := real_data.piece_count(data, shapes)) > real_data.MOST_PIECES:
        notes.append(f"Not checked: --data past {real_data.MOST_PIECES} of its {calls:,} calls.")
    model.notes, model.data, model.predictor = notes, data, around
    return model


def _check_types_are_known(graph: Graph, examples: Sequence[Mapping[str, Array]]) -> None:
    """Refuses an example whose type the graph leaves open, where the type changes the result.

    A Module casts its inputs to float32, and a block does not. A file may be of either.
    """
    variables = graph.variables()
    weights = {node.dtype for node in variables.values() if node.is_weight}
    for given in map(variables.__getitem__, graph.input_names()):
        is_known = POSITION in given.attrs or given.integer("__dtype__", -1) >= 0
        if is_known or given.dtype in ("float32", *(x for x in weights if x.startswith("float"))):
            continue
        arrays = [each[given.name] for each in examples if given.name in each]
        is_rounded = not all(_fits(array, "float32") for array in arrays)
        if arrays and (node := type_sensitive_node(graph, given, is_rounded)):
            raise ModelError(
                f"{given.name} is {given.dtype} in your example, and {node.name} ({node.op}) gives "
                "other results for that than for float32. If a Module ran this graph, it cast the "
                "input, so give an example of float32. If a Gluon block did, give rnnbench that "
                "block from Python, as SymbolBlock.imports loads it"
            )


def type_sensitive_node(graph: Graph, given: Node, is_rounded: bool = False) -> Node | None:
    """Returns a node that computes in the input's own type, and would differ in float32.

    `is_rounded` says that float32 cannot hold the input's values, so any arithmetic would differ.
    """
    fed = inherited(graph.nodes(), {given: 1})
    for node in (each for each in graph.nodes() if fed[each]):
        if node.op == "_foreach":
            loop = Loop(node)
            annotate(loop.body)
            for inner, outer in loop.bound.items():
                is_given = fed[outer.node] and outer.dtype == given.dtype
                if is_given and (found := type_sensitive_node(loop.body, inner, is_rounded)):
                    return found
        elif node.dtype == given.dtype and node.op not in (VARIABLE, *REARRANGING, *IDENTITIES):
            has_fraction = node.number("scalar") % 1 != 0 or _FRACTIONAL.search(node.op)
            is_narrow = node.dtype in ("uint8", "int8", "float16")
            if is_rounded or is_narrow or (has_fraction and node.dtype != "float64"):
                return node
    return None


def _fits(array: Array, dtype: str) -> bool:
    """Says whether the type can hold every value of the array exactly."""
    with np.errstate(over="ignore"):
        return bool(np.array_equal(array.astype(dtype), array, equal_nan=array.dtype.kind == "f"))


def _without_empty(graph: Graph, arrays: Mapping[str, Array], notes: list[str]) -> dict[str, Array]:
    """Returns the arrays with each length of 0 raised to 1, if the graph has a SequenceLast.

    At a length of 0, SequenceLast reads stray memory. A note says what was changed.
    """
    found, valid = dict(arrays), inputs.valid_ranges(graph)
    if any(node.op == "SequenceLast" for node in graph.nodes()):
        for name in (x for x in found if x in valid and valid[x].meaning == inputs.LENGTHS):
            if (is_empty := found[name] == 0).any():
                found[name] = found[name] + is_empty.astype(found[name].dtype)
                note = f"Not checked: a length of 0 in {name}, which has no last step; 1 stood in."
                notes += [] if note in notes else [note]
    return found


def _predictor_shapes(
    around: predictors.Predictor,
    graph: Graph,
    weights: Mapping[str, Array],
    given: Mapping[str, Any],
) -> dict[str, list[int]]:
    batch = next((shape[0] for shape in given.values()), around.parameters["batch_size"])
    transformation, known = (
        around.documents[predictors.TRANSFORMATION],
        {k: tuple(x) for k, x in given.items()},
    )
    found = predictor_shapes.input_shapes(
        transformation, around.fields, graph, weights, known, batch
    )
    patterns = {k: ",".join(str(n or "FEATURES") for n in x) for k, x in found.items() if 0 in x}
    if patterns:
        listed = ", ".join(f"{name} ({pattern})" for name, pattern in patterns.items())
        raise MissingShapes(f"only your dataset knows the shape of {listed}", patterns)
    return found


def check_values(graph: Graph, arrays: Mapping[str, Array]) -> None:
    """Raises ModelError if an array holds ids, indices or lengths outside their valid range."""
    for name, valid in inputs.valid_ranges(graph, certain=True).items():
        # -1 pads a sentence, and MXNet reads it as the first id. A length may be 0.
        low = valid.low - 1
        if name in arrays and not low <= arrays[name].min() <= arrays[name].max() <= valid.high:
            raise ModelError(
                f"{name} holds {valid.meaning}, which must be from {valid.low} to {valid.high}, "
                f"and its values go from {arrays[name].min()} to {arrays[name].max()}"
            )


@collector_paused()
def complete(
    graph: Graph,
    weights: dict[str, Array] | None,
    shapes: Mapping[str, Sequence[int]],
    arrays: Mapping[str, Array],
    seed: int = 0,
) -> Model:
    """Makes a model of a graph, with all its shapes, types and weights.

    Infers what was not given. Without weights, seeded ones are made.
    """
    variables = graph.variables()
    for name in likely_weights(graph) - set(shapes) if weights is None else weights:
        variables[name].is_weight = True
    for name, array in (weights or {}).items():
        variables[name].shapes[0], variables[name].dtype = array.shape, array.dtype.name
    for name in set(shapes) & set(variables):
        variables[name].shapes[0] = tuple(shapes[name])
    try:
        _settle_types(graph, arrays)
        annotate_with_states(graph)
        if flatten_softmaxes(graph):
            annotate(graph)
    except mx.MXNetError as error:
        if not shapes:
            _check_shapes_known(graph)
        others = "the graph" if weights is None else "the graph and its weights"
        raise ModelError(f"the inputs do not fit {others}: {summarize(error)}") from None
    _check_shapes_known(graph)
    _check_reshapes(graph)
    return Model(graph, seeded_weights(graph, seed) if weights is None else weights, arrays, seed)


def _settle_types(graph: Graph, arrays: Mapping[str, Array]) -> None:
    """Sets the type of each input.

    An input has the type that the graph declares, or its example's, or that of most weights.
    """
    variables = graph.variables().values()
    for node in variables:
        declared = mx.nd.ndarray._DTYPE_MX_TO_NP.get(node.integer("__dtype__", -1))
        node.dtype = node.dtype or (np.dtype(declared).name if declared else "")
    floats = Counter(node.dtype for node in variables if node.dtype.startswith("float"))
    usual = floats.most_common(1)[0][0] if floats else "float32"
    # A softmax takes its lengths only as integers.
    for reader in (node for node in graph.nodes() if node.op == "softmax" and node.inputs[1:]):
        source = reader.inputs[1]
        while source.op in (*REARRANGING, "broadcast_axis", "broadcast_to") and source.op != "Cast":
            source = source.inputs[0]
        if source.op == VARIABLE:
            source.node.dtype = source.node.dtype or "int32"
    own = {}
    for node in (each for each in variables if not each.dtype):
        node.dtype, given = usual, arrays.get(node.name)
        if given is not None and (given.dtype.kind in "iu" or not _fits(given, usual)):
            own[node] = given.dtype.name
    # The graph may take some of the examples' types, and not others.
    for tried in [list(own), *([node] for node in own if len(own) > 1)]:
        before = {node: node.dtype for node in tried}
        for node in tried:
            node.dtype = own[node]
        if tried and not takes_its_types(graph):
            for node in tried:
                node.dtype = before[node]


def _check_reshapes(graph: Graph) -> None:
    """Refuses a graph in which a Reshape changes the number of elements.

    MXNet's Reshape does not count its elements, and would read or write past its arrays.
    """
    for node in (each for each in graph.nodes() if each.op == "Reshape"):
        before, after = node.inputs[0], node.out()
        is_known = before.has_shape and after.has_shape
        if is_known and math.prod(before.shape) != math.prod(after.shape):
            raise ModelError(
                f"the inputs do not fit the graph: {node.name} would reshape {before.shape} to "
                f"{after.shape}; give the batch and the length that the graph was made for"
            )


def _check_shapes_known(graph: Graph) -> None:
    """Raises MissingShapes, which says what to give, if any variable's shape is not known."""
    unknown = [node for node in graph.variables().values() if not node.out().has_shape]
    if not unknown:
        return
    given = map(graph.variables().__getitem__, graph.input_names())
    unknown = [node for node in given if not node.out().has_shape] or unknown
    states, valid, readers = inputs.state_names(graph), inputs.valid_ranges(graph), graph.readers()
    wanted = [node for node in unknown if node.name not in states] or unknown
    patterns = {x.name: ",".join(inputs.shape_pattern(x.out(), readers)) for x in wanted}
    listed = [
        f"{name} ({pattern}"
        + (f"; {valid[name].meaning} up to {valid[name].high})" if name in valid else ")")
        for name, pattern in patterns.items()
    ]
    message = f"give the shape of {', '.join(listed[:12])}"
    if following := [node.name for node in unknown if node not in wanted]:
        message += f"; the states ({', '.join(following[:12])}) follow from that"
    raise MissingShapes(message, patterns)
