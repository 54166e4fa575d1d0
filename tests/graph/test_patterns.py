"""The normal form in which operators are read, and the patterns that rewrites are made of."""

import pytest

from rnnbench.base.errors import ModelError
from rnnbench.graph.ir.nodes import Graph, apply, variable
from rnnbench.graph.ir.normal_form import normal_attributes
from rnnbench.graph.ir.shapes import annotate
from rnnbench.graph.rewrite import fuse, steps
from rnnbench.graph.rewrite.patterns import Rule, any_of, matches, named, op, replacement_for

A, B = (variable(name, (2, 3), "float32") for name in "ab")


@pytest.mark.parametrize(
    ("operator", "given", "expected"),
    [
        ("FullyConnected", {}, {"flatten": "True"}),
        ("FullyConnected", {"flatten": False}, {"flatten": "False"}),
        ("Reshape", {"target_shape": "(0, 6)"}, {"shape": "(-1, 6)"}),
        ("Reshape", {"target_shape": "(9, 6)", "keep_highest": "1"}, {"shape": "(0, 6)"}),
        ("slice", {"begin": "(0L, None)"}, {"begin": "(0, None)"}),
    ],
)
def test_absent_attributes_and_old_spellings_are_made_explicit(operator, given, expected):
    assert expected.items() <= normal_attributes(operator, given).items()


def test_a_name_that_stands_twice_matches_one_value():
    square = op(["elemwise_mul"], "x", "x")
    assert list(matches(square, apply("elemwise_mul", A, A))) == [{"x": A}]
    assert not list(matches(square, apply("elemwise_mul", A, B)))


def test_every_way_to_match_is_tried_until_a_rule_replaces():
    inner = named("inner", op(["tanh"], "x"))
    either = any_of(op(["elemwise_add"], inner, "y"), op(["elemwise_add"], "y", inner))
    value = apply("elemwise_add", apply("tanh", A), apply("tanh", B))
    only_b = Rule(either, lambda found: found["inner"] if found["x"] == B else None)
    assert replacement_for(value, [only_b]) == value.inputs[1]
    assert replacement_for(A, [only_b]) is None


def test_a_rewrite_that_fails_is_named(monkeypatch):
    graph = Graph([apply("tanh", A)])
    annotate(graph)
    monkeypatch.setattr(steps, "read_affine", lambda *_: 1 / 0)
    with pytest.raises(ModelError, match='the rewrite "find cells" failed: ZeroDivisionError'):
        fuse.fuse(graph, False)
