"""Beside a frozen weight, oneDNN gives a bias a wrong gradient. The judge is the unfrozen block."""

import pytest
from blocks import Net, assert_close, drawn, mx, nn, rnn

from rnnbench.gluon import fuse, hoist

X = drawn(3, 4, 5)


def gradients(block, biases):
    for each in biases:
        each.zero_grad()
    with mx.autograd.record():
        loss = block(X).sin().sum()
    loss.backward()
    return [each.grad().asnumpy() for each in biases]


def handed_over(kind):
    """A function that makes the block, the weights to freeze, and their biases."""
    if kind == "hoist":
        cell = rnn.GRUCell(6, input_size=5)
        cell.initialize(mx.init.Uniform(0.5))
        weights, biases = [cell.i2h_weight, cell.h2h_weight], [cell.i2h_bias, cell.h2h_bias]
        return lambda: hoist(cell), weights, biases
    layers = {"cell": rnn.GRUCell(6, input_size=5), "dense": nn.Dense(2, in_units=6, flatten=False)}
    net = Net(lambda net, F, x: net.dense(net.whole(x)), **layers)
    weights, biases = [net.cell.h2h_weight, net.dense.weight], [net.cell.h2h_bias, net.dense.bias]
    return lambda: fuse(net, X, training=True), weights, biases


@pytest.mark.parametrize("kind", ["hoist", "fuse"])
@pytest.mark.parametrize("when", ["before", "after", "after a hybridized parent's first call"])
def test_a_frozen_weights_bias_gets_its_gradient(kind, when):
    make, weights, biases = handed_over(kind)
    block = make()
    if "parent" in when:
        parent = nn.HybridSequential()
        parent.add(block)
        parent.hybridize()
        block = parent
    wanted = gradients(block, biases)
    for weight in weights:
        weight.grad_req = "null"
    assert_close(gradients(make() if when == "before" else block, biases), wanted)


def test_a_convolutions_bias_needs_no_such_help():
    layers = {"cell": rnn.GRUCell(6, input_size=5), "front": nn.Conv1D(4, 3, padding=1)}
    net = Net(lambda net, F, x: net.whole(net.front(x)), **layers)
    fused = fuse(net, X, training=True)
    wanted = gradients(fused, [net.front.bias])
    net.front.weight.grad_req = "null"
    assert_close(gradients(fused, [net.front.bias]), wanted)


def test_a_block_for_inference_refuses_once_its_original_is_no_longer_frozen():
    net = Net(lambda net, F, x: net.whole(x), cell=rnn.GRUCell(3))
    net.collect_params().setattr("grad_req", "null")
    fused = fuse(net, X)
    with mx.autograd.record():
        fused(X)
        net.cell.h2h_bias.grad_req = "write"
        with pytest.raises(ValueError, match="cannot learn"):
            fused(X)


@pytest.mark.filterwarnings("ignore:The cells are left as they are")
def test_where_training_calls_the_original_such_a_weight_is_refused():
    def body(net, F, x):
        return net.dense(F.stack(*map(net.norm, net.each(x)), axis=1))

    net = Net(body, cell=rnn.GRUCell(3), norm=nn.BatchNorm(), dense=nn.Dense(2))
    fused = fuse(net, X, training=True)
    net.dense.weight.grad_req = "null"
    with pytest.raises(ValueError, match="is frozen, so oneDNN"):
        gradients(fused, [net.dense.bias])
