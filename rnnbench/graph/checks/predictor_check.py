"""Shows that the `predictor.py` that we write loads under the user's GluonTS, without MXNet."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from rnnbench.base.errors import Unsupported

from ..writers import PREDICTOR_FILES

_LOAD = """
import runpy, sys
sys.modules.update(mxnet=None, rnnbench=None)
runpy.run_path(sys.argv[1])["load"]()
"""


def check_loads(folder: str) -> None:
    """Loads the written predictor, and raises if that fails.

    Loading runs the classes that the predictor names, so call this only for a predictor that
    came from the user's own program.
    """
    script = str(Path(folder, PREDICTOR_FILES[0]))
    done = subprocess.run([sys.executable, "-c", _LOAD, script], capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise Unsupported(f"{PREDICTOR_FILES[0]} does not load without MXNet: {cause}")
