"""How many graphs the layers build when shapes keep changing."""

import random

import pytest

from rnnbench.base.mxnet_api import mx
from rnnbench.gluon import hoist, layerwise, pack
from rnnbench.gluon.graph_cache import GraphCache


def built_for(keys, cache):
    built = []
    for key in keys:
        cache.get(key, lambda key=key: built.append(key) or "a graph")
    return built


def test_the_first_shape_gets_a_graph_at_once_and_another_on_its_sixteenth_call():
    assert built_for(["first", *["later"] * 15], GraphCache()) == ["first"]
    assert built_for(["first", *["later"] * 16], GraphCache()) == ["first", "later"]


def test_more_frequent_shapes_than_fit_do_not_keep_replacing_each_other():
    cache = GraphCache()
    assert len(built_for([*range(6)] * 500, cache)) == 4 == len(cache)
    assert built_for(["new"] * 200, cache) == ["new"] and len(cache) == 4


def test_sorted_batches_get_no_more_than_four_graphs_in_128_calls():
    assert len(built_for(sorted([*range(100)] * 16), GraphCache())) <= 4 * (1600 // 128 + 1)


@pytest.mark.parametrize(("make", "most"), [(hoist, 1 + 5), (pack, 2), (layerwise, 2)])
def test_many_shapes_share_a_few_graphs(make, most, monkeypatch):
    rnn, draw = mx.gluon.rnn, random.Random(0)
    original = rnn.GRUCell(4, input_size=3) if make is hoist else rnn.GRU(4, input_size=3)
    original.initialize()
    layer, graphs, build = make(original), [], mx.nd.CachedOp.__init__
    monkeypatch.setattr(mx.nd.CachedOp, "__init__", lambda *x: graphs.append(build(*x)))
    for _ in range(150):
        steps, batch = draw.randint(1, 60), draw.randint(2, 9)
        assert layer(mx.nd.ones((steps, batch, 3))).shape == (steps, batch, 4)
    assert len(graphs) == most
