"""A result takes the shapes that the original takes, and refuses the rest."""

import runpy

import graphs
import needs
import numpy as np
import pytest
from blocks import Net, drawn, mx, rnn
from graphs import S, spec_of

import rnnbench
from rnnbench.base.errors import ModelError
from rnnbench.graph.readers import loading

DATA = S.var("data")


def gru(inputs, steps, prefix="gru_"):
    return mx.rnn.GRUCell(8, prefix=prefix).unroll(steps, inputs, merge_outputs=True)[0]


def test_a_saved_graph_refuses_frames_that_do_not_divide_evenly():
    stacked = S.FullyConnected(S.reshape(DATA, (0, -1, 12)), num_hidden=2, flatten=False)
    assert graphs.converted(stacked, "mxnet", {"data": (2, 6, 4)})["takes"] == "data (any,any,4)"
    saved = mx.gluon.SymbolBlock.imports("out/fused-symbol.json", "data", "out/fused-0000.params")
    saved.hybridize()
    assert saved(drawn(3, 9, 4)).asnumpy().shape == (3, 3, 2)
    with pytest.raises(mx.MXNetError, match="must_divide_evenly"):
        saved(drawn(2, 7, 4)).asnumpy()


@pytest.mark.parametrize("batch", [1, 8])
def test_an_example_that_a_reshape_does_not_fit_is_refused(batch):
    graphs.save(S.reshape(gru(DATA, 6), (24, 8), name="rows"), "net", data=(4, 6, 5))
    with pytest.raises(ModelError, match=rf"rows would reshape \({batch}, 6, 8\) to \(24, 8\)"):
        loading.load(spec_of({"data": (batch, 6, 5)}), 0)


def test_a_module_refuses_another_rank():
    needs.packages("torch", "safetensors")
    import torch

    masked = S.SequenceMask(DATA, S.var("lengths"), True, axis=1)
    graphs.converted(masked, "torch", {"data": (3, 6, 2)})
    module, lengths = runpy.run_path("out/model.py")["load"](), torch.tensor([6, 3, 2])
    assert module(torch.ones(3, 6, 2), lengths).sum() == 22
    with pytest.raises(ValueError, match="lengths must have 1 axis"):
        module(torch.ones(3, 6, 2), lengths[:, None])


@pytest.mark.parametrize("shape", [(4, -1, 8), (4, 0, 2, 4)])
def test_freeing_a_batch_does_not_write_the_length_into_its_reshape(shape):
    symbol = S.reshape(gru(DATA, 7), shape)
    answer = graphs.converted(symbol, "mxnet", {"data": (4, 7, 5)}, free=["data:1"])
    assert answer["takes"] == "data (any,any,5)"
    saved = mx.gluon.SymbolBlock.imports("out/fused-symbol.json", "data", "out/fused-0000.params")
    weights = {name[4:]: x for name, x in mx.nd.load("net-0000.params").items()}
    data = drawn(3, 10, 5)
    [wanted] = S.reshape(gru(DATA, 10), (3, *shape[1:])).eval(data=data, **weights)
    np.testing.assert_allclose(saved(data).asnumpy(), wanted.asnumpy(), atol=1e-5)


def test_one_table_for_two_inputs_frees_each_length_alone():
    table = {"weight": S.var("table_weight"), "input_dim": 20, "output_dim": 4}
    first, second = (S.Embedding(S.var(name), **table) for name in "ab")
    symbol = S.Group([gru(first, 6), gru(second, 5, "other_")])
    answer = graphs.converted(symbol, "mxnet", {"a": (2, 6), "b": (2, 5)}, free=["b:1"])
    assert answer["takes"] == "a (any,6), b (any,any)"


def test_a_batch_that_is_joined_from_two_free_ones_is_not_called_fixed():
    def body(net, F, a, b):
        u, v = F.split(F.max(net.layer(F.concat(a, b, dim=0)), 1), num_outputs=2, axis=0)
        return u * v

    net, inputs = Net(body, layer=rnn.LSTM(4, layout="NTC")), [drawn(2, 6, 5), drawn(2, 6, 5)]
    net(*inputs)
    said = str(rnnbench.convert(net, inputs, to="mxnet", output="out"))
    assert "data0 (any,any,5)" in said and "fixes its batch" not in said
