"""The PyTorch source that is written for recurrent graphs: its form, and that it is the model."""

import copy
import re
import runpy
import subprocess
import sys
from pathlib import Path

import graphs
import needs
import numpy as np
import pytest
from graphs import Cell, S, mx, steps_of

R = mx.gluon.rnn
IDS, LENGTHS = S.var("ids"), S.var("lengths")


@pytest.fixture(autouse=True)
def torch():
    needs.packages("torch", "safetensors")
    import torch

    return torch


def converted(symbol, free=(), **shapes):
    """The source and the module, once they are proved."""
    answer = graphs.converted(symbol, "torch", shapes, free=free)
    assert "SGD steps in training" in answer.get("checked", ()), answer
    for command in (["check", "--select=B,E,F,I,RET,SIM,UP,W"], ["format", "--check"]):
        subprocess.run(
            [sys.executable, "-m", "ruff", *command, "--isolated", "-q", "out/model.py"], check=True
        )
    return Path("out/model.py").read_text(), runpy.run_path("out/model.py")["load"]()


def layers(source):
    return re.findall(r"= nn\.(\w+)\(", source)


def embedded(width=3):
    return S.Embedding(IDS, input_dim=9, output_dim=width, name="embed")


def stack_of(*cells):
    stack = R.HybridSequentialRNNCell()
    for cell in cells:
        stack.add(cell)
    return stack


def both_ways(kind=R.LSTMCell):
    return R.BidirectionalCell(kind(4), kind(4))


@pytest.mark.parametrize(
    ("kind", "lengths"), [(R.LSTMCell, None), (R.LSTMCell, LENGTHS), (R.GRUCell, LENGTHS)]
)
def test_a_bidirectional_stack_is_one_module_with_its_dropout_and_final_states(kind, lengths):
    stack = stack_of(both_ways(kind), R.DropoutCell(0.25), both_ways(kind))
    outputs, states = stack.unroll(5, embedded(), merge_outputs=True, valid_length=lengths)
    source, model = converted(S.Group([outputs, *states]), ids=(2, 5))
    [_, layer] = model.children()
    assert (layer.num_layers, layer.bidirectional, layer.dropout) == (2, True, 0.25)
    assert ("pack_padded_sequence" in source) == (lengths is not None)
    assert ".transpose(" not in source and ".flip(" not in source


def test_it_is_ordinary_pytorch(torch):
    outputs, _ = stack_of(both_ways(), both_ways()).unroll(5, embedded(), merge_outputs=True)
    _, model = converted(outputs, ["ids:1"], ids=(2, 5))
    ids = torch.randint(9, (3, 7))
    wanted = model(ids)
    free = {"ids": {0: torch.export.Dim.AUTO}}
    exported = torch.export.export(model, (ids[:2],), dynamic_shapes=free).module()
    torch.testing.assert_close(exported(ids), wanted)
    torch.testing.assert_close(
        copy.deepcopy(model).double()(ids), wanted.double(), atol=1e-6, rtol=0
    )
    assert model.to("meta")(ids.to("meta")).shape == (3, 7, 8)


def test_directions_that_are_stacks_of_their_own_stay_apart_in_training(torch):
    def stack(name, steps):
        lower = Cell(name=f"{name}0").unroll(steps, 4)
        return [h for h, _ in Cell(name=f"{name}1").unroll([h for h, _ in lower], 4)]

    steps = steps_of(3)
    pairs = zip(stack("f", steps), stack("b", steps[::-1])[::-1], strict=True)
    source, model = converted(S.stack(*(S.concat(*x, dim=1) for x in pairs)), data=(3, 2, 4))
    assert layers(source) == ["LSTM"]
    for _ in range(2):
        model(torch.rand(3, 2, 4), *torch.rand(8, 2, 4)).sum().backward()
        own, other = model.lstm.weight_ih_l1.grad.chunk(2, 1)
        assert own.all() and not other.any()
        model = copy.deepcopy(model)


