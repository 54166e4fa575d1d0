"""What each framework needs. `NAME_adapter.py` loads it; this table loads nothing."""

from __future__ import annotations

from typing import NamedTuple


class Needs(NamedTuple):
    packages: tuple[str, ...]
    install: str
    """How to get them, as part of a message."""
    thread_settings: tuple[str, ...] = ()
    """Variables for `tune` to try where OpenMP runs several threads."""
    settings: tuple[str, ...] = ()
    """Variables for `tune` to try always."""
    has_onednn: bool = False
    """Whether it uses oneDNN without listing that among its features."""
    set_threads: str = ""
    """The line of Python that sets its threads, where no variable does."""


FRAMEWORKS = {
    "mxnet": Needs(
        ("mxnet",),
        "MXNet 1.9.1 needs Python 3.12 or older on x86-64 Linux or macOS: in such an environment, "
        "run `pip install mxnet==1.9.1 'numpy<2' setuptools`, and pass its interpreter as "
        "--python PATH",
        ("MXNET_USE_OPERATOR_TUNING=0", "OMP_PROC_BIND=true"),
        ("MXNET_ENGINE_TYPE=NaiveEngine",),
    ),
    "numpy": Needs(("numpy",), "run `pip install 'numpy<2'` there"),
    "torch": Needs(
        ("torch",), "run `pip install torch safetensors` there", ("OMP_PROC_BIND=true",), (), True
    ),
    "onnxruntime": Needs(
        ("onnxruntime", "onnx"),
        # Without the limit, pip would bring a NumPy under which MXNet does not load.
        "run `pip install onnxruntime onnx 'numpy<2'` there (without MXNet, any NumPy will do)",
        set_threads="session_options.intra_op_num_threads = {}",
    ),
}
