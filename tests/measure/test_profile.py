"""Sorting a profile's operators into kinds of work."""

from types import SimpleNamespace

import pytest

from rnnbench.worker.service import Service
from rnnbench.worker.task import OperatorTime
from rnnbench.workloads.rnn.profile import (
    ELEMENTWISE,
    MATRIX,
    MOVEMENT,
    OTHER,
    PREPARATION,
    breakdown,
)


def kinds(*names):
    return [each.category for each in breakdown([OperatorTime(x, 1, 1) for x in names], [])]


def test_joining_the_weights_and_cutting_their_gradient_apart_is_preparation():
    joining = ("Reshape", "_rnn_param_concat", "_backward_Concat", "_backward_reshape")
    assert kinds("RNN", *joining) == [MATRIX, *[PREPARATION] * 4]


def test_the_same_operators_among_cells_move_data():
    assert kinds("FullyConnected", "Reshape", "_backward_Concat") == [MATRIX, MOVEMENT, MOVEMENT]


def test_onednns_trace_divides_the_fused_kernel():
    entries = breakdown([OperatorTime("RNN", 10, 1)], [OperatorTime("rnn", 3, 1)])
    assert [(each.category, each.ms) for each in entries] == [(MATRIX, 3), (PREPARATION, 7)]


KINDS = {
    MATRIX: "Deconvolution _backward_Deconvolution Convolution_v1 _npx_fully_connected batch_dot "
    "_backward_linalg_gemm2 _npi_matmul _backward_npi_einsum _sg_mkldnn_fully_connected "
    "aten::addmm aten::baddbmm aten::mkldnn_rnn_layer_backward",
    MOVEMENT: "Flatten tile _backward_tile take _backward_take broadcast_to broadcast_like repeat "
    "Pad Embedding gather_nd pick Cast SequenceLast SequenceMask BlockGrad CopyCPU2CPU SwapAxis "
    "_split_v2_backward _zeros_without_dtype _npx_batch_flatten aten::expand aten::fill_ aten::t "
    "aten::zero_ aten::permute aten::index_select_backward aten::unsafe_split aten::_to_copy",
    ELEMENTWISE: "Activation _backward_mul _rminus_scalar _MulScalar broadcast_add elemwise_sub "
    "_backward_broadcast_mul add_n LayerNorm clip _npi_multiply_scalar _FusedOp aten::sigmoid_ "
    "aten::tanh_backward aten::threshold_backward aten::clamp_min",
    OTHER: "Dropout _random_normal sgd_update multi_sgd_update log_softmax topk Pooling Custom "
    "_linalg_inverse SomethingNew aten::bernoulli_ aten::lstm_cell aten::nll_loss_forward",
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_operator_has_its_kind_and_an_unknown_one_is_not_gate_arithmetic(kind):
    names = KINDS[kind].split()
    assert dict(zip(names, kinds(*names), strict=True)) == dict.fromkeys(names, kind)


def test_a_second_series_of_profiled_calls_does_not_count_towards_the_call():
    def profile(make_calls):
        make_calls()
        make_calls()
        return []

    series = iter([[4_000_000, 6_000_000], [3_000_000, 3_000_000]])
    service = Service()
    service._task = SimpleNamespace(profile=profile, time=lambda calls: next(series))
    assert service.profile(calls=2, timeline=False)["call_ms"] == 5
