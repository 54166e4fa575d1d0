"""Imports MXNet faster than a plain import does, for workers that every pass starts anew."""

import sys
from types import ModuleType

from . import lazy_operators

# MXNet imports this for downloads, which no worker makes.
sys.modules.setdefault("requests", ModuleType("requests"))
if sys.version_info < (3, 12):
    # Python's own distutils will do. Through this hook, MXNet would load all of setuptools.
    sys.meta_path[:] = [x for x in sys.meta_path if type(x).__module__ != "_distutils_hack"]
lazy_operators.install()
__import__("rnnbench.base.mxnet_api")
