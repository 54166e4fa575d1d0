"""Loads the code of a user's cell, and points an error to its place in that code."""

from __future__ import annotations

import base64
import contextlib
import importlib
import importlib.util
import inspect
import os
import pickle
import sys
import sysconfig
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any, Callable, Iterator, Sequence

import numpy

from rnnbench.base.errors import Unsupported, summarize
from rnnbench.base.mxnet_api import mx

from . import imports, misfit
from .cell_source import Source, digest

_LIBRARIES = (
    "<frozen",
    "<string>",  # where MXNet's operators are defined
    *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")),
    *(each.__path__[0] + os.sep for each in (mx, numpy)),
    str(Path(__file__).parents[2]) + os.sep,
)


class CellError(Exception):
    """The user's code failed."""


class NoSuchCell(CellError):
    """The user named something that is not there."""


class _Loaded:
    """The user's code that is loaded now. Two folders may hold different modules of one name."""

    source: Source | None = None
    factory: Any = None
    modules: dict[str, str] = {}  # noqa: RUF012
    """The files of the modules that the cell's code brought with it, by their names."""
    own_path = tuple(sys.path)
    own_modules = frozenset(sys.modules)


@contextlib.contextmanager
def blaming(maker: Any = None) -> Iterator[None]:
    """Raises an error again as a CellError that names its last line in the user's code.

    If the error passed through no such line, it names where `maker` is defined. Without either,
    an ordinary exception is left as it is.
    """
    try:
        yield
    except (Unsupported, CellError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        places = [(x.filename, x.lineno) for x in frames if _is_users(x.filename)]
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
        if maker and not places:
            with contextlib.suppress(OSError, TypeError):  # not every class has a file
                places.append((inspect.getfile(maker), inspect.getsourcelines(maker)[1]))
        if not places and isinstance(error, Exception):
            raise
        where = f"{os.path.basename(places[-1][0])}:{places[-1][1]}: " if places else ""
        raise CellError(where + summarize(error)) from error


def _is_users(file: str) -> bool:
    return file in _Loaded.modules.values() or not file.startswith(_LIBRARIES)


def factory(source: Source) -> Callable[..., Any]:
    """Returns the class or the function that makes the cell."""
    if source != _Loaded.source:
        if changed := source.changed_file():
            raise CellError(f"{os.path.basename(changed)} has changed since the run began")
        _load(source)
    return _Loaded.factory  # type: ignore[no-any-return]


def _forget_users_modules() -> None:
    """Unloads the last cell's own modules.

    Looks at all modules, since the last cell may have imported some long after it loaded.
    """
    places = {name: _place(sys.modules[name]) for name in set(sys.modules) - _Loaded.own_modules}
    for name, place in places.items():
        if os.path.isabs(place) and not place.startswith(_LIBRARIES):
            del sys.modules[name]


def _place(module: Any) -> str:
    """Gives a module's file, or the folder of a package that has none."""
    known = getattr(module, "__dict__", {})
    return str(known.get("__file__") or next(iter(known.get("__path__") or ()), ""))


def _load(source: Source) -> None:
    """Loads the cell's class or function into `_Loaded`, in place of the last cell's."""
    _forget_users_modules()
    imports.watch(source.text)
    _Loaded.source, _Loaded.modules = None, {}
    # The worker blocked these imports so that MXNet loads faster, but the cell may need them.
    for name in [name for name, module in sys.modules.items() if module is None]:
        del sys.modules[name]
    # The driver's folders may hold another MXNet's packages, so they come last.
    own = list(_Loaded.own_path)
    sys.path[:] = own + source.folders if source.pickled else source.folders + own
    sys.argv, sys.dont_write_bytecode = [source.file], True
    before = set(sys.modules)
    try:
        _Loaded.factory = _unpickled(source) if source.pickled else _named(source)
    finally:
        files = {k: getattr(sys.modules[k], "__file__", "") for k in set(sys.modules) - before}
        _Loaded.modules = {k: file for k, file in files.items() if file and _is_users(file)}
    # An installed module counts too, if the cell is in it.
    home = getattr(_Loaded.factory, "__module__", "")
    if home != "__main__" and (file := getattr(sys.modules.get(home), "__file__", "")):
        _Loaded.modules[home] = file
    _Loaded.source = source


def _unpickled(source: Source) -> Any:
    if source.python != sysconfig.get_python_version():
        raise Unsupported(
            f"a class from Python {source.python} does not load here; name it as FILE.py:NAME"
        )
    return pickle.loads(base64.b64decode(source.pickled))


def _named(source: Source) -> Any:
    """Imports the source's file or module, and returns the class or function that it names."""
    module = _from_file(source.file) if source.file else _from_module(source.module)
    if callable(found := getattr(module, source.name, None)):
        return found
    cells = [
        name
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, mx.gluon.rnn.RecurrentCell)
    ]
    where = os.path.basename(source.file) or source.module
    hint = f"; its cells are {', '.join(cells)}" if cells else ""
    raise NoSuchCell(f"{where} has no class or function {source.name}{hint}")


def _from_file(file: str) -> ModuleType:
    # Not under its own name, which a library may have.
    spec: Any = importlib.util.spec_from_file_location("rnnbench_users_cell", file)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # From the text, since stored bytecode misses a change that was made within the same second.
    exec(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def _from_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise NoSuchCell(f"there is no module {name}; name a file as FILE.py:NAME") from None
        raise


def describe(source: str, sizes: Sequence[Sequence[int]] = ()) -> dict[str, Any]:
    """Returns the `digests` of the cell's files, or under `missing` why it cannot be used.

    The driver asks before a run. A class that fits none of the `sizes` counts as missing.
    """
    given = Source.from_text(source)
    try:
        with blaming():
            make = factory(given)
    except NoSuchCell as error:
        return {"missing": str(error)}
    obstacles = [misfit.why_not(make, given, misfit.Sizes(*each)) for each in sizes]
    if obstacles and all(obstacles):
        return {"missing": obstacles[0]}
    return {"digests": {file: digest(file) for file in _Loaded.modules.values()}}
