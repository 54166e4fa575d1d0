"""What to do about a framework that is missing or will not load."""

import re
import shlex
from collections.abc import Sequence

from rnnbench.worker.frameworks import FRAMEWORKS

_PYTHON_FOR_MXNET = (
    "MXNet needs Python 3.12 or older on x86-64, and --python PATH names another interpreter"
)
CUDA_WHEELS = (
    "MXNet's CUDA wheels are mxnet-cu101 to mxnet-cu117, named for their CUDA version. They need "
    "that version, cuDNN and NCCL, and mxnet-cu112 runs on cards of compute capability 5.0 to 8.6 "
    "(such as V100, T4 and A100, but not H100). mxnet-cu101 and mxnet-cu102 stop at 7.5, before "
    "the A100"
)
_FIXES = {
    r"libgomp": "install the OpenMP runtime: `apt-get install libgomp1` or `dnf install libgomp`",
    r"libquadmath": "install it: `apt-get install libquadmath0` or `dnf install libquadmath`",
    r"lib(cudnn|nccl|cud?a|cu[bfrs]|nv)": "a CUDA build needs its CUDA version, cuDNN and NCCL on "
    "LD_LIBRARY_PATH (for mxnet-cu112: CUDA 11.2, cuDNN 8 and NCCL 2)",
    r"distutils": "Python 3.12 needs setuptools for MXNet: run `pip install setuptools`",
    r"No module named '(cgi|imghdr|pipes)'": _PYTHON_FOR_MXNET,
    r"(?i)numpy|\bnp\.": "MXNet needs NumPy 1: run `pip install 'numpy<2'` (Python 3.12 at most)",
}


def how_to_install(frameworks: Sequence[str], numpy: str = "") -> str:
    """Returns advice with the pip command that installs these frameworks.

    `numpy` is the version that is there. pip must not replace one that MXNet works with.
    """
    packages = [package for name in frameworks for package in FRAMEWORKS[name].requirements]
    if numpy.startswith("1."):
        packages = [x for x in packages if not x.startswith("numpy")] + [f"numpy=={numpy}"]
    line = f"run `pip install {shlex.join(dict.fromkeys(packages))}`"
    return f"{line} ({_PYTHON_FOR_MXNET})" if "mxnet" in frameworks else line


def load_failure(framework: str, message: str) -> str:
    """Returns the message for a framework that does not load, with a likely fix."""
    # A missing system library has one fix, whoever needs it; the rest is MXNet's own trouble.
    signs = [sign for sign in _FIXES if framework == "mxnet" or sign.startswith("lib")]
    fixes = (_FIXES[sign] for sign in signs if re.search(sign, message))
    fix = next(fixes, f"reinstall it; {how_to_install([framework])}")
    return f"{framework} does not load ({message}); {fix}"
