"""What a profiler saw of a call. Like `model.py`, these classes are part of the stored format."""

from msgspec import Struct, field

from rnnbench.results.block import Amount, Rate


class ProfileEntry(Struct):
    """One operator's share of a call."""

    operator: str
    category: str
    ms: Amount
    calls: Amount


class Explanation(Struct):
    operators: list[ProfileEntry]
    call_ms: Rate = field(name="step_ms")
    """The time of a call under the profiler, which the operators' times are shares of."""
    timeline: str = ""
    """The profiler's trace, as a path within the run's folder."""


class Work(Struct):
    """A call's time by cause, without what the profiler adds."""

    causes: dict[str, Amount]
    """The milliseconds of each kind of work, and of the operators' fixed cost."""
    other_ms: Amount
    """Time outside operators that grows with the size, and so has no known cause."""
    has_avx512: bool = False
    """Whether oneDNN was free to use those instructions."""
