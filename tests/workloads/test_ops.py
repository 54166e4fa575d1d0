"""Which operator cases are made, and that their variants agree on real MXNet."""

import importlib.util
import json
import re
from collections import defaultdict
from pathlib import Path

import needs
import numpy as np
import pytest
from real_workers import bench

from rnnbench.base.errors import UsageError
from rnnbench.base.options import parse
from rnnbench.measure.verification.verdicts import among_variants
from rnnbench.worker.ops import registry
from rnnbench.worker.ops.rule import Operator
from rnnbench.worker.task import OperatorTime
from rnnbench.workloads.ops import cases as ops
from rnnbench.workloads.ops.cases import operator_catalog, select
from rnnbench.workloads.ops.options import OpsOptions, parse_param
from rnnbench.workloads.registry import WORKLOADS

TORCH = ["torch"] if importlib.util.find_spec("torch") else []
UNCOVERED = ["BatchNorm_v1", "Custom", "IdentityAttachKLSparseReg"]


def ops_cases(options, ask):
    return ops.ops_cases(parse(OpsOptions, options), ask).cases


@pytest.fixture(scope="module")
def workers():
    with bench("ops", ["nd", "np", "npx", "numpy", *TORCH]) as made:
        yield made


@pytest.fixture(scope="module")
def catalog(workers):
    return operator_catalog(workers.ask)


def tiny_cases(workers, **options):
    """Every operator's cases, with each side of its usual data shape cut to 6 at most."""

    def ask(module, function, arguments):
        if function == "plan":
            [usual] = workers.ask(module, function, arguments)
            for request, plan in zip(arguments, usual, strict=True):
                request["shape"] = [min(side, 6) for side in plan.get("shape", [])]
                if request["name"].endswith(("_to_space", "_to_depth")):
                    request["shape"][1] = 4
                # These have an axis whose size has a meaning.
                if re.search("Proposal|PSROI", request["name"]):
                    request["shape"][1] = plan["shape"][1]
                if request["name"].startswith("interleaved"):
                    request["shape"][2] = 48
        return workers.ask(module, function, arguments)

    return [case for case in ops_cases(options, ask) if not case.alias_of]


def troubles(workers, cases):
    """What went wrong, and the cases that each variant ran."""
    found, ran = [], defaultdict(list)
    for case in cases:
        trains = case.spec["mode"] == "training"
        able = [each for each in workers.contenders if not (trains and each.label == "numpy")]
        session, snapshots = workers.compute(case.spec, able, steps=3, ctx="cpu:1")
        found += [
            (case.id, who.label, fault.reason)
            for who, fault in session.faults.items()
            if fault.status != "unsupported" or (who.label == "nd" and "problem" not in case.spec)
        ]
        verdicts = among_variants(snapshots, 1e-4, lambda: None).values()
        found += [(case.id, each.mismatch) for each in verdicts if each.mismatch]
        for who in snapshots:
            ran[who.label].append(case)
    return found, ran


FOLLOWING = [
    ("batch_dot", "2,3,5", "transpose_b=True", "rhs", [2, 3, 5]),
    ("batch_dot", "2,3,5", "transpose_a=True", "rhs", [2, 3, 5]),
    ("batch_dot", "2,3,5", "transpose_a=True transpose_b=True", "rhs", [2, 5, 3]),
    ("dot", "3,5", "transpose_a=True", "rhs", [3, 5]),
    ("dot", "3,5", "transpose_b=True", "rhs", [3, 5]),
    ("dot", "3,5", "transpose_a=True transpose_b=True", "rhs", [5, 3]),
    ("linalg_gemm", "2,3,5", "transpose_a=True", "C", [2, 5, 5]),
    ("linalg_gemm2", "3,2,5", "axis=0", "B", [5, 2, 3]),
    ("pick", "2,3,5", "axis=1", "index", [2, 5]),
    ("take", "7,3", "axis=1", "indices", [7]),
    ("scatter_nd", "5,3", "shape=(2,4,3)", "indices", [2, 5]),
    ("reshape_like", "2,3,5", "lhs_begin=1 rhs_begin=1", "rhs", [1, 5, 3]),
    ("broadcast_axis", "2,3,5", "axis=2", "data", [2, 3, 1]),
    ("broadcast_like", "2,3,5", "lhs_axes=(1,) rhs_axes=(1,)", "lhs", [2, 1, 5]),
    ("slice_axis", "9,3", "axis=1", "end", 2),
    ("SequenceLast", "2,7,3", "axis=1", "sequence_length", [2]),
    ("SequenceMask", "7,2,3", "axis=1", "sequence_length", [7]),
    ("softmax", "2,3,5", "use_length=True axis=1", "length", [2, 5]),
    ("SoftmaxOutput", "2,3,5", "multi_output=True", "label", [2, 5]),
    ("SoftmaxOutput", "2,3,5", "preserve_shape=True", "label", [2, 3]),
    ("CTCLoss", "9,2,5", "use_label_lengths=True", "label_lengths", [2]),
    ("col2im", "1,2,5,7", "kernel=(2,3) stride=(1,2)", "data", [1, 12, 12]),
    ("UpSampling", "1,2,3,5", "sample_type='bilinear'", "weight", [2, 1, 4, 4]),
    ("DeformableConvolution", "1,2,5,7", "kernel=(2,3) pad=(0,1)", "offset", [1, 12, 4, 7]),
    ("interleaved_matmul_selfatt_valatt", "3,2,12", "heads=2", "attention", [4, 3, 3]),
    ("multi_sgd_update", "2,3", "num_weights=3", "lrs", [0.1, 0.1, 0.1]),
]


