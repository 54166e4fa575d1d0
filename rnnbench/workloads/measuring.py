"""What the engine must know to measure a workload's cases."""

from dataclasses import dataclass

from rnnbench.workloads.variant import Variant


@dataclass(frozen=True)
class Measuring:
    """A workload's references, its needs, and the ways in which it may be measured."""

    reference: Variant | None = None
    """The computation that says which variant is wrong."""
    reference_name: str = "the float64 NumPy reference"
    other_references: tuple[Variant, ...] = ()
    """The references that some cases' checks name in the place of `reference`."""
    frameworks: tuple[str, ...] = ()
    """The frameworks that it needs whatever the variants, such as to make its cases."""
    needs_ctx: bool = True
    """Whether an unavailable `--ctx` stops the run, rather than making some cases unsupported."""
    sampling_s: float = 0.5
    """How long each variant is timed in each pass, when the budget allows."""
    fresh_first_pass: bool = False
    """Whether each case's first pass gets workers of its own, for an unspoilt peak memory."""
    takes_latency_limit: bool = False
    """Whether its cases are networks that people serve, so that `--latency-limit` makes sense."""
    gives_reasons: bool = False
    """Whether a run goes on to divide its largest win and loss among their causes."""
