"""Tells the driver of each module that a user's cell imports, at the moment when it does.

A module may be imported as late as in a call, and by a worker that then crashes or hangs. So the
loaders themselves append to a file, which costs a call that imports nothing no time.
"""

from __future__ import annotations

import json
import os
import sysconfig
from importlib import machinery
from pathlib import Path
from typing import Any

from ..protocol import IMPORT_LOG, source_key
from .cell_source import digest

_NOT_THE_CELLS = ("mxnet", "numpy", "rnnbench", "cloudpickle")
"""The packages that are not logged.

A run records the versions of the first three, and cloudpickle only carries the cell's code.
"""
_LOADERS = (
    machinery.SourceFileLoader,
    machinery.SourcelessFileLoader,
    machinery.ExtensionFileLoader,
)
_PYTHONS_OWN = sysconfig.get_path("stdlib") + os.sep


class _Watch:
    cell = ""
    installed: dict[str, tuple[str, str]] = {}  # noqa: RUF012
    """The file and digest of each installed module that a cell imported, by name."""


def watch(source: str) -> None:
    """Logs all imports from now on as those of the cell with this source."""
    if not _Watch.cell:
        for loader in _LOADERS:
            _report_from(loader)
        _ignore_users_bytecode()
    _Watch.cell = source_key(source)
    # An installed module stays loaded, so no loader would log this cell's use of it.
    for name, (file, its_digest) in _Watch.installed.items():
        _append(name, file, its_digest)


def _is_installed(file: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)


def _is_the_cells(name: str, file: str) -> bool:
    """Says whether a module counts as the cell's code, unlike Python's own or MXNet's."""
    is_pythons = file.startswith(_PYTHONS_OWN) and not _is_installed(file)
    return not is_pythons and name.partition(".")[0] not in _NOT_THE_CELLS


def _report_from(loader_class: Any) -> None:
    """Patches a loader class to log each module of the cell's that it executes."""
    execute = loader_class.exec_module

    def exec_module(loader: Any, module: Any) -> None:
        name, file = loader.name, os.path.abspath(loader.path)
        if _is_the_cells(name, file):
            its_digest = digest(file)
            # A file that is loaded by its path may be given any name.
            if os.path.basename(file).partition(".")[0] not in (name.split(".")[-1], "__init__"):
                name = os.path.basename(file)
            if _is_installed(file):
                _Watch.installed[name] = file, its_digest
            _append(name, file, its_digest)
        execute(loader, module)

    loader_class.exec_module = exec_module


def _ignore_users_bytecode() -> None:
    """Makes Python compile the user's modules from their source.

    Stored bytecode misses a change that was made within the same second.
    """
    loader_class: Any = machinery.SourceFileLoader
    stored = loader_class.get_code

    def get_code(loader: Any, name: str) -> Any:
        if _is_installed(loader.path) or not _is_the_cells(name, loader.path):
            return stored(loader, name)
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    loader_class.get_code = get_code


def _append(name: str, file: str, its_digest: str) -> None:
    """Adds a module to the import log, if the driver asked for one."""
    if log := os.environ.get(IMPORT_LOG):
        with open(log, "a") as lines:
            lines.write(json.dumps([_Watch.cell, name, file, its_digest]) + "\n")
