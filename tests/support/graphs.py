"""Recurrent graphs as people write them, for the tests of `rnnbench model`."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rnnbench.base.mxnet_api import mx
from rnnbench.graph.checks import instrumented
from rnnbench.graph.convert import saving
from rnnbench.graph.readers import loading
from rnnbench.graph.readers.saved import read_graph
from rnnbench.graph.rewrite import variants
from rnnbench.graph.rewrite.fuse import fuse

S = mx.sym
GATES = {"lstm": "ifgo", "gru": "rzn", "tanh": "a", "relu": "a"}


@dataclass
class Cell:
    """A cell written by hand. `flaw` makes it one that the RNN operator cannot compute."""

    kind: str = "lstm"
    name: str = "cell"
    hidden: int = 4
    order: tuple = (0, 1, 2, 3)
    products: str = "two"
    """`two` for input and state, one `joined`, `per gate`, or two by `dot`."""
    cut: str = "split"
    bias: bool = True
    forget_bias: float = 0.0
    blend: int = 0
    flaw: str = ""

    def __post_init__(self):
        self._variables, self._step = {}, 0

    def variable(self, role, shape=None):
        role += str(self._step) * (self.flaw == "unshared")
        return self._variables.setdefault(role, S.var(f"{self.name}_{role}", shape=shape))

    def product(self, x, role, units, width):
        if self.products != "dot":
            bias = {"bias": self.variable(f"{role}_bias")} if self.bias else {"no_bias": True}
            return S.FullyConnected(x, self.variable(f"{role}_weight"), num_hidden=units, **bias)
        result = S.dot(x, self.variable(f"{role}_weight", (width, units)))
        bias = self.variable(f"{role}_bias", (1, units))
        return S.broadcast_add(result, bias) if self.bias else result

    def gates(self, value):
        names, size = GATES[self.kind], self.hidden
        places = [place for place in self.order if place < len(names)]
        if self.flaw == "layer norm":
            value = S.LayerNorm(value, self.variable("ln_gamma"), self.variable("ln_beta"))
        split = S.split(value, len(names))
        cuts = {
            "split": lambda n: split[n],
            "slice_axis": lambda n: S.slice_axis(value, -1, n * size, (n + 1) * size),
            "slice": lambda n: S.slice(value, (None, n * size), (None, (n + 1) * size)),
        }
        return dict(zip(names, map(cuts[self.cut], places), strict=True))

    def sides(self, x, h, width):
        """What input and state give each gate."""
        names, given = GATES[self.kind], (("i2h", x, width), ("h2h", h, self.hidden))
        if self.products == "per gate":
            return [
                {gate: self.product(v, f"{role}_{gate}", self.hidden, w) for gate in names}
                for role, v, w in given
            ]
        return [self.gates(self.product(v, r, len(names) * self.hidden, w)) for r, v, w in given]

    def sums(self, x, h, width):
        units = len(GATES[self.kind]) * self.hidden
        if self.products == "joined":
            return self.gates(self.product(S.concat(h, x, dim=1), "all", units, None))
        if self.products == "two":
            return self.gates(self.product(x, "i2h", units, 0) + self.product(h, "h2h", units, 0))
        from_x, from_h = self.sides(x, h, width)
        return {gate: from_h[gate] + from_x[gate] for gate in from_x}

    def __call__(self, x, states, width):
        self._step += 1
        squash, h = S.softsign if self.flaw == "activation" else S.tanh, states[0]
        if self.kind == "gru":
            return [self._gru(x, h, width, squash)]
        gate = self.sums(x, h, width)
        if self.kind != "lstm":
            return [S.Activation(gate["a"], "softsign" if self.flaw == "activation" else self.kind)]
        if self.flaw == "peephole":
            gate["f"] = gate["f"] + S.broadcast_mul(
                states[1], self.variable("p_weight", (1, self.hidden))
            )
        forget = S.sigmoid(gate["f"] + self.forget_bias if self.forget_bias else gate["f"])
        c = squash(gate["g"]) * S.Activation(gate["i"], "sigmoid") + forget * states[1]
        return [S.sigmoid(gate["o"]) * squash(c), c]

    def _gru(self, x, h, width, squash):
        from_x, from_h = self.sides(x, h, width)
        r, z = (S.sigmoid(from_x[gate] + from_h[gate]) for gate in "rz")
        early = self.flaw == "reset first"
        n = squash(
            from_x["n"] + (self.product(r * h, "n", self.hidden, 0) if early else r * from_h["n"])
        )
        blends = [(1 - z) * n + z * h, z * n + (1 - z) * h, h + z * (n - h), n - z * (n - h)]
        return blends[self.blend]

    def initial_states(self):
        return [S.var(f"{self.name}_init_{x}") for x in "hc"[: 1 + (self.kind == "lstm")]]

    def unroll(self, steps, width, states=None):
        """Each step's states."""
        found = [states or self.initial_states()]
        for x in steps:
            found.append(self(x, found[-1], width))
        return found[1:]


