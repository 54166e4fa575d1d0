"""Options in, cases out."""

import contextlib
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import cases_for as cases

from rnnbench.base import units, values
from rnnbench.base.errors import UsageError
from rnnbench.base.options import command_words, parse
from rnnbench.measure.options import MeasuringOptions
from rnnbench.workloads.rnn.options import RnnOptions


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"preset": "deepbench"}, 177),
        ({"preset": "deepbench-train"}, 106),
        ({"preset": "deepbench-server"}, 69),
        ({"preset": "deepbench-device"}, 3),
        ({"preset": "deepbench-device", "cell": "vanilla", "mode": "both"}, 4),
        ({"preset": "gluon"}, 96),
        ({"shape": "1,2,3", "cell": "all"}, 8),
        ({"shape": "1..128,25,512", "mode": "training"}, 8),
        ({"shape": "1..128,25,512", "latency": True}, 2),
    ],
)
def test_case_counts(options, count):
    assert len(cases(**options)) == count


@pytest.mark.parametrize(
    "shape",
    [
        "64,50,500",
        "64x50x500",
        " 64 50  500 ",
        "(64, 50, 500)",
        "64,50,500,500",
        (64, 50, 500),
        [(64, 50, 500)],
    ],
)
def test_spellings_of_one_shape(shape):
    assert [case.id for case in cases(shape=shape, mode="training")] == [
        "lstm-training-b64-t50-i500-h500"
    ]


@pytest.mark.parametrize(
    "shape", ["16,25,1,024", "0,1,1", "1,,2,3", "8..2,1,1", "1.5,2,3", "1,2,99999999999"]
)
def test_unclear_shapes_are_refused(shape):
    with pytest.raises(UsageError, match="as in --shape"):
        cases(shape=shape)


def test_too_many_cases_are_refused_before_they_are_made():
    with pytest.raises(UsageError, match="20,000 cases"):
        cases(shape="1..9999999,1..9999999,1..9999999,1..9999999")


def test_a_range_doubles_and_ends_where_it_says():
    assert values.wholes("3..20", "--batch") == [3, 6, 12, 20]


def test_the_id_names_all_that_is_computed():
    [case] = cases(
        shape="2,3,4,5",
        cell="gru",
        mode="training",
        layers=2,
        bidirectional=True,
        layout="ntc",
        dropout="0.25",
        full_step=True,
        dtype="float64",
    )
    assert (
        case.id
        == "gru-training-b2-t3-i4-h5-2layers-bidirectional-NTC-dropout0.25-full-step-float64"
    )
    weights = 2 * 15 * (4 + 5) + 2 * 15 * (10 + 5) + 10 * 10
    assert case.flops == 3 * 2 * weights * 2 * 3


def test_a_command_line_repeats_the_options():
    options = {
        "shape": (1, 2, 3),
        "threads": [1, 2],
        "cell": ["gru", "lstm"],
        "verify": False,
        "latency": True,
    }
    expected = "--shape=1,2,3 --threads=1,2 --cell=gru --cell=lstm --no-verify --latency"
    assert command_words(options, RnnOptions, MeasuringOptions) == expected.split()


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("1.5m", 90), ("1h 30min", 5400), ("None", math.inf)]
)
def test_durations(text, seconds):
    assert units.parse_duration(text, "--budget") == seconds


@given(st.floats(0.01, 1e7))
def test_a_written_duration_reads_back_no_shorter(seconds):
    assert seconds <= units.parse_duration(units.duration_text(seconds), "") <= seconds + 60


@given(st.text() | st.text("0123456789.,x -hms\u0663"))
def test_any_text_is_a_duration_and_a_shape_or_a_clear_error(text):
    with contextlib.suppress(UsageError):
        assert units.parse_duration(text, "--budget") > 0
    with contextlib.suppress(UsageError):
        assert all(min(shape) >= 1 for shape in values.shapes(text, "--shape", (3, 4), "a shape"))


@pytest.mark.parametrize("word", ["false", "False", "no", "0", 0, False])
def test_a_switch_given_as_text_counts_by_what_it_says(word):
    options = {"shape": "2,2,2", "bidirectional": word, "full_step": word, "latency": word}
    assert cases(**options) == cases(shape="2,2,2")
    assert parse(MeasuringOptions, {"verify": word}).verify is False
    assert command_words({"verify": word, "latency": word}, RnnOptions, MeasuringOptions) == [
        "--no-verify"
    ]


def test_a_switch_that_says_neither_is_refused():
    with pytest.raises(UsageError, match="--bidirectional 'maybe' is not true or false"):
        cases(shape="2,2,2", bidirectional="maybe")
