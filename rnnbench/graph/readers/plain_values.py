"""Finds the plain Python values that a block's code can read, and sees when they change.

A graph holds such a value, say a temperature, as it was when the block was traced. They are found
by following the names in the block's code through its attributes, closures and globals.
"""

from __future__ import annotations

import argparse
import collections
import contextvars
import copy
import functools
import os
import pickle
import random
import sys
import types
import warnings
from typing import Any, Callable, Iterable, Iterator, Mapping, NamedTuple

import numpy as np

from rnnbench.base.mxnet_api import IS_V2, mx

from .code_names import globals_in, imports_in, names_in, names_in_methods
from .users_code import is_installed, is_users, package_of

SCALARS = (type(None), bool, int, float, complex, str, bytes, np.generic, np.dtype)
GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
GRAD_REQ = "grad_req"
_ARRAYS = (mx.nd.NDArray, mx.sym.Symbol)
_CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque)
_ENTRY_POINTS = ("__call__", "forward", "hybrid_forward", "_children", "_original")
"""The names through which any block is run. A fused block keeps its original under the last."""
_BARE_CELL = mx.gluon.rnn.HybridRecurrentCell(**{} if IS_V2 else {"prefix": ""})
BOOKKEEPING = frozenset((*vars(_BARE_CELL), "skip_states"))
"""Gluon's own attributes, which it changes as it runs."""
_BY_ANY_NAME = frozenset(("getattr", "vars", "__dict__"))
_NEW_GENERATORS = frozenset(("default_rng", "RandomState", "Random", "SystemRandom", "urandom"))
_OPENING_FILES = frozenset(("open", "read_text", "read_bytes", "loadtxt"))
_ABSENT = "not set"


class Change(NamedTuple):
    name: str
    old: Any
    new: Any

    @property
    def is_plain(self) -> bool:
        """Says whether a scalar changed to another scalar, so that both can be shown."""
        is_count = self.name.startswith(
            ("the size of", "the attributes of", "the hooks of", "the data of")
        )
        return isinstance(self.old, SCALARS) and isinstance(self.new, SCALARS) and not is_count

    @property
    def is_whole(self) -> bool:
        """Says whether the change is plain, and from one integer to another."""
        return self.is_plain and all(isinstance(x, (int, np.integer)) for x in self[1:])

    def __str__(self) -> str:
        if self.is_plain:
            return f"{self.name} went from {self.old!s:.40} to {self.new!s:.40}"
        is_plural = self.name.startswith(("the attributes of", "the hooks of"))
        return f"{self.name} {'have' if is_plural else 'has'} changed"


class _Watch(NamedTuple):
    name: str
    read: Callable[[], Any]
    value: Any


