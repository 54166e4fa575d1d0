"""Copies a user's block, so that no check or trace touches the block itself.

`copy.deepcopy` would not do. It fails on a compiled graph, a module or a lock, and a function in
its copy would still call the original's layers.
"""

from __future__ import annotations

import argparse
import collections
import copy
import functools
import random
import types
from typing import Any

import numpy as np

from rnnbench.base.mxnet_api import mx

from .code_names import globals_in
from .plain_values import GENERATORS, SCALARS
from .users_code import is_installed, is_users, package_of

_COMPILED_GRAPH = mx.nd.CachedOp


def copy_of(block: Any, own_arrays: bool = True) -> Any:
    """Returns a block that computes the same, and shares nothing that a call can change.

    Without `own_arrays` it shares the weights, for work that does not write into them.
    """
    with mx.autograd.pause():
        return _Copier({}, own_arrays, own_functions=True).copy(block)


def deep_copy(value: Any, memo: dict[int, Any]) -> Any:
    """Copies a value in the place of `copy.deepcopy`, and like it keeps functions as they are."""
    with mx.autograd.pause():
        return _Copier(memo, own_arrays=True, own_functions=False).copy(value)


def blocks_of(block: Any) -> list[Any]:
    """Returns the block itself, and all the blocks that it holds."""
    blocks: list[Any] = []
    block.apply(blocks.append)
    return blocks


def unhybridized_copy(block: Any, own_parameters: bool = True) -> Any:
    """Returns a copy that runs its Python on arrays, also where the original has a graph.

    Without `own_parameters` it shares the original's parameters, which then get the gradients.
    """
    shared = () if own_parameters else block.collect_params().values()
    with mx.autograd.pause():
        twin = _Copier({id(x): x for x in shared}, own_parameters, own_functions=True).copy(block)
    for each in blocks_of(twin):
        each._active = False
    return twin


def adopt_weights(block: Any, called_copy: Any) -> None:
    """Gives the block's deferred parameters the values that its copy drew in a first call."""
    drawn = called_copy.collect_params()
    for name, parameter in block.collect_params().items():
        if parameter._deferred_init and drawn[name]._data is not None:
            parameter.set_data(drawn[name].list_data()[0])
            parameter._finish_deferred_init()


class _Copier:
    def __init__(self, memo: dict[int, Any], own_arrays: bool, own_functions: bool) -> None:
        self._memo, self._own_arrays, self._own_functions = memo, own_arrays, own_functions
        self._globals: dict[int, dict[str, Any]] = {}
        # An id stands for its object only while that lives.
        self._originals: list[Any] = memo.setdefault(id(memo), [])

    def copy(self, value: Any) -> Any:
        if isinstance(value, SCALARS):
            return value
        if id(value) not in self._memo:
            self._remember(value, self._new(value))
        return self._memo[id(value)]

    def _remember(self, value: Any, twin: Any) -> Any:
        """Notes a copy before its parts are copied, since they may refer back to it."""
        self._originals.append(value)
        self._memo[id(value)] = twin
        return twin

    def _new(self, value: Any) -> Any:
        """Returns a new copy of the value, or the value itself if it is to be shared."""
        if isinstance(value, (mx.nd.NDArray, np.ndarray)):
            return value.copy() if self._own_arrays else value
        if isinstance(value, GENERATORS):
            return value if _is_shared_generator(value) else copy.deepcopy(value)
        if isinstance(value, tuple):
            parts = map(self.copy, value)
            return value._make(parts) if hasattr(value, "_make") else tuple(parts)
        if isinstance(value, (list, dict, set, collections.deque)):
            return self._container(value)
        if isinstance(value, types.MethodType):
            return types.MethodType(self.copy(value.__func__), self.copy(value.__self__))
        if isinstance(value, functools.partial):
            arguments, options = self.copy(value.args), self.copy(value.keywords)
            return functools.partial(self.copy(value.func), *arguments, **options)
        if isinstance(value, types.FunctionType):
            is_wanted = self._own_functions and is_users(value.__globals__.get("__name__"))
            return self._function(value) if is_wanted else value
        if isinstance(value, _COMPILED_GRAPH):
            return None  # Gluon compiles it again, from the graph that the block has kept
        return self._object(value) if _is_part_of_a_model(value) else value

    def _container(self, value: Any) -> Any:
        twin = self._remember(value, copy.copy(value))
        if not isinstance(value, set):
            for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
                if not isinstance(item, SCALARS):
                    twin[key] = self.copy(item)
        return twin

    def _object(self, value: Any) -> Any:
        twin = self._remember(value, copy.copy(value))
        if twin is not value:  # `copy.copy` returns some objects themselves, such as enum members
            vars(twin).update({key: self.copy(item) for key, item in vars(twin).items()})
        if isinstance(twin, mx.gluon.Parameter):
            twin._trainer = twin._var = None
            if self._own_arrays and twin._data is not None:
                twin._init_grad()  # a copy of an array is no longer tied to its gradient
        return twin

    def _function(self, function: Any) -> Any:
        """Makes the same function, on copies of its closure and of the globals that it names."""
        cells = function.__closure__ or ()
        new_cells = [cell for cell in cells if id(cell) not in self._memo]
        for cell in new_cells:
            self._remember(cell, types.CellType())
        given = function.__globals__
        own = self._globals.setdefault(id(given), dict(given))
        closure = tuple(self._memo[id(cell)] for cell in cells)
        twin = types.FunctionType(function.__code__, own, function.__name__, None, closure)
        self._remember(function, twin)
        for name in ("__defaults__", "__kwdefaults__", "__dict__"):
            setattr(twin, name, self.copy(getattr(function, name)))
        for name in globals_in(function.__code__) & given.keys():
            own[name] = self.copy(given[name])
        for cell in (each for each in new_cells if each != types.CellType()):
            self._memo[id(cell)].cell_contents = self.copy(cell.cell_contents)
        return twin


def _is_shared_generator(generator: Any) -> bool:
    """Says whether it is the one behind `random.random()` or `numpy.random.rand()`, or the OS's."""
    behind = (random.random.__self__, np.random.rand.__self__)  # type: ignore[attr-defined]
    return isinstance(generator, random.SystemRandom) or any(generator is x for x in behind)


def _is_part_of_a_model(value: Any) -> bool:
    """Says whether to copy an object. Others, such as a logger or a `Trainer`, are shared."""
    kind = type(value)
    if isinstance(value, (type, types.ModuleType, mx.gluon.Trainer)):
        return False
    is_known = (
        kind.__module__.startswith(("mxnet.gluon", "mxnet.lr_scheduler"))
        or package_of(kind.__module__) == "rnnbench"
    )
    is_namespace = kind in (types.SimpleNamespace, argparse.Namespace)
    return hasattr(value, "__dict__") and (is_known or is_namespace or _is_users_own(value))


def _is_users_own(value: Any) -> bool:
    """Says whether the value is a block, or of a class that the user wrote.

    An installed package's objects may hold a file or a thread, so only its blocks count.
    """
    module = type(value).__module__
    is_gluons = isinstance(value, (mx.gluon.Block, mx.gluon.Parameter))
    return is_gluons or (is_users(module) and not is_installed(module))
