"""Whole runs in which something computes the wrong thing."""

from pathlib import Path

import numpy as np
import pytest
from running import by_variant, cli

import rnnbench
from rnnbench.measure.verification.tensors import Snapshot, largest_difference
from rnnbench.measure.verification.verdicts import among_variants
from rnnbench.results.model import Contender

pytestmark = pytest.mark.usefixtures("few_passes")


def assert_mismatch(row, *words):
    assert (row["status"], row["speedup"]) == ("mismatch", "")
    assert float(row["time_ms"]) > 0
    assert [word for word in words if word not in row["reason"]] == [], row["reason"]


def test_a_planted_weight_and_a_planted_gradient_are_caught_in_mxnet():
    done = cli(
        "--shape 3,4,8 --mode training --variants wrong-weight,wrong-gradient,unfused --output out"
    )
    rows = by_variant()
    assert done.returncode == 1
    assert_mismatch(rows["wrong-weight"], "wrong-weight is wrong")
    assert_mismatch(rows["wrong-gradient"], "wrong-gradient is wrong", "gradient of l0_i2h_bias")
    assert (rows["unfused"]["status"], rows["unfused"]["speedup"]) == ("ok", "")


@pytest.mark.parametrize(
    "variants", ["wide-gradient,sound,nan", "sound,wide-gradient", "wide-gradient"]
)
@pytest.mark.slow
def test_an_error_at_the_measured_shape_alone_is_laid_on_the_right_side(variants):
    cli(f"--shape 2,3,13 --mode training --variants {variants} --output out")
    rows = by_variant()
    assert_mismatch(rows["wide-gradient"], "wide-gradient is wrong", "l0_h2h_weight", "this shape")
    if "sound" in rows:
        assert (rows["sound"]["status"], rows["sound"]["speedup"]) == ("ok", "")
    if "nan" in rows:
        assert_mismatch(rows["nan"], "output is not finite")


def test_no_verify_skips_the_check_and_says_so():
    done = cli(
        "--shape 2,3,13 --mode training --variants wide-gradient,sound --no-verify --output out"
    )
    assert done.returncode == 0
    assert "Not verified" in done.stderr
    assert by_variant()["sound"]["max_error"] == ""


@pytest.mark.slow
def test_a_kernel_that_ignores_dropout_gets_no_speedup():
    done = cli(
        "--shape 4,10,32 --layers 2 --dropout 0.5 --variants fused,unfused,native --output out"
    )
    training, inference = by_variant(mode="training"), by_variant(mode="inference")
    assert_mismatch(training["fused"], "fused kernel (onednn) ignores dropout")
    assert "Try --variants layerwise,unfused." in done.stdout
    assert [training[name]["status"] for name in ("native", "unfused")] == ["ok", "ok"]
    assert (training["native"]["kernel"], inference["fused"]["status"]) == ("native", "ok")
    assert "dropout has no effect in inference" in done.stdout


def test_the_native_kernels_wrong_gradient_is_named():
    cli(
        "--cell rnn-tanh,gru --shape 3,7,8 --layers 3 --mode training "
        "--variants native,unfused --output out"
    )
    assert_mismatch(by_variant(cell="rnn-tanh")["native"], "gradient of l1_i2h_weight")
    assert [row["status"] for row in by_variant(cell="gru").values()] == ["ok", "ok"]


def snapshot(name, **tensors):
    Path(name).mkdir()
    for tensor, values in tensors.items():
        np.save(Path(name, tensor), np.array(values, float))
    return Snapshot(Path(name), [])


@pytest.mark.parametrize(
    ("tensors", "expected"),
    [
        ({"a": [1, 4], "b": [0, 0]}, (0, "b")),
        ({"a": [2, 4], "b": [0, 0]}, (0.25, "a")),
        ({"a": [1, 4], "b": [0, 1e-30]}, (1, "b")),
        ({"a": [1, np.nan], "b": [0, 0]}, (np.inf, "a")),
        ({"a": [[1, 4]], "b": [0, 0]}, (np.inf, "a")),
        ({"a": [1, 4]}, (np.inf, "b")),
    ],
)
def test_the_error_is_relative_to_each_tensors_largest_element(tensors, expected):
    found = largest_difference(snapshot("got", **tensors), snapshot("wanted", a=[1, 4], b=[0, 0]))
    assert (found.error, found.tensor) == expected


def test_without_a_reference_a_dispute_blames_both_sides():
    snapshots = {Contender(x, x, "", 1): snapshot(x, out=[n]) for n, x in enumerate("ab", 1)}
    findings = among_variants(snapshots, 1e-4, lambda: None)
    assert all("no reference could run" in each.mismatch for each in findings.values())
    assert len(findings) == 2


def test_a_kernel_that_ignores_the_lengths_is_found_and_layerwise_is_advised():
    options = {"shape": "3,4,8", "min_steps": 2, "mode": "inference", "runs": 2}
    results = rnnbench.run(**options, variants="fused,layerwise,packed", output="out")
    rows = {x["variant"]: (x["status"], x["min_steps"]) for x in results.records()}
    assert rows == {"fused": ("mismatch", 2), "layerwise": ("ok", 2), "packed": ("unsupported", 2)}
    assert "ignores the lengths" in results.record(variant="fused")["reason"]
    assert "layerwise(net.layer)" in repr(results)


def test_the_rnn_operator_is_not_ok_while_it_ignores_its_lengths():
    options = {"shape": "4,3,8", "param": "use_sequence_length=True", "mode": "inference"}
    [row] = rnnbench.run_ops(names="RNN", **options, runs=2).records()
    assert (row["status"], "ignores the lengths" in row["reason"]) == ("mismatch", True)