class PlainValues:
    """A snapshot of a block's plain values. `changes` is quick enough to ask before every call."""

    def __init__(self, block: Any, methods: Iterable[str] = ()) -> None:
        """Reads the values.

        `methods` are the block's methods that will run, beside a plain call.
        """
        self.names = {*_ENTRY_POINTS, *methods}
        """The names that the user's code reads."""
        self._gluon_names: set[str] = set()
        self._packages: set[str] = set()
        self._watches: list[_Watch] = []
        self._contents: dict[str, Any] = {}
        self._generators: list[Any] = []
        self.iterators: list[str] = []
        """The names of the iterators in reach, whose place cannot be read or copied."""
        self.hooked: list[str] = []
        """The names of the blocks that have a forward hook."""
        # Each function that is found brings more names to follow.
        while True:
            known = len(self.names), len(self._gluon_names), len(self._packages)
            self._walk(block)
            if known == (len(self.names), len(self._gluon_names), len(self._packages)):
                break

    def changes(self) -> list[Change]:
        """Returns the watched values that have changed since the snapshot."""
        return [
            Change(name, old, new)
            for name, read, old in self._watches
            if (new := read()) is not old and not _is_same(old, new)
        ]

    def differences(self, other: PlainValues) -> list[str]:
        """Names the values in which another snapshot differs from this one.

        All MXNet arrays and symbols count as equal.
        """
        names = dict.fromkeys([*self._contents, *other._contents])
        return [x for x in names if self._contents.get(x, ()) != other._contents.get(x, ())]

    def forget(self, names: Iterable[str]) -> None:
        """Stops watching these values."""
        unwanted = set(names)
        self._watches = [each for each in self._watches if each.name not in unwanted]

    @property
    def reads_files(self) -> bool:
        return bool(self.names & _OPENING_FILES)

    def warn_of_hooks(self) -> None:
        if self.hooked:
            warnings.warn(
                f"the forward hooks of {', '.join(dict.fromkeys(self.hooked))} do not run in a "
                "graph; register them on the block that rnnbench returned, or call the original",
                stacklevel=2,
            )

    def random_states(self) -> list[Any]:
        """Returns a value that changes when the block draws from Python or from NumPy."""
        if self.names & _NEW_GENERATORS:
            return [object()]
        # Another thread may draw from the modules' generators, so they count only if named.
        shared = [random, np.random] if "random" in self.names else []
        return list(map(_state_of, [*shared, *self._generators]))

    def _walk(self, block: Any) -> None:
        """Takes the snapshot anew, following the names that are known so far."""
        self._watches, self._contents, self._generators = [], {}, []
        self.iterators, self.hooked = [], []
        seen: dict[int, Any] = {}
        pending = collections.deque([("", block)])
        while pending:
            path, value = pending.popleft()
            if isinstance(value, (*SCALARS, *_ARRAYS)) or id(value) in seen:
                continue
            seen[id(value)] = value
            for name, read in self._parts(path, value):
                part = read()
                self._watches.append(_Watch(name, read, part))
                self._contents[name] = _content(part)
                pending.append((name, part))

    def _parts(self, path: str, value: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
        """Yields a name for each part of the value, and a function that reads it."""
        if isinstance(value, mx.gluon.Parameter):
            yield f"{value.name}.{GRAD_REQ}", functools.partial(getattr, value, GRAD_REQ)
        elif isinstance(value, GENERATORS):
            self._generators.append(value)
        elif hasattr(type(value), "__array__"):  # NumPy's, or a table of pandas
            yield f"the data of {path}", lambda: np.asarray(value).tobytes()
        elif isinstance(value, _CONTAINERS):
            yield from self._items(path, value)
        elif isinstance(value, types.FunctionType):
            yield from self._read_by(path, value)
        elif isinstance(value, types.ModuleType):
            if self._is_followed(value.__name__):
                yield from self._named(path, vars(value), self.names)
            elif value is os and self.names & {"environ", "getenv"}:
                yield from self._variables()
        elif value is os.environ:
            yield from self._variables()
        elif hasattr(type(value), "__next__") and not hasattr(value, "__dict__"):
            self.iterators += [path] if "next" in self.names else []
        elif isinstance(value, contextvars.ContextVar):
            yield path, functools.partial(value.get, _ABSENT)
        elif isinstance(value, type):
            for kind in (each for each in value.__mro__ if self._is_followed(each.__module__)):
                yield from self._named(kind.__name__, vars(kind), self.names | self._gluon_names)
        elif wrapped := _wrapped_by(value):
            yield from ((f"{path}.{x}", lambda part=part: part) for x, part in wrapped.items())
        elif hasattr(value, "__dict__") or hasattr(value, "__slots__"):
            yield from self._attributes(path, value)
        else:
            yield f"the data of {path}", functools.partial(_pickled, value)

    def _items(self, path: str, container: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
        """Yields a container's size and items as parts, or watches it whole if all are scalars."""
        items = container.values() if isinstance(container, dict) else container
        if all(isinstance(each, SCALARS) for each in items):
            # One comparison for all, since it may be a vocabulary.
            then = copy.copy(container)
            self._contents[f"the items of {path}"] = then
            self._watches.append(_Watch(path, lambda: container == then or container, True))
        elif isinstance(container, dict):
            yield f"the size of {path}", container.__len__
            for key in list(container):
                name = str(key) if path.endswith("_children") else f"[{key!r}]"
                yield path.replace("_children", "") + name, functools.partial(container.get, key)
        elif not isinstance(container, (set, frozenset)):
            yield f"the size of {path}", container.__len__
            for index in range(len(container)):
                yield f"{path}[{index}]", functools.partial(_item, container, index)

    def _read_by(self, path: str, function: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
        """Yields the globals, modules, closure and defaults of a user's function as parts."""
        if not self._is_followed(function.__globals__.get("__name__")):
            return
        code = function.__code__
        self.names |= names_in(code)
        yield from self._named("", function.__globals__, globals_in(code), f" (read in {path})")
        package = function.__globals__.get("__package__") or ""
        for name in sorted(imports_in(code)):
            for module in (name, package_of(name), f"{package}.{name}".strip(".")):
                yield module, functools.partial(sys.modules.get, module)
        yield from self._named(path, vars(function), self.names)
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            yield f"{name} (read in {path})", functools.partial(_in_cell, cell)
        for name in (x for x in ("__defaults__", "__kwdefaults__") if getattr(function, x)):
            yield f"{path}.{name}", functools.partial(getattr, function, name)

    def _attributes(self, path: str, value: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
        """Yields an object's class as a part, and each attribute that code may read."""
        kind, own = type(value), getattr(value, "__dict__", {})
        is_unread = self._has_unread_code(value) or self.names & _BY_ANY_NAME
        wanted = set(own) if is_unread else set(self.names)
        if isinstance(value, mx.gluon.Block):
            wanted = (wanted - BOOKKEEPING) | self._read_by_gluon(value)
            # Gluon follows a block's values until it has compiled a graph, and again after it.
            graph = functools.partial(own.get, "_cached_op")
            self._watches.append(_Watch(_joined(path, "hybridize()"), graph, graph()))
            for hooks in (value._forward_hooks, value._forward_pre_hooks):
                self._watches.append(_Watch(f"the hooks of {path}", hooks.__len__, len(hooks)))
                self.hooked += [path or "the block"] if hooks else []
        if isinstance(value, mx.gluon.ParameterDict):
            wanted = {"_params"}
        # An attribute that is added may hide its class's, or stand in for a default.
        self._watches.append(_Watch(f"the attributes of {path or 'it'}", own.__len__, len(own)))
        yield from self._named(path, own, wanted)
        slots = {x for each in kind.__mro__ for x in vars(each).get("__slots__", ())}
        for name in sorted(slots & wanted):
            yield _joined(path, name), functools.partial(getattr, value, name, _ABSENT)
        yield kind.__name__, lambda: kind

    def _has_unread_code(self, value: Any) -> bool:
        """Says whether the object is a library's, as a schedule is, and may read any attribute."""
        module = type(value).__module__
        if isinstance(value, (types.SimpleNamespace, argparse.Namespace)):
            return False  # it has no code of its own
        # A logger reaches every other, and a context changes whenever it is entered.
        is_inert = package_of(module) in ("rnnbench", "logging") or isinstance(value, mx.Context)
        return not (self._is_followed(module) or is_inert or isinstance(value, mx.gluon.Block))

    def _variables(self) -> Iterator[tuple[str, Callable[[], Any]]]:
        """Yields as a part each environment variable that the code may name."""
        for name in sorted(each for each in self.names if each.isidentifier()):
            yield f"${name}", functools.partial(os.environ.get, name, _ABSENT)

    def _read_by_gluon(self, block: Any) -> set[str]:
        """Returns the attributes that Gluon's own code reads, without the arrays that it keeps."""
        for kind in type(block).__mro__:
            if package_of(kind.__module__) == "mxnet":
                self._gluon_names |= names_in_methods(kind) - BOOKKEEPING
            self._packages.add(package_of(kind.__module__))
        own: dict[str, Any] = vars(block)
        names = self._gluon_names & own.keys()
        kept = {x for x in names if own[x] is None or isinstance(own[x], _ARRAYS)}
        return (names - kept) | {"_children", "_params"}

    def _named(
        self, path: str, namespace: Mapping[str, Any], names: Iterable[str], where: str = ""
    ) -> Iterator[tuple[str, Callable[[], Any]]]:
        """Yields as a part each entry of the namespace that has one of these names."""
        for name in sorted(namespace.keys() & names):
            yield _joined(path, name) + where, functools.partial(namespace.get, name, _ABSENT)

    def _is_followed(self, module: str | None) -> bool:
        """Says whether to look for values in this module's code.

        An installed package, such as GluonNLP, is followed only if the model has a block from it.
        """
        is_near = not is_installed(module) or package_of(module) in self._packages
        return is_users(module) and is_near


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _wrapped_by(value: Any) -> dict[str, Any]:
    """Returns what a method, a property or a partial function is made of."""
    if isinstance(value, functools.partial):
        return {"func": value.func, "args": value.args, "keywords": value.keywords}
    if isinstance(value, property):
        return {"fget": value.fget}
    if isinstance(value, (types.MethodType, types.BuiltinMethodType, staticmethod, classmethod)):
        return {name: getattr(value, name, None) for name in ("__func__", "__self__")}
    return {}


def _item(sequence: Any, index: int) -> Any:
    return sequence[index] if index < len(sequence) else _ABSENT


def _pickled(value: Any) -> bytes:
    """Returns the content of an object that has no attributes to read, such as a table's data."""
    try:
        return pickle.dumps(value)
    except Exception:  # a lock or a descriptor, which holds no value; the error's type varies
        return b""


def _in_cell(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return _ABSENT


def _is_same(old: Any, new: Any) -> bool:
    """Says whether both are scalars of the same type and value."""
    if isinstance(old, SCALARS) and isinstance(new, SCALARS):
        return bool(type(old) is type(new) and old == new)
    return False


def _content(value: Any) -> Any:
    """Returns a summary of the value that compares equal between two copies of a block."""
    if isinstance(value, _ARRAYS):
        return "an array"
    if isinstance(value, SCALARS):
        return int(value) if isinstance(value, int) else str(value)
    return getattr(value, "__code__", type(value))


def _state_of(generator: Any) -> Any:
    if isinstance(generator, random.SystemRandom):
        return object()  # it has no state, so a draw would not show
    if isinstance(generator, np.random.Generator):
        return str(generator.bit_generator.state)
    if hasattr(generator, "getstate"):
        return generator.getstate()
    _, keys, *rest = generator.get_state()
    return keys.tobytes(), rest