@pytest.mark.slow
def test_inferred_inputs_follow_the_arguments_that_change_their_shapes(workers):
    def ask(module, function, arguments):
        """In this process, to spare a worker for each question."""
        answers = [getattr(registry, function)(**each) for each in arguments]
        return [json.loads(json.dumps(answers))]

    cases = []
    for name, shape, given, key, wanted in FOLLOWING:
        param = dict(map(parse_param, given.split()))
        found = ops_cases({"names": name, "shape": shape, "param": param}, ask)
        assert found[0].spec["params"].get(key) == wanted, found[0].spec
        cases += found[:1]
    found, ran = troubles(workers, cases)
    assert (found, len(ran["nd"])) == ([], len(FOLLOWING))


def test_all_public_operators_are_accounted_for(catalog):
    classic = {name: entry for name, entry in catalog.items() if entry["category"] != "contrib"}
    assert len(classic) == 269
    assert [name for name, entry in classic.items() if entry["reason"]] == UNCOVERED
    assert select(catalog, OpsOptions()) == list(classic)


def names_of(catalog, cases):
    primaries = {case.name for case in cases}
    return {name for name, entry in catalog.items() if entry["primary"] in primaries}


@pytest.mark.slow
def test_every_rule_and_mapping_runs_and_all_agree(workers, catalog):
    cases = tiny_cases(workers)
    found, ran = troubles(workers, cases)
    assert found == []
    assert [case.name for case in cases if "problem" in case.spec] == UNCOVERED
    assert len(ran["nd"]) == len(cases) - 3
    assert (len(ran["np"]) > 120, len(ran["npx"]) > 40) == (True, True)
    for variant, library in zip(["numpy", *TORCH], ["NumPy", "PyTorch"], strict=False):
        classic = [(name, x) for name, x in catalog.items() if x["category"] != "contrib"]
        mapped = {name for name, entry in classic if not entry["libraries"][library]}
        assert names_of(catalog, ran[variant]) == mapped
        assert len(mapped) >= 130


def test_the_contrib_operators_run(workers):
    cases = tiny_cases(workers, category="contrib")
    found, ran = troubles(workers, cases)
    assert found == []
    assert len({case.name for case in ran["nd"]}) >= 30
    assert not [case.spec["problem"] for case in cases if "suit" in case.spec.get("problem", "")]


@pytest.mark.parametrize(
    ("options", "variant", "reason"),
    [
        ({"names": "linalg_potrf", "shape": "7"}, "nd", "must be a square matrix"),
        ({"names": "Convolution", "shape": "7"}, "nd", "its usual shape is 32,16,32,32"),
        ({"names": "round", "inputs": [{"data": np.array([2.5])}]}, "numpy", "halfway"),
        ({"names": "softmax", "shape": "2,3", "param": "temperature=2"}, "numpy", "temperature"),
    ],
)
def test_what_does_not_suit_or_differs_by_definition_is_unsupported(
    workers, options, variant, reason
):
    [case] = ops_cases(options | {"mode": "inference"}, workers.ask)
    [fault] = workers.compute(case.spec, [x for x in workers.contenders if x.label == variant])[
        0
    ].faults.values()
    assert (fault.status, reason in fault.reason) == ("unsupported", True), fault.reason


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.slow
def test_the_core_suite_has_valid_inputs_and_its_smallest_cases_run(version):
    with bench("ops", ["nd", "np", "npx"], needs.mxnet2() if version == 2 else None) as made:
        cases = ops_cases({"preset": "core"}, made.ask)
        missing = {case.name for case in cases if "problem" in case.spec}
        assert missing == ({"masked_softmax"} if version == 1 else set())
        assert len([case for case in cases if case.spec["mode"] == "inference"]) == 30
        smallest = {(case.name, case.spec["mode"]): case for case in reversed(cases)}
        found, ran = troubles(made, smallest.values())
    assert (found, len(ran["nd"])) == ([], 16 + 2 * version)


