"""What to do about a framework that is missing or will not load."""

import re

from rnnbench.worker.frameworks import FRAMEWORKS

_FIXES = {
    r"libgomp": "install the OpenMP runtime: `apt-get install libgomp1` or `dnf install libgomp`",
    r"libquadmath": "install it: `apt-get install libquadmath0` or `dnf install libquadmath`",
    r"lib(cudnn|nccl|cud?a|cu[bfrs]|nv)": "a CUDA build needs its CUDA version, cuDNN and NCCL on "
    "LD_LIBRARY_PATH",
    r"distutils": "Python 3.12 needs setuptools for MXNet: run `pip install setuptools`",
    r"No module named '(cgi|imghdr|pipes)'": FRAMEWORKS["mxnet"].install,
    r"(?i)numpy|\bnp\.": "MXNet needs NumPy 1: run `pip install 'numpy<2'` (Python 3.12 at most)",
}


def how_to_install(framework: str) -> str:
    return FRAMEWORKS[framework].install


def load_failure(framework: str, message: str) -> str:
    """The failure, with its fix."""
    # A missing system library has one fix, whoever needs it; the rest is MXNet's own trouble.
    signs = [sign for sign in _FIXES if framework == "mxnet" or sign.startswith("lib")]
    fixes = (_FIXES[sign] for sign in signs if re.search(sign, message))
    fix = next(fixes, f"reinstall it; {how_to_install(framework)}")
    return f"{framework} does not load ({message}); {fix}"
