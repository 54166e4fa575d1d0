"""Verified benchmarks of MXNet Gluon's fused RNN layers, operators and metrics.

The names in `__all__`, and those of `rnnbench.gluon`, are the public API. They load on first use,
which keeps the command line quick to start.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rnnbench.api import (
        chart,
        compare,
        convert,
        load,
        merge,
        plot,
        resume,
        run,
        run_metrics,
        run_model,
        run_ops,
        tune,
    )
    from rnnbench.base.errors import UsageError
    from rnnbench.conversion import Conversion, ConversionError
    from rnnbench.outcome import Interrupted, Results
    from rnnbench.results.comparison import Comparison

__version__ = "0.5.0"
__all__ = [
    "Comparison",
    "Conversion",
    "ConversionError",
    "Interrupted",
    "Results",
    "UsageError",
    "chart",
    "compare",
    "convert",
    "load",
    "merge",
    "plot",
    "resume",
    "run",
    "run_metrics",
    "run_model",
    "run_ops",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'rnnbench' has no attribute {name!r}")
    return getattr(importlib.import_module("rnnbench.api"), name)


def __dir__() -> list[str]:
    return __all__
