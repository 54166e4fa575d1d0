"""The rewrite between cells and the RNN operator, on real MXNet."""

import graphs
import needs
import numpy as np
import pytest
from graphs import Cell, S, assert_exact, count, model_of, mx, reasons, rewritten, steps_of
from hypothesis import given, settings
from hypothesis import strategies as st

from rnnbench.graph.checks import instrumented
from rnnbench.graph.checks.randomness import is_random_node
from rnnbench.graph.readers import loading
from rnnbench.graph.rewrite import variants

rnn = mx.gluon.rnn
CELLS = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["lstm", "gru", "lstm", "gru", "tanh", "relu"]),
        "order": st.permutations(range(4)),
        "products": st.sampled_from(["two", "joined", "per gate", "dot"]),
        "cut": st.sampled_from(["split", "slice_axis", "slice"]),
        "bias": st.booleans(),
        "forget_bias": st.sampled_from([0.0, 1.0]),
        "blend": st.integers(0, 3),
    }
)
LAYERS = st.tuples(
    st.lists(CELLS, min_size=1, max_size=2), st.sampled_from(["", "dropout", "residual", "dense"])
)


@st.composite
def networks(draw):
    """A model, and how many cells it has."""
    length, batch, axis = draw(st.integers(2, 4)), draw(st.integers(1, 3)), draw(st.integers(0, 1))
    steps, width, finals, cells = steps_of(length, axis), 4, [], 0
    for directions, between in draw(st.lists(LAYERS, min_size=1, max_size=3)):
        sides = []
        for order, options in zip((1, -1), directions, strict=False):
            cell, cells = Cell(name=f"c{cells}", **options), cells + 1
            states = cell.unroll(steps[::order], width)
            sides.append([each[0] for each in states][::order])
            finals += states[-1]
        new = [S.concat(*each) if each[1:] else each[0] for each in zip(*sides, strict=True)]
        if between == "residual" and width == 4 * len(sides):
            new = [a + b for a, b in zip(new, steps, strict=True)]
        steps, width = (
            [S.Dropout(x, p=0.3) for x in new] if between == "dropout" else new,
            4 * len(sides),
        )
        if between == "dense":
            weight = S.var(f"dense{cells}_weight")
            steps = [S.FullyConnected(x, weight, no_bias=True, num_hidden=width) for x in steps]
    outputs = draw(
        st.sampled_from(
            [
                [S.stack(*steps, axis=axis)],
                [S.concat(*steps, dim=axis), *finals],
                [S.concat(*(S.expand_dims(x, axis) for x in steps), dim=axis)],
                [*steps[:2], S.stack(*steps)],
            ]
        )
    )
    shape = (batch, length, 4) if axis else (length, batch, 4)
    return model_of(S.Group(outputs), data=shape), cells


@pytest.mark.slow
@settings(max_examples=30)
@given(networks(), st.booleans())
def test_random_cells_are_fused_exactly_and_unfused_again(network, training):
    model, cells = network
    assert reasons(model, training) == [""] * cells
    fused = rewritten(model, "fused", training)
    assert count(fused, "RNN") == cells
    assert count(fused, "sigmoid") == 0
    wanted = graphs.tensors(model, "original", training)
    graphs.assert_same(graphs.tensors(model, "fused", training), wanted)

    def there_and_back(program, training):
        program = variants.fused(program, training)
        loading.annotate(program.graph)
        program = variants.unfused(program, training)
        assert count(program, "RNN") == 0
        return program

    graphs.assert_same(graphs.tensors(model, there_and_back, training), wanted)


@settings(max_examples=25)
@given(
    st.sampled_from([rnn.LSTM, rnn.GRU, rnn.RNN]),
    st.integers(1, 3),
    st.booleans(),
    st.sampled_from(["TNC", "NTC"]),
    st.booleans(),
)
def test_layers_are_unfused_exactly_and_their_weights_prepared_once(
    kind, layers, bidirectional, layout, training
):
    layer = kind(5, layers, layout=layout, bidirectional=bidirectional, input_size=3, dropout=0.2)
    model = model_of(graphs.block_symbol(layer), data=(4, 2, 3))
    unfused = rewritten(model, "unfused", training)
    assert (count(unfused, "RNN"), count(unfused, "slice_axis")) == (0, 0)
    assert count(rewritten(model, "fused", training), "_rnn_param_concat") == training
    assert_exact(model, "unfused", training)
    assert_exact(model, "fused", training)


