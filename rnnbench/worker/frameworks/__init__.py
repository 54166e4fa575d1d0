"""What each framework needs. `NAME_adapter.py` loads it; this table loads nothing."""

from __future__ import annotations

from typing import NamedTuple


class Needs(NamedTuple):
    packages: tuple[str, ...]
    requirements: tuple[str, ...]
    """What pip installs to get the packages."""
    thread_settings: tuple[str, ...] = ()
    """Variables for `tune` to try where OpenMP runs several threads."""
    settings: tuple[str, ...] = ()
    """Variables for `tune` to try always."""
    has_onednn: bool = False
    """Whether it uses oneDNN without listing that among its features."""
    set_threads: str = ""
    """The line of Python that sets its threads, where no variable does."""
    gpu_settings: tuple[str, ...] = ()
    """Variables for `tune` to try on a GPU."""


FRAMEWORKS = {
    "mxnet": Needs(
        ("mxnet",),
        ("mxnet==1.9.1", "numpy<2", "setuptools"),
        ("MXNET_USE_OPERATOR_TUNING=0", "OMP_PROC_BIND=true"),
        ("MXNET_ENGINE_TYPE=NaiveEngine",),
        gpu_settings=("MXNET_USE_FUSION=0",),
    ),
    "numpy": Needs(("numpy",), ("numpy<2",)),
    "torch": Needs(("torch",), ("torch", "safetensors"), ("OMP_PROC_BIND=true",), (), True),
    "onnxruntime": Needs(
        ("onnxruntime", "onnx"),
        ("onnxruntime", "onnx"),
        set_threads="session_options.intra_op_num_threads = {}",
    ),
}
