"""A variant is one way to compute a case."""

from dataclasses import dataclass, field

LAZY_MXNET = ".frameworks.mxnet_lazy"
"""The `preload` that imports MXNet quickly."""


@dataclass(frozen=True)
class Variant:
    name: str
    framework: str
    module: str
    """The `module:name` of the callable that builds its `Task`. The default name is `build`.

    A leading dot means relative to `rnnbench.worker`.
    """
    supports: frozenset[str] = frozenset()
    """The features that it has, among those that its workload names.

    A case with any other is `unsupported`.
    """
    environment: dict[str, str] = field(default_factory=dict)
    """The variables that its worker starts with, which the framework reads once as it loads."""
    stepwise: bool = False
    """Whether it runs several operators per time step, which makes a call and its graph dearer."""
    hybridizes: bool = False
    """Whether its block is hybridized, as `--hybridize` says. Otherwise it runs imperatively."""
    preload: str = ""
    """The module to import before the framework's adapter."""
    approximate: bool = False
    """Whether it is held to `--max-error`, is shown with its error, and runs only when named."""
    compiles: bool = False
    """Whether its first call takes many seconds, so that it too runs only when named."""
    own_cell_module: str = ""
    """The `module` for a user's cell. It is empty if the variant runs none."""