def gluon_stack(wrap):
    stack = rnn.HybridSequentialRNNCell()
    for kind in (rnn.LSTMCell, rnn.GRUCell, rnn.RNNCell):
        stack.add(wrap(kind(4, input_size=4)))
    return stack


@pytest.mark.parametrize(
    "wrap",
    [
        lambda cell: cell,
        lambda cell: rnn.ResidualCell(rnn.ZoneoutCell(cell, 0.1, 0.2)),
        lambda cell: mx.gluon.contrib.rnn.VariationalDropoutCell(cell, 0.1, 0.2, 0.3),
    ],
)
def test_gluon_cells_become_operators_with_nothing_left_per_step(wrap):
    output, states = gluon_stack(wrap).unroll(5, S.var("data"), merge_outputs=True)
    model = model_of(S.Group([output, *states]), data=(2, 5, 4))
    fused = rewritten(model)
    assert [count(fused, op) for op in ("RNN", "SliceChannel", "stack")] == [3, 0, 0]
    assert_exact(model)
    assert_exact(model, training=True)


def test_zoneout_is_left_in_training_where_it_acts():
    cell = rnn.ZoneoutCell(rnn.LSTMCell(4), 0.1, 0.2)
    model = model_of(cell.unroll(3, S.var("data"), merge_outputs=True)[0], data=(2, 3, 4))
    assert reasons(model) == [""]
    assert "zoneout" in reasons(model, training=True)[0]


def test_the_cells_of_mx_rnn_are_fused():
    stack = mx.rnn.SequentialRNNCell()
    stack.add(mx.rnn.BidirectionalCell(mx.rnn.LSTMCell(4, "l_"), mx.rnn.GRUCell(4, "r_")))
    stack.add(mx.rnn.DropoutCell(0.5))
    stack.add(mx.rnn.RNNCell(3, prefix="top_"))
    model = model_of(stack.unroll(4, S.var("data"), merge_outputs=True)[0], data=(2, 4, 5))
    assert count(rewritten(model), "RNN") == 3
    assert count(rewritten(model, training=True), "Dropout") == 1
    assert_exact(model, training=True)


def with_lengths(layout):
    stack = rnn.HybridSequentialRNNCell()
    stack.add(rnn.BidirectionalCell(rnn.LSTMCell(4), rnn.LSTMCell(4)))
    stack.add(rnn.GRUCell(3))
    output, states = stack.unroll(5, S.var("data"), None, layout, True, S.var("lengths"))
    shape = (5, 6, 4) if layout == "TNC" else (6, 5, 4)
    return model_of(S.Group([output, *states]), data=shape, lengths=(6,))


@pytest.mark.parametrize("layout", ["TNC", "NTC"])
def test_cells_with_lengths_are_fused_with_their_final_states(layout):
    model = with_lengths(layout)
    assert reasons(model) == [""] * 3
    assert model.inputs()["lengths"].min() < 5
    assert_exact(model)
    assert_exact(model, training=True)
    assert_exported_exactly(model)


def test_a_last_cell_state_beside_unmasked_outputs_is_left():
    outputs, states = zip(*Cell().unroll(steps_of(3), 4), strict=True)
    last = S.SequenceLast(S.stack(*states), S.var("lengths"), use_sequence_length=True)
    model = model_of(S.Group([S.stack(*outputs), last]), data=(3, 2, 4), lengths=(2,))
    assert "also uses a cell state" in reasons(model)[0]


def looped(body, states):
    outputs, finals = S.contrib.foreach(body, S.var("data"), [S.var(x) for x in states])
    return model_of(S.Group([outputs, *finals]), data=(6, 2, 4))


@pytest.mark.parametrize("training", [False, True])
def test_a_loop_is_fused_for_any_length(training):
    stack, dense = gluon_stack(rnn.ResidualCell), mx.gluon.nn.Dense(3, in_units=4)

    def body(x, states):
        output, states = stack(x, states)
        return dense(output), states

    model = looped(body, "abcd")
    fused = rewritten(model, "fused", training)
    assert (count(fused, "RNN"), count(fused, "_foreach")) == (3, 0)
    assert_exact(model, training=training)
    longer = model.inputs() | {"data": np.ones((9, 2, 4), "float32")}
    got, wanted = (
        instrumented.mxnet_runner(x, mx.cpu(), False)(longer)[0]
        for x in (fused, rewritten(model, "original"))
    )
    graphs.assert_same(dict(enumerate(got)), dict(enumerate(wanted)))