def test_the_operators_that_mxnet_2_changed_run_there():
    with bench("ops", ["nd", "np"], needs.mxnet2()) as made:
        names = ["repeat", "rmspropalex_update", "sample_multinomial"]
        found, ran = troubles(made, tiny_cases(made, names=names))
    assert (found, len(ran["nd"]), len(ran["np"])) == ([], 4, 1)


def test_a_new_operator_of_a_known_family_needs_no_code():
    from rnnbench.worker.ops import rules_math

    def category(name, arrays, optional=()):
        operator = Operator(name, name, [], arrays, [], list(optional))
        return next(
            x.category for x in rules_math.RULES + rules_math.FALLBACKS if x.covers(operator)
        )

    assert category("broadcast_xor", ["lhs", "rhs"]) == "broadcast"
    assert category("median", ["data"], ["axis", "keepdims"]) == "reduction"
    assert category("sinc", ["data"]) == "unary"


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"names": "fully_connected"}, ["FullyConnected"]),
        ({"names": ["add", "log1*"]}, ["broadcast_add", "log10", "log1p"]),
        ({"names": ["box_nms", "contrib.ROI*"]}, ["box_nms", "ROIAlign"]),
        ({"category": "pooling"}, ["Pooling", "Pooling_v1", "ROIPooling"]),
    ],
)
def test_selection(catalog, options, names):
    assert select(catalog, parse(OpsOptions, options)) == names


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": "Convolutoin"}, "did you mean Convolution"),
        ({"names": "relu", "param": "kernel=(3,3)"}, "no selected operator takes 'kernel'"),
    ],
)
def test_wrong_requests_are_refused(workers, options, message):
    with pytest.raises(UsageError, match=message):
        ops_cases(options, workers.ask)


def test_params_are_literals_and_never_run():
    parsed = [parse_param(x)[1] for x in ("k=(3,3)", "k=relu", "k=-0.5", "k=true", "k=None")]
    assert parsed == [(3, 3), "relu", -0.5, True, None]
    for text in ("k=open('made','w')", "k=1e999", "k={1}", "k", "k=" + "(" * 900):
        with pytest.raises(UsageError, match="NAME=LITERAL"):
            parse_param(text)
    assert not Path("made").exists()


def test_the_profiler_is_matched_by_exact_name(workers):
    [case] = ops_cases({"names": "sum", "mode": "training"}, workers.ask)
    seen = [OperatorTime(name, 1, 1) for name in ("sum", "nansum", "_backward_sum", "sum_axis2")]
    entries = WORKLOADS["ops"].breakdown(case, seen, [])
    assert [entry.category for entry in entries] == ["forward", "other", "backward", "other"]


def test_an_argument_given_twice_makes_two_cases(workers):
    options = {"names": "sum", "mode": "inference", "param": ["axis=0", "keepdims=1", "axis=1"]}
    found = [case.spec["params"] for case in ops_cases(options, workers.ask)]
    assert [(each["axis"], each["keepdims"]) for each in found] == [(0, 1), (1, 1)]


@pytest.mark.parametrize(
    ("given", "asked", "timed"),
    [("float64", None, "float64"), ("float64", "float32", "float32"), ("int64", None, "float32")],
)
def test_the_recorded_dtype_is_that_of_the_timed_arrays(workers, given, asked, timed):
    inputs = [{"lhs": np.ones((2, 2), given), "rhs": (2, 2)}]
    options = {"names": "dot", "mode": "inference", "inputs": inputs}
    [case] = ops_cases(options | ({"dtype": asked} if asked else {}), workers.ask)
    snapshot = workers.compute(case.spec, workers.contenders[:1])[1][workers.contenders[0]]
    assert case.spec["dtype"] == np.load(snapshot.folder / "output 0.npy").dtype == timed
