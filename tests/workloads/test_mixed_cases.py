"""`--mixed`: which cases it makes of ranges and of logs, what they draw, and what it refuses."""

import random
import statistics
from collections import Counter
from pathlib import Path

import pytest
from made_up import cases_for

from rnnbench.base.errors import UsageError
from rnnbench.workloads.base import Target
from rnnbench.workloads.registry import WORKLOADS
from rnnbench.workloads.rnn.mix import Log, mix_of

RNN = WORKLOADS["rnn"]


def mixed(**options):
    return cases_for(**{"mixed": True, "mode": "inference", "cell": "gru"} | options)


def of_log(*lines, header="batch,steps,hidden", **options):
    Path("log.csv").write_text("\n".join([header, *lines]) + "\n")
    return mixed(shapes="log.csv", **options)


def test_ranges_make_one_case_whose_sizes_are_the_means():
    [case] = mixed(shape="1..32,20..200,256", layers=2)
    assert case.title == "gru inference 1..32,20..200,256 2layers mixed"
    columns = RNN.columns(case)
    assert [columns[x] for x in ("batch", "steps", "mixed_batch", "mixed_steps")] == [
        *(16, 110),
        *("1..32", "20..200"),
    ]
    [one] = cases_for(shape="1,1,256", layers=2, cell="gru", mode="inference")
    assert (case.flops, case.mean_samples) == (one.flops * 16.5 * 110, 16.5)
    assert "mixed" not in one.spec and RNN.length(case) == 0


def test_memory_and_size_limits_go_by_the_largest_call():
    [case], variant = mixed(shape="1..4000,1..4000,256"), RNN.variant("fused")
    [largest] = cases_for(shape="4000,4000,256", cell="gru", mode="inference")
    assert RNN.memory(case, variant) == RNN.memory(largest, variant)
    assert RNN.gpu_memory(case, variant) == RNN.gpu_memory(largest, variant)
    assert "past MXNet's limit" in RNN.too_large(case, variant, Target((), False))


def test_every_shape_of_the_ranges_is_drawn_equally_often():
    mix = mix_of("1..3,5..8")
    counts = Counter(shape for seed in range(2400) for shape in mix.draw(str(seed), 5))
    assert set(counts) == {(b, t) for b in (1, 2, 3) for t in (5, 6, 7, 8)}
    assert list(counts.values()) == pytest.approx([1000] * 12, rel=0.1)


def test_a_round_s_work_scatters_far_less_than_that_of_independent_draws():
    mix = mix_of("1..32,20..200")
    means = [statistics.fmean(b * t for b, t in mix.draw(str(n), 9)) for n in range(500)]
    assert statistics.fmean(means) == pytest.approx(mix.mean_tokens, rel=0.015)
    assert statistics.stdev(means) / mix.mean_tokens < 0.11  # 0.26 for independent ones


def test_a_log_is_drawn_as_often_as_its_rows_occur():
    [case] = of_log(*["1,10,64"] * 7, *["4,30,64"] * 2, "2,100,64")
    assert Counter(RNN.draw(case, "any", 100)) == {(1, 10): 70, (4, 30): 20, (2, 100): 10}
    assert (case.spec["batch"], case.spec["steps"], case.mean_samples) == (2, 23, 1.7)
    assert RNN.checks(case).shapes[:2] == [(2, 100), (1, 10)]


def test_a_log_with_rare_large_calls_asks_for_long_rounds():
    assert Log({(1, 10): 990, (10, 100): 10}).fewest_draws >= 100
    assert Log({(1, steps): 1 for steps in range(20, 200)}).fewest_draws <= 4


def test_logs_with_equal_ranges_and_means_are_different_cases():
    [one], [other] = of_log("1,10,8", "3,30,8"), of_log("1,30,8", "3,10,8")
    assert one.id != other.id and one.title != other.title
    assert of_log("3,30,8", "1,10,8") == [one]


def test_only_the_network_divides_a_log():
    cases = of_log(
        "12:00:01,x-gru-7,first,1,10,64",
        "12:00:02,a9,second,2,20,64",
        "12:00:03,b7,third,2,20,128",
        header="timestamp,request id,name,batch,steps,hidden",
        cell="lstm",
    )
    assert [(x.is_mixed, x.spec["hidden"], x.name) for x in cases] == [
        (True, 64, ""),
        (False, 128, "third"),
    ]


def test_a_log_may_have_more_rows_than_a_run_may_have_cases():
    chance = random.Random(0)
    calls = [(chance.randint(1, 32), chance.randint(20, 200)) for _ in range(30_000)]
    [case] = of_log(*(f"{batch},{steps},256" for batch, steps in calls))
    assert case.mean_samples == statistics.fmean(batch for batch, _ in calls)


def test_latency_leaves_only_the_lengths_to_mix():
    assert RNN.shape(*mixed(shape="1..8,5..60,64", latency=True)) == "1,5..60,64"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shape": "1..4,5,64..128"}, "only of the batch and the steps"),
        ({"shape": "1..4,5,8..16,64"}, "only of the batch and the steps"),
        ({"shape": "4,5,64"}, "nothing to mix"),
        ({"shape": "1..4,5,64", "latency": True}, "nothing to mix"),
        ({}, "say what to mix"),
        ({"preset": "quick"}, "does not take --preset"),
        ({"shape": "1..4,5,64", "explain": True}, "profiles one shape"),
        ({"shape": "4,5..9,64", "min_steps": 6}, "5 steps of the shortest call"),
    ],
)
def test_what_makes_no_sense_is_refused(options, cause):
    with pytest.raises(UsageError, match=cause):
        mixed(**options)


def test_a_log_needs_a_hidden_size_and_two_shapes():
    with pytest.raises(UsageError, match="no column for hidden"):
        of_log("1,2", "3,4", header="batch,steps")
    with pytest.raises(UsageError, match="nothing to mix"):
        of_log("1,2,8", "1,2,8", "3,4,16")


@pytest.mark.parametrize("text", ["9..1,5", "0..3,5", "1x2*0", "1x2*3 junk", "1..99999999999,5"])
def test_a_damaged_stored_mix_is_refused(text):
    [case] = mixed(shape="1..4,5,8")
    with pytest.raises(ValueError, match="neither two ranges nor a log"):
        RNN.check_spec(case.spec | {"mixed": text})
