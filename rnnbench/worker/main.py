"""Starts a worker. It is run by its path: `python main.py REQUEST_FD REPLY_FD`."""

import importlib
import os
import sys
import types


def _load_package() -> None:
    """Makes `rnnbench` importable without putting its parent folder on `sys.path`.

    That folder may be a site-packages whose MXNet would shadow the user's.
    """
    folder = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != folder]
    # Empty, since the real `__init__` is the driver's and needs Python 3.10.
    package = sys.modules["rnnbench"] = types.ModuleType("rnnbench")
    package.__path__ = [os.path.dirname(folder)]


if __name__ == "__main__":
    _load_package()
    importlib.import_module("rnnbench.worker.server").serve(int(sys.argv[1]), int(sys.argv[2]))
