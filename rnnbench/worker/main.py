"""A worker's entry point, started by file path: `python main.py REQUEST_FD REPLY_FD`."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys

PACKAGE = "rnnbench_worker"


def _load_package() -> None:
    """Import this folder alone: its parent may be a site-packages that shadows the user's MXNet."""
    folder = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != folder]
    spec = importlib.util.spec_from_file_location(
        PACKAGE, os.path.join(folder, "__init__.py"), submodule_search_locations=[folder]
    )
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)


if __name__ == "__main__":
    _load_package()
    importlib.import_module(PACKAGE + ".server").serve(int(sys.argv[1]), int(sys.argv[2]))