@pytest.mark.parametrize(
    ("cell", "frozen"),
    [
        (Cell(products="joined", order=(2, 0, 3, 1), forget_bias=1), ["bias_hh_l0"]),
        (Cell("gru", products="per gate", blend=1), []),
        (Cell("relu", products="dot", bias=False), []),
    ],
)
def test_a_hand_written_cell_has_as_many_weights_to_learn_as_the_original(cell, frozen):
    source, model = converted(S.stack(*(x[0] for x in cell.unroll(steps_of(3), 4))), data=(3, 2, 4))
    [layer] = model.children()
    assert [name for name, x in layer.named_parameters() if not x.requires_grad] == frozen
    learnt = sum(x.numel() for x in model.parameters() if x.requires_grad)
    assert learnt == sum(x.size for x in mx.nd.load("net-0000.params").values())
    assert "for " not in source.partition("\ndef ")[0]


@pytest.mark.parametrize("flaw", ["peephole", "layer norm"])
def test_a_cell_that_pytorch_lacks_is_written_once(flaw):
    def lines(count):
        states = Cell(flaw=flaw).unroll(steps_of(count), 4)
        source = converted(S.stack(*(x[0] for x in states)), data=(count, 2, 4))[0]
        return source.partition("\ndef ")[0].splitlines()

    short, long = lines(5), lines(12)
    assert len(short) == len(long) and sum(" for " in x for x in long) == 1


def test_a_decoder_is_a_loop_over_a_cell_and_shares_its_embedding():
    table, cell = S.var("table_weight"), R.GRUCell(3, prefix="decoder_")
    word, states, scores = S.var("first"), [S.var("state")], []
    for _ in range(6):
        hidden, states = cell(S.Embedding(word, table, 9, 3), states)
        scores.append(S.FullyConnected(hidden, table, no_bias=True, num_hidden=9))
        word = S.argmax(scores[-1], 1)
    source, model = converted(S.stack(*scores), first=(2,), state=(2, 3))
    assert layers(source) == ["Embedding", "GRUCell"] and source.count("argmax") == 1
    assert "for _ in range(6):" in source and len(list(model.parameters())) == 5


def test_one_cell_on_two_inputs_is_one_module():
    cell = both_ways()
    sides = [cell.unroll(3, S.var(x), merge_outputs=True)[0] for x in ("left", "right")]
    source, _ = converted(sides[0] * sides[1], left=(2, 3, 5), right=(2, 3, 5))
    assert layers(source) == ["LSTM"] and source.count("self.lstm(") == 2


def test_weights_that_are_computed_go_to_the_kernel_as_they_are():
    flat = S.Dropout(S.var("flat_weight", shape=(3 * 4 * (3 + 4 + 2),)), 0.5)
    outputs = S.RNN(S.var("data"), flat, S.zeros((1, 0, 4)), mode="gru", state_size=4, num_layers=1)
    source, model = converted(outputs, data=(5, 2, 3))
    assert "torch.gru(" in source and list(model.state_dict()) == ["flat_weight"]


def test_a_foreach_is_a_loop_at_any_length(torch):
    cell = Cell(flaw="peephole")

    def step(x, states):
        return (new := cell(x, states, 4))[0], new

    outputs, _ = S.contrib.foreach(step, S.var("data"), cell.initial_states())
    _, model = converted(outputs, data=(3, 2, 4), cell_init_h=(2, 4), cell_init_c=(2, 4))
    assert model(torch.rand(7, 1, 4), *torch.rand(2, 1, 4)).shape == (7, 1, 4)


