"""Small Gluon networks. Run imperatively, they share no code with what rnnbench makes of them."""

import json

import numpy as np

from rnnbench.gluon import mx

nn, rnn = mx.gluon.nn, mx.gluon.rnn


class Net(mx.gluon.HybridBlock):
    """`body(net, F, *inputs)` is its forward. `steps` may be changed, to build another length."""

    def __init__(self, body, steps=4, **children):
        super().__init__()
        self.body, self.steps = body, steps
        for name, child in children.items():
            setattr(self, name, child)
        mx.random.seed(3)
        self.initialize(mx.init.Uniform(0.7))

    def hybrid_forward(self, F, *inputs):
        return self.body(self, F, *inputs)

    def whole(self, x, **options):
        return self.cell.unroll(self.steps, x, merge_outputs=True, **options)[0]

    def each(self, x, **options):
        return self.cell.unroll(self.steps, x, merge_outputs=False, **options)[0]


def drawn(*shape, seed=0, dtype="float32"):
    return mx.nd.array(np.random.RandomState(seed).randn(*shape), dtype=dtype)


def arrays(nested):
    if isinstance(nested, list | tuple):
        return [array for each in nested for array in arrays(each)]
    return [nested.asnumpy() if hasattr(nested, "asnumpy") else nested]


def assert_close(got, wanted):
    for a, b in zip(arrays(got), arrays(wanted), strict=True):
        assert a.shape == b.shape
        np.testing.assert_allclose(a, b, atol=1e-4 * max(np.abs(b).max(), 0.1))


def operators(fused):
    """Those of the graph that a fused block exports."""
    fused.export("counted")
    with open("counted-symbol.json") as file:
        return [node["op"] for node in json.load(file)["nodes"]]


def trained(net, owner, *inputs, train_mode=True):
    """Outputs, the inputs' and `owner`'s gradients, and `owner`'s parameters, after one call."""
    for x in inputs:
        x.attach_grad()
    with mx.autograd.record(train_mode):
        outputs = net(*inputs)
    outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    mx.autograd.backward(outputs, [drawn(*x.shape, seed=9) for x in outputs])
    mx.nd.waitall()
    parameters = list(owner._collect_params_with_prefix().values())
    gradients = [x.grad for x in inputs] + [x.grad() for x in parameters if x.grad_req != "null"]
    return arrays([outputs, gradients, [x.data() for x in parameters]])
