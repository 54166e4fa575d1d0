"""Gives a fused block the methods and values of the block that it was made from."""

from __future__ import annotations

import inspect
from functools import partial
from typing import Any, Iterable, NoReturn

from rnnbench.base.errors import ModelError
from rnnbench.base.mxnet_api import mx
from rnnbench.graph.readers.users_code import is_users

HOLDS_A_COPY = (
    "this block was fused for inference, and holds its weights in another form than the original's "
    "layers; use the original and fuse it again, or use fuse(..., training=True)"
)
_ON_WEIGHTS = (
    *("initialize", "load", "save", "load_parameters", "save_parameters"),
    *("load_params", "save_params"),
)
"""The methods of every block that people override, and that touch only its weights."""


class OriginalAttributes:
    """Takes any attribute that the block lacks from its original, and sets it there too."""

    _trains: bool
    _original: Any = None
    """The user's own block, or for inference a copy of it."""
    _own_names: frozenset[str] | None = None
    """The attributes that are not the original's, once this block stands in for it."""
    _original_names: frozenset[str] = frozenset()
    _written: frozenset[str] = frozenset()
    _lent: dict[str, Any]
    """Each weight of the original that a method has read in inference, with its bytes then."""

    def _has_new_weights(self) -> bool:
        """Says whether the block was given other weights than the original's layers have."""
        raise NotImplementedError

    def stand_in_for(self, original: Any, written: Iterable[str]) -> None:
        """Takes on the original's attributes.

        `written` are the attributes in which the original's own call leaves something.
        """
        self._written, self._lent = frozenset(written), {}
        for parameter in () if self._trains else original.collect_params().values():
            parameter.set_data = parameter.initialize = _refuse
            parameter.data = partial(_lend, self._lent, parameter)
        for name in _overridden(original):
            setattr(self, name, getattr(original, name) if self._trains else _refuse)
        self.replaces = original.__class__
        self.replaced_names = frozenset(original.collect_params().keys())
        object.__setattr__(self, "_original", original)  # Gluon would take it for a child
        self._original_names = frozenset(dir(original))
        self._own_names = frozenset(dir(type(self))) | frozenset(vars(self))

    def check_lent_weights(self) -> None:
        """Raises if one of the original's methods wrote into a weight that the graph has copied."""
        for name, (parameter, then) in list(vars(self).get("_lent", {}).items()):
            if _bytes_of(parameter) != then:
                raise ModelError(f"a method has written into {name}, but {HOLDS_A_COPY}")
            del self._lent[name]

    def _without_the_original(self, state: dict[str, Any]) -> dict[str, Any]:
        """Returns the state for a pickle, in which the user's own methods refuse."""
        overridden = {name: _refuse_in_a_pickle for name in _ON_WEIGHTS if name in state}
        return {**state, **overridden, "_original": None, "_lent": {}}

    def __getattr__(self, name: str) -> Any:
        if self._original is None or name.startswith("__"):
            lost = ", which a pickle leaves out" if name in self._original_names else ""
            raise AttributeError(f"the fused block has no attribute {name!r}{lost}")
        if name in self._written:
            raise AttributeError(
                f"the original's Python leaves a value in {name} on each call, and the fused "
                "block runs no Python; return that value from hybrid_forward"
            )
        if self._has_new_weights():
            for parameter in self._original.collect_params().values():
                parameter.data = _refuse
        member: Any = self._members().get(name)
        if hasattr(member, "__get__") and name not in vars(self._original):
            return member.__get__(self, type(self._original))  # so `self(x)` is the fast call
        value = getattr(self._original, name)
        is_layer = isinstance(value, (mx.gluon.Block, mx.gluon.Parameter))
        # Outside the original's own methods, people take a layer in order to change it.
        if is_layer and not self._trains and not self._is_in_own_method():
            raise AttributeError(f"{name} is not there, since {HOLDS_A_COPY}")
        return value

    def _members(self) -> dict[str, Any]:
        """Returns what the user's own classes define."""
        classes = [each for each in type(self._original).__mro__ if is_users(each.__module__)]
        return {name: member for each in classes[::-1] for name, member in vars(each).items()}

    def _is_in_own_method(self) -> bool:
        """Says whether a method of the user's own class is on the call stack."""
        functions = (getattr(each, "fget", each) for each in self._members().values())
        codes = {getattr(each, "__code__", None) for each in functions}
        frame = inspect.currentframe()
        while frame and frame.f_code not in codes:
            frame = frame.f_back
        return frame is not None

    def __setattr__(self, name: str, value: Any) -> None:
        if self._own_names is None or name in self._own_names:
            super().__setattr__(name, value)
        elif self._original is not None:
            setattr(self._original, name, value)
        elif name in self._original_names:
            raise ModelError(f"a fused block from a pickle cannot follow a change of {name}")
        else:
            super().__setattr__(name, value)

    def apply(self, fn: Any) -> Any:
        """Applies `fn` to this block and to the original's layers, which are not its children."""
        for child in self._original._children.values() if self._original is not None else ():
            child.apply(fn)
        return super().apply(fn)  # type: ignore[misc]


def _overridden(block: Any) -> list[str]:
    """Names the methods of `_ON_WEIGHTS` that the user's class overrides."""
    methods = {name: getattr(type(block), name, None) for name in _ON_WEIGHTS}
    return [name for name, each in methods.items() if each and is_users(each.__module__)]


def _bytes_of(parameter: Any) -> bytes:
    return bytes(parameter._data[0].asnumpy().tobytes())


def _lend(lent: dict[str, Any], parameter: Any, *arguments: Any, **options: Any) -> Any:
    """Stands in for a parameter's `data`, and notes its values, since the caller may write."""
    array = type(parameter).data(parameter, *arguments, **options)
    if parameter.name not in lent:
        lent[parameter.name] = parameter, _bytes_of(parameter)
    return array


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise ModelError(HOLDS_A_COPY)


def _refuse_in_a_pickle(*_: Any, **__: Any) -> NoReturn:
    raise ModelError("a pickle of a fused block leaves out the original's own methods")
