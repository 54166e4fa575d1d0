"""A size that a block's own Python looks at stays fixed."""

import pytest
from awkward_cells import Fed
from blocks import Net, assert_close, drawn, mx, nn, rnn

import rnnbench
from rnnbench.gluon import fuse, hoist

X = drawn(6, 2, 3)


def around_a_layer(body):
    return Net(body, layer=rnn.GRU(4, input_size=3), dense=nn.Dense(3, in_units=3, flatten=False))


def by_len(net, F, x):
    return net.layer(x[-90:] if len(x) > 90 else x)


def by_an_inner_array(net, F, x):
    inner = net.dense(x)
    return net.layer(inner * (2 if F is mx.nd and inner.shape[0] > 90 else 1))


def by_a_loop(net, F, x):
    for _ in range(0 if F is mx.sym else x.shape[0])[90:]:
        x = x / 2
    return net.layer(x)


def by_the_batch(net, F, x):
    batch = 0 if F is mx.sym else x.shape[1]
    return net.layer(x * (2 if batch > 90 else 1), net.layer.begin_state(batch, func=F.zeros))[0]


def only_for_zero_states(net, F, x):
    batch = 0 if F is mx.sym else x.shape[1]
    return net.layer(x, net.layer.begin_state(batch, func=F.zeros))[0]


@pytest.mark.parametrize(
    ("body", "takes"),
    [
        (by_len, "(6,any,3)"),
        (by_an_inner_array, "(6,any,3)"),
        (by_a_loop, "(6,any,3)"),
        (by_the_batch, "(any,2,3)"),
        (only_for_zero_states, "(any,any,3)"),
    ],
)
def test_only_the_size_that_python_looks_at_is_fixed(body, takes):
    net = around_a_layer(body)
    fused = fuse(net, X)
    assert f"data {takes}" in fused.checked
    for x in (drawn(100, 2, 3), drawn(6, 100, 3)):
        if takes.strip("()").split(",")[x.shape.index(100)] == "any":
            assert_close(fused(x), net(x))
        else:
            with pytest.raises(ValueError, match="Python looks at that size"):
                fused(x)


@pytest.mark.slow
def test_a_converted_block_keeps_that_size_unless_the_user_vouches_for_it():
    net = around_a_layer(by_len)
    said = str(rnnbench.convert(net, [X], to="mxnet", output="fixed"))
    assert "data (6,any,3)" in said and "add --free data:0" in said
    with pytest.raises(mx.MXNetError, match="must_have_size_6"):
        mx.sym.load("fixed/fused-symbol.json").infer_shape(data=(100, 2, 3))
    said = str(rnnbench.convert(net, [X], to="mxnet", output="freed", free=["data:0"]))
    assert "data (any,any,3)" in said and "asserted by you" in said


class Noting(Net):
    """Notes a size of its last input on every call, as a block must that unrolls to any length."""

    axis = 0

    def forward(self, *inputs):
        if isinstance(inputs[0], mx.nd.NDArray):
            self.size = inputs[-1].shape[self.axis]
        return super().forward(*inputs)


def test_a_size_that_is_kept_is_fixed_and_the_original_may_go_on_to_others():
    net = Noting(lambda net, F, x: net.layer(x) / net.size, layer=rnn.GRU(4, input_size=3))
    fused = fuse(net, X)
    assert "data (6,any,3)" in fused.checked and not hasattr(net, "size")
    net(drawn(9, 2, 3))
    assert_close(fused(drawn(6, 5, 3)), net(drawn(6, 5, 3)))


def test_an_input_that_only_gives_its_length_keeps_its_shape():
    def body(net, F, x, target):
        return net.cell.unroll(net.size, [x] * net.size, merge_outputs=True)[0]

    net, x = Noting(body, cell=rnn.GRUCell(4)), drawn(2, 3)
    fused = fuse(net, x, drawn(5, 2))
    assert_close(fused(x, drawn(5, 2, seed=1)), net(x, drawn(5, 2)))
    with pytest.raises(ValueError, match="its Python looks at data1"):
        fused(x, drawn(8, 2))


@pytest.mark.slow
def test_a_batch_that_python_wrote_into_the_graph_is_not_freed():
    def body(net, F, x):
        states = net.layer.begin_state(net.size, func=F.zeros)
        return net.layer(F.tanh(x) if net.size > 90 else x, states)[0]

    net = Noting(body, layer=rnn.GRU(4, input_size=3))
    net.axis = 1
    net(X)
    assert "data (any,2,3)" in str(rnnbench.convert(net, [X], to="mxnet", output="out"))


def test_a_random_output_hides_no_len_of_a_symbol():
    def body(net, F, x):
        summed = F.sum(net.layer(x), axis=0) / len(x)
        return summed + F.random.normal_like(summed)

    with pytest.raises(ValueError, match="something else once it is hybridized"):
        fuse(around_a_layer(body), X)


def test_a_cell_that_looks_at_its_batch_is_checked_at_each():
    cell = Fed(4, 3, lambda F, x, _: x * (2 if len(x) > 8 else 1))
    cell.initialize(mx.init.Uniform(0.5))
    layer = hoist(cell)
    assert layer(drawn(3, 5, 3)).shape == (3, 5, 4)
    with pytest.raises(ValueError, match="differs from the cell's steps"):
        layer(drawn(3, 9, 3))