def test_batch_norm_frozen_weights_and_the_loss_carry_over(torch):
    frozen = S.var("first_weight", lr_mult=0)
    hidden = S.FullyConnected(S.var("data"), frozen, num_hidden=4, name="first")
    normed = S.BatchNorm(hidden, momentum=0.75, eps=0.01, name="norm")
    loss = S.SoftmaxOutput(S.FullyConnected(normed, num_hidden=3, name="last"), name="tags")
    source, model = converted(loss, data=(5, 2))
    assert (model.norm.momentum, model.norm.eps) == (0.25, 0.01)
    assert [k for k, x in model.named_parameters() if not x.requires_grad] == [
        "first.weight",
        "norm.weight",
    ]
    assert "nn.CrossEntropyLoss" in model.__doc__ and "logits=True" in source
    data, before = torch.rand(5, 2), model.norm.running_var.clone()
    torch.testing.assert_close(model(data, logits=True).softmax(1), model(data))
    model.train()(data)
    torch.testing.assert_close(
        model.norm.running_var, 0.75 * before + 0.25 * model.first(data).var(0, correction=0)
    )


def test_names_never_become_code(torch):
    names = ["class", '1st"\nimport os;"""', "torch", "forward", "F", "é", "§0§¶0¶{0}", "\\", "x"]
    total = S.add_n(*(S.FullyConnected(S.var(x), num_hidden=2, name=f"{x}_") for x in names))
    source, model = converted(S.relu(total, name='"""\nraise'), **dict.fromkeys(names, (2, 3)))
    assert source.isascii() and "import os" not in source and len(list(model.children())) == 9
    assert model(*torch.ones(9, 4, 3)).shape == (4, 2)


def test_a_size_that_the_original_refuses_is_refused(torch):
    positions = S.var("positions_weight", shape=(6, 1, 4))
    data = S.var("data")
    _, model = converted(
        S.broadcast_add(data, S.slice_like(positions, data, axes=(0,))), data=(3, 2, 4)
    )
    with pytest.raises(ValueError, match="data must have a size from 1 to 6 on axis 0"):
        model(torch.ones(7, 2, 4))


@pytest.mark.parametrize(
    ("op", "wrong", "caught"),
    [
        ("BlockGrad", "{}", "gradient of"),
        ("Dropout", "{}", "in training"),
        ("Dropout", "F.dropout({}, 0.5, True)", "on the example"),
    ],
)
def test_a_fault_that_shows_in_only_one_mode_is_caught(monkeypatch, op, wrong, caught):
    from rnnbench.graph.writers.torch_source.ops import TRANSLATIONS

    hidden = S.FullyConnected(S.var("data"), num_hidden=4)
    monkeypatch.setitem(TRANSLATIONS, op, lambda b, node, x: wrong.format(x))
    answer = graphs.converted(S.Dropout(hidden * S.BlockGrad(hidden)), "torch", {"data": (2, 3)})
    if caught == "on the example":
        assert caught in answer["mismatch"]
    else:
        assert any("for inference only" in note and caught in note for note in answer["notes"])


@pytest.mark.parametrize("seed", range(3))
def test_folded_arithmetic_keeps_its_order(seed, torch):
    from rnnbench.graph.writers.torch_files import TorchFiles

    random = np.random.RandomState(seed)
    forms = [*(f"a {x} b" for x in "+-*/"), "-a", "2 - a", "a * -3", "2 / a", "a > b", "S.abs(a)"]

    leaves = list(map(S.var, "pqr"))

    def formula(depth):
        if not depth:
            return leaves[random.randint(3)]
        return eval(
            random.choice(forms), {"S": S, "a": formula(depth - 1), "b": formula(depth - 1)}
        )

    symbol = S.Group([formula(4) for _ in range(12)])
    given = {name: random.uniform(1, 2, 5).astype("float32") for name in "pqr"}
    program = graphs.rewritten(graphs.model_of(symbol, **dict.fromkeys(given, (5,))))
    wanted = symbol.eval(**{name: mx.nd.array(x) for name, x in given.items()})
    for got, right in zip(TorchFiles(None).in_memory(program)(given), wanted, strict=True):
        np.testing.assert_allclose(got, right.asnumpy(), rtol=1e-4, atol=1e-5)
