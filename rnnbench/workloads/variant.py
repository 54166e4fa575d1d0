"""A way to compute a case."""

from dataclasses import dataclass, field

LAZY_MXNET = ".frameworks.mxnet_lazy"
"""The `preload` that imports MXNet quickly."""


@dataclass(frozen=True)
class Variant:
    name: str
    framework: str
    module: str
    """`module:name` of what makes a `Task` of a job; the default name is `build`.

    A leading dot means relative to `rnnbench.worker`.
    """
    supports: frozenset[str] = frozenset()
    """Among the features that its workload names. A case with any other is `unsupported`."""
    environment: dict[str, str] = field(default_factory=dict)
    """Variables that the framework reads once, as it loads."""
    stepwise: bool = False
    """Runs several operators per time step, which makes a call and its graph more expensive."""
    hybridizes: bool = False
    preload: str = ""
    """A module to import before the framework's adapter."""
    approximate: bool = False
    """It is held to `--max-error`, is shown with its error, and runs only if asked for by name."""
    compiles: bool = False
    """Its first call takes many seconds, so it too runs only if asked for by name."""
    own_cell_module: str = ""
    """In the place of `module`, for a spec with a `source`. Empty if it runs no user's code."""
