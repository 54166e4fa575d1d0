"""Sorting a profile's operators into kinds of work."""

from rnnbench.worker.task import OperatorTime
from rnnbench.workloads.rnn.profile import MATRIX, MOVEMENT, PREPARATION, breakdown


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
