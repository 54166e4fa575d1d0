"""Imports MXNet under any NumPy 1."""

from __future__ import annotations

import importlib
from typing import Any

import numpy

from . import lazy_operators


def import_mxnet(lazy: bool = False) -> Any:
    # MXNet reads np.bool, which NumPy 1.24 removed.
    if "bool" not in vars(numpy):
        vars(numpy)["bool"] = bool
    if lazy:
        lazy_operators.install()
    return importlib.import_module("mxnet")
