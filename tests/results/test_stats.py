import math
import random

import pytest

from rnnbench.results import stats
from rnnbench.results.block import Block
from rnnbench.results.stats import Estimate

MS = 1_000_000


def passes(*rounds_ms):
    return [[Block([round(ms * MS)]) for ms in rounds] for rounds in rounds_ms]


def test_the_interval_is_students_t_across_passes():
    value, low, high = stats.estimate([0.0, 0.1, 0.2])
    reach = 4.302653 * 0.1 / math.sqrt(3)
    assert (value, low, high) == pytest.approx([math.exp(0.1 + x) for x in (0, -reach, reach)])


def test_two_passes_give_no_interval():
    assert stats.estimate([0.0, 0.2]) == (pytest.approx(math.exp(0.1)), None, None)


def test_more_rounds_do_not_narrow_the_interval():
    few, many = (passes(*([ms] * rounds for ms in (9, 10, 11))) for rounds in (2, 200))
    assert stats.estimate(stats.time_logs(few)) == stats.estimate(stats.time_logs(many))


def test_pairing_cancels_what_both_variants_suffer():
    slow, fast = passes([2, 20], [4, 6], [8, 2]), passes([1, 10], [2, 3], [4, 1])
    assert stats.estimate(stats.speedup_logs(slow, fast, paired=True)) == pytest.approx((2, 2, 2))


def test_a_spike_in_one_round_does_not_move_a_pass():
    logs = stats.speedup_logs(passes([2, 2, 50, 2]), passes([1, 1, 1, 1]), paired=True)
    assert logs == [pytest.approx(math.log(2))]


def test_unpaired_passes_may_differ_in_length():
    assert stats.speedup_logs(passes([6, 6]), passes([9, 2, 2, 2]), False) == [
        pytest.approx(math.log(3))
    ]


@pytest.mark.parametrize(
    ("estimate", "verdict"),
    [
        (Estimate(2, 1.01, 3), "faster"),
        (Estimate(0.5, 0.2, 0.99), "slower"),
        (Estimate(2, 1, 3), "no clear difference"),
        (Estimate(2), "no interval"),
    ],
)
def test_verdicts(estimate, verdict):
    assert estimate.verdict == verdict


@pytest.mark.parametrize("count", [3, 5])
def test_intervals_cover_the_truth_despite_per_process_offsets(count):
    draw = random.Random(0)

    def side(ms):
        offsets = [draw.gauss(0, 0.05) for _ in range(count)]
        return passes(
            *([ms * math.exp(x + draw.gauss(0, 0.02)) for _ in range(4)] for x in offsets)
        )

    estimates = [stats.estimate(stats.speedup_logs(side(20), side(10), True)) for _ in range(2000)]
    assert 0.93 <= sum(low <= 2 <= high for _, low, high in estimates) / 2000 <= 0.97


def test_a_percentile_needs_five_steps_beyond_it():
    hundred = [[Block([ms * MS for ms in range(1, 101)])]]
    assert [stats.percentile_ms(hundred, percent) for percent in (50, 90, 99)] == [50, 90, None]


@pytest.mark.parametrize(
    ("times", "flag"),
    [
        ((10, 10.2, 9.9), ""),
        ((10, 11, 12, 13, 14), "drift"),
        ((10, 14, 10), "scatter"),
        ((10, 20), ""),
    ],
)
def test_noise_is_flagged(times, flag):
    assert stats.noise(passes(*([ms, ms] for ms in times))) == flag