def steps_of(count, axis=0):
    return list(S.split(S.var("data"), count, axis=axis, squeeze_axis=True))


def model_of(symbol, **shapes):
    """With seeded weights."""
    graph = read_graph(symbol.tojson().encode(), "test", ())[0]
    return loading.complete(graph, None, shapes, {})


def block_symbol(block, *names):
    from rnnbench.graph.readers.live import leaves

    return S.Group(list(leaves(block(*map(S.var, names or ["data"])))))


def rewritten(model, variant="fused", training=False):
    return getattr(variants, variant)(variants.Program(model.graph, model.weights), training)


def count(program, op):
    return sum(node.op == op for node in program.graph.nodes())


def reasons(model, training=False):
    return [part.reason for part in fuse(model.graph, training)[1]]


def tensors(model, variant, training=False):
    rewrite = variant if callable(variant) else getattr(variants, variant)
    program, names = instrumented.checked_program(model, rewrite, training)
    run = instrumented.mxnet_runner(program, mx.cpu(), training, static=True)
    return dict(instrumented.on_each_draw(model, run, names))


def assert_same(got, wanted):
    assert got.keys() == wanted.keys()
    for name, right in wanted.items():
        np.testing.assert_allclose(got[name], right, atol=2e-5 * np.abs(right).max(), err_msg=name)


def assert_exact(model, variant="fused", training=False):
    assert_same(tensors(model, variant, training), tensors(model, "original", training))


def save(symbol, prefix, epoch=0, **shapes):
    """As a Module would, and gives the model."""
    model = model_of(symbol, **shapes)
    symbol.save(f"{prefix}-symbol.json")
    arrays = {f"arg:{name}": mx.nd.array(x) for name, x in model.weights.items()}
    mx.nd.save(f"{prefix}-{epoch:04}.params", arrays)
    return model


def converted(symbol, to, *shapes, **options):
    """What saving one format in `out` answers, for a model measured at each of these shapes."""
    symbol.save("net-symbol.json")
    graph = read_graph(symbol.tojson().encode(), "test", ())[0]
    weights = loading.complete(graph, None, shapes[0], {}).weights
    mx.nd.save("net-0000.params", {f"arg:{name}": mx.nd.array(x) for name, x in weights.items()})
    paths = ["net-symbol.json", "net-0000.params", *filter(None, [options.get("data")])]
    digests = {path: hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in paths}
    spec = {"graph": paths[0], "weights": paths[1], "heads": [], "arrays": {}, "digests": digests}
    spec["free"] = options.get("free", [])
    specs = [spec | {"inputs": each, "data": options.get("data")} for each in shapes]
    Path("out").mkdir(exist_ok=True)
    answer = saving.save(specs, [to], "out", "out", "cpu", 0, options.get("max_error", 0.05))
    assert "formats" in answer, answer
    return {"mismatch": "", "notes": answer["notes"], **answer["formats"][to]}


def spec_of(inputs, weights="net-0000.params", **more):
    paths = filter(None, ("net-symbol.json", weights, more.get("data")))
    digests = {path: hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in paths}
    files = {"graph": "net-symbol.json", "weights": weights, "heads": [], "arrays": {}}
    return {**files, "digests": digests, "inputs": inputs, **more}
