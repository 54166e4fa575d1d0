"""Lets native code work on MXNet's arrays, in MXNet's threads and under its autograd."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import itertools
import traceback
from typing import Any, Callable, Optional, Sequence

import numpy as np

from rnnbench.base.arrays import Array
from rnnbench.base.mxnet_api import mx

Backward = Callable[[Sequence[Array], Sequence[Optional[Array]]], None]
"""Takes the outputs' gradients, and writes the inputs'. One that is not wanted is None."""

_LIBRARY, _check = mx.base._LIB, mx.base.check_call
_FIRST_CPU = (ctypes.c_int * 2)(mx.cpu().device_typeid, 0)
_NO_GRADIENT, _ADD_GRADIENT = 0, 3
"""Two of MXNet's requests for a gradient. The others have it overwritten."""


class _Memory:
    """Shows NumPy an array's memory, and keeps that array alive."""

    def __init__(self, array: Any) -> None:
        address = ctypes.c_void_p()
        _check(_LIBRARY.MXNDArrayGetData(array.handle, ctypes.byref(address)))
        self._array = array
        self.__array_interface__ = {
            "version": 3,
            "shape": (array.size,),
            "typestr": np.dtype(array.dtype).str,
            "data": (address.value, False),
        }


def memory_of(array: Any) -> Array:
    """Returns a flat NumPy view of the array's memory, once MXNet has computed its values."""
    array.wait_to_read()
    return np.asarray(_Memory(array))


def wait_for_readers(weight: Any) -> None:
    """Waits until no operator uses the weight, since oneDNN may reorder one that it reads."""
    _check(_LIBRARY.MXNDArrayWaitToWrite(weight.handle))


def run_on_engine(function: Any, argument: Any) -> None:
    """Runs a C function in the thread that runs MXNet's operators, and waits for it.

    There it uses MXNet's own OpenMP threads. A second team would slow every other operator.
    """
    done = mx.nd.empty(1, mx.cpu())
    written = (ctypes.c_void_p * 1)(done.handle)
    try:
        _check(
            _LIBRARY.MXEnginePushSyncND(
                function, argument, None, _FIRST_CPU, None, 0, written, 1, None, 0, b"compiled_cell"
            )
        )
    finally:
        done.wait_to_read()  # also after Ctrl-C, since the function still uses its memory


# `autograd.Function` would not do. It stops at the first input that needs no gradient, ignores a
# request to add, and copies every gradient.

_RECORDED: dict[int, Any] = {}
"""Each call that autograd still holds: its backward function, and what MXNet points to."""
_NUMBERS = itertools.count(1)


def _run_backward(outputs: int, inputs: int, handles: Any, requests: Any, _: int, key: int) -> bool:
    """Runs a recorded call's backward function for MXNet, and says whether it succeeded."""
    try:
        arrays = [mx.nd.NDArray(ctypes.c_void_p(each)) for each in handles[: outputs + inputs]]
        wanted = list(zip(arrays[outputs:], requests[:inputs]))
        gradients = [_gradient_memory(*each) for each in wanted]
        _RECORDED[key][0](list(map(memory_of, arrays[:outputs])), gradients)
        for (array, request), gradient in zip(wanted, gradients):
            if request == _ADD_GRADIENT:
                memory_of(array)[:] += gradient
    except Exception:  # MXNet raises its own error where the gradient is read
        traceback.print_exc()
        return False
    return True


def _gradient_memory(array: Any, request: int) -> Array | None:
    """Returns where to write a gradient: the array, a buffer to add to it later, or None."""
    if request == _NO_GRADIENT:
        return None
    return np.empty(array.size, array.dtype) if request == _ADD_GRADIENT else memory_of(array)


def _forget(key: int, recorded: dict[int, Any] = _RECORDED) -> bool:
    """Drops a recorded call once autograd has let go of it.

    Takes the table as an argument, since it may run while Python shuts this module down.
    """
    del recorded[key]
    return True


_CALLBACKS = (
    mx.autograd.Function._bwd_functype(_run_backward),
    mx.autograd.Function._del_functype(_forget),
)


@atexit.register
def _finish_backward_passes() -> None:
    """Waits for pending backward passes.

    Runs before MXNet shuts down, which would wait forever for a pass that has not begun.
    """
    if _RECORDED:
        with contextlib.suppress(mx.MXNetError):  # the error of a result that nobody read
            mx.nd.waitall()


def record(inputs: Sequence[Any], outputs: Sequence[Any], backward: Backward) -> None:
    """Tells autograd that the outputs were computed from the inputs."""
    key, any_function = next(_NUMBERS), ctypes.CFUNCTYPE(ctypes.c_int)
    functions = (any_function * 2)(*(ctypes.cast(each, any_function) for each in _CALLBACKS))
    callbacks = mx.base.MXCallbackList(2, functions, (ctypes.c_void_p * 2)(key, key))
    _RECORDED[key] = backward, callbacks
    arrays = [x for each in (inputs, outputs) for x in (len(each), mx.base.c_handle_array(each))]
    _check(_LIBRARY.MXCustomFunctionRecord(*arrays, ctypes.byref(callbacks)))
