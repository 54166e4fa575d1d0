"""What a workload finds in its own rows."""

from typing import Protocol


class Advice(Protocol):
    """A finding of one workload. Like any other it holds figures and names, and no rows."""

    def sentence(self) -> str: ...