def test_a_loop_that_also_counts_is_left():
    cell = rnn.GRUCell(4, input_size=4)

    def body(x, states):
        output, new = cell(x, states[:1])
        return output, [*new, states[1] + output]

    model = looped(body, "ab")
    assert "loop holds more than a cell" in reasons(model)[0]
    assert count(rewritten(model), "_foreach") == 1


@pytest.mark.parametrize(
    ("kind", "flaw", "reason"),
    [
        ("lstm", "peephole", "peepholes"),
        ("lstm", "layer norm", "LayerNorm"),
        ("gru", "layer norm", "LayerNorm"),
        ("lstm", "activation", "softsign"),
        ("gru", "activation", "softsign"),
        ("tanh", "activation", "softsign"),
        ("gru", "reset first", "before the product"),
        ("lstm", "unshared", "do not share"),
        ("gru", "unshared", "do not share"),
        ("lstm", "state read", "also uses a cell state"),
    ],
)
def test_a_near_miss_is_left_with_its_reason_and_the_rest_is_fused(kind, flaw, reason):
    below = Cell(name="below").unroll(steps_of(4), 4)
    states = Cell(kind, flaw=flaw).unroll([each[0] for each in below], 4)
    heads = [S.stack(*(each[0] for each in states))] + [states[1][-1]] * (flaw == "state read")
    model = model_of(S.Group(heads), data=(4, 2, 4))
    [left] = filter(None, reasons(model))
    assert reason in left
    assert count(rewritten(model), "RNN") == 1
    assert_exact(model)


def test_an_encoder_is_fused_up_to_where_it_becomes_a_sampling_decoder():
    cells = [Cell(name="a"), Cell("gru", "b")]
    states, samples, given = [cell.initial_states() for cell in cells], [], steps_of(3)
    for step in range(6):
        x = given[step] if step < 3 else samples[-1]
        for layer, cell in enumerate(cells):
            states[layer] = cell(x, states[layer], 4)
            x = states[layer][0]
        samples.append(S.sample_normal(x, S.exp(x)) + S.random.uniform(shape=(2, 4)))
    model = model_of(S.stack(*samples), data=(3, 2, 4))
    assert sorted(x[:17] for x in reasons(model)) == ["", "", *["each step's input"] * 2]
    assert any(is_random_node(node, False) for node in model.graph.nodes())
    assert_exact(model)


def test_two_chains_that_wait_for_each_other_are_not_both_fused():
    a, b, x = Cell("gru", "a"), Cell("gru", "b"), steps_of(2)
    first = [cell(x[0], cell.initial_states(), 4) for cell in (a, b)]
    model = model_of(
        a(first[1][0], first[0], 4)[0] + b(first[0][0], first[1], 4)[0], data=(2, 2, 4)
    )
    assert count(rewritten(model), "RNN") == 1
    assert_exact(model)


def test_a_deep_graph_needs_no_recursion():
    states = Cell("tanh").unroll(steps_of(1500), 4)
    fused = rewritten(model_of(S.stack(*(each[0] for each in states)), data=(1500, 1, 4)))
    assert len(fused.graph.nodes()) < 10


def test_an_error_that_an_argmax_hides_shows_at_the_recurrent_part():
    states = Cell().unroll(steps_of(3), 4)
    model = model_of(S.argmax(states[-1][0], axis=1), data=(3, 2, 4))

    def slightly_wrong(program, training):
        graph, weights = variants.fused(program, training)
        return variants.Program(graph, {name: 1.002 * x for name, x in weights.items()})

    with pytest.raises(AssertionError, match="recurrent part 1"):
        graphs.assert_same(*(graphs.tensors(model, x) for x in (slightly_wrong, "original")))


@settings(max_examples=15)
@given(networks())
def test_the_onnx_export_computes_the_same(network):
    assert_exported_exactly(network[0])


@pytest.mark.parametrize("kind", [rnn.LSTM, rnn.GRU, rnn.RNN])
def test_deep_bidirectional_layers_are_exported(kind):
    net = mx.gluon.nn.HybridSequential()
    net.add(mx.gluon.nn.BatchNorm(scale=False), kind(5, 3, bidirectional=True, input_size=3))
    assert_exported_exactly(model_of(graphs.block_symbol(net), data=(4, 2, 3)))


def assert_exported_exactly(model):
    needs.packages("onnx", "onnxruntime")
    from rnnbench.graph.writers.onnx_file import OnnxFile

    program, names = instrumented.checked_program(model, variants.fused, False)
    run = OnnxFile(None).in_memory(program)
    got = instrumented.on_each_draw(model, lambda inputs: (run(inputs), {}), names)
    graphs.assert_same(dict(got), graphs.tensors(model, "original"))
