"""Reads a saved graph and its weights. MXNet gets their bytes, never their paths."""

from __future__ import annotations

import hashlib
import json
import struct
from typing import Any, Mapping, Sequence

from rnnbench.base.arrays import Array
from rnnbench.base.errors import ModelError, summarize
from rnnbench.base.mxnet_api import mx

from ..ir.errors import IS_QUANTIZED, QUANTIZED
from ..ir.nodes import VARIABLE, Graph, collector_paused
from .heads import choose_heads, drop_losses

MAX_NODES = 500_000
PARAMS_MAGIC = struct.pack("<Q", 0x112)
# These call Python, by a registered name or by an address that the file holds.
_CALLBACKS = ("Custom", "_Native", "_NDArray", "_CustomFunction")


def file_bytes(path: str, digests: Mapping[str, str]) -> bytes:
    """Reads a file, and raises ModelError if it no longer has its recorded hash."""
    with open(path, "rb") as file:
        content = file.read()
    if hashlib.sha256(content).hexdigest() != digests[path]:
        raise ModelError(f"{path} has changed since the run began")
    return content


@collector_paused()
def read_graph(
    content: bytes, path: str, heads: Sequence[str]
) -> tuple[Graph, set[str], dict[str, str]]:
    """Returns the graph for inference, the names of all its variables, and a note by loss."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} is cut short or is not JSON ({error})") from None
    try:
        if len(document["nodes"]) > MAX_NODES:
            raise ModelError(f"{path} has more than {MAX_NODES:,} nodes, which is the limit")
        attrs = document.get("attrs", {})
        # Without a version, MXNet takes it for 0.8 and upgrades it from there.
        version = attrs.get("mxnet_version", ["int", 800])
        if version[1] >= 20000 or attrs.get("is_np_shape", ["int", 0])[1]:
            raise ModelError(
                f"{path} was saved by MXNet 2.0 or under npx.set_np(); only the graphs of MXNet "
                "0.9 to 1.9 are read"
            )
        graph = Graph.from_json(document)
        names = {each["name"] for each in document["nodes"] if each["op"] == VARIABLE}
        graph = choose_heads(graph, heads) if heads else graph
        losses = drop_losses(graph)
        _check_operators(graph, path)
    except (KeyError, IndexError, TypeError, AttributeError):
        raise ModelError(f"{path} is not an MXNet graph, or is a damaged one") from None
    try:
        # MXNet upgrades old attributes as it loads, and gives each operator its one true name.
        text = json.dumps(graph.to_json(version), ensure_ascii=False)
        document = json.loads(mx.sym.load_json(text).tojson())
    except (mx.MXNetError, ValueError) as error:
        raise ModelError(f"MXNet cannot load {path}: {summarize(error)}") from None
    _check_outputs_exist(document, path)
    return Graph.from_json(document), names, losses


def _check_outputs_exist(document: dict[str, Any], path: str) -> None:
    """Refuses a graph that reads an output which its node does not have.

    MXNet does not check this, and would read past its arrays.
    """
    nodes, starts = document["nodes"], document["node_row_ptr"]
    for index, slot, _ in document["heads"] + [x for node in nodes for x in node["inputs"]]:
        if slot >= starts[index + 1] - starts[index]:
            raise ModelError(f"in {path}, node {nodes[index]['name']} has no output {slot}")


def _check_operators(graph: Graph, path: str) -> None:
    """Refuses a graph with no outputs, or with an operator that is unknown or calls Python."""
    known = {VARIABLE, *mx.operator.get_all_registered_operators()}
    if not graph.heads:
        raise ModelError(f"{path} has no outputs")
    graphs = [graph]
    while graphs:
        for node in graphs.pop().nodes():
            graphs += map(Graph.from_json, node.subgraphs)
            if node.op not in known and QUANTIZED.search(node.op):
                raise ModelError(IS_QUANTIZED)
            if node.op in _CALLBACKS or node.op not in known:
                why = f"MXNet {mx.__version__} does not have"
                why = "needs code from outside the graph" if node.op in _CALLBACKS else why
                raise ModelError(
                    f"{path} uses the operator {node.op} (node {node.name}), which {why}; "
                    "try --head with a node before it"
                )


def read_weights(content: bytes, path: str) -> dict[str, Array]:
    if not content.startswith(PARAMS_MAGIC):
        is_pointer = content.startswith(b"version https://git-lfs")
        problem = "a Git LFS pointer; fetch it" if is_pointer else "not an MXNet parameter file"
        raise ModelError(f"{path} is {problem}")
    try:
        arrays: Any = mx.nd.load_frombuffer(content)
    except (mx.MXNetError, ValueError):
        raise ModelError(f"{path} is cut short or damaged") from None
    if arrays and not isinstance(arrays, dict):
        raise ModelError(f"{path} holds arrays without names")
    prefixed = {name: name[:4] in ("arg:", "aux:") for name in arrays}
    return {name[4 * prefixed[name] :]: arrays[name].asnumpy() for name in arrays}
