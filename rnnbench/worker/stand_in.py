"""For a block that takes the place of one of the user's."""

from __future__ import annotations

from typing import Any


class StandIn:
    replaces: type | None = None
    """The type of the block that it was made from."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Gluon lets `net.layer` be set only to an instance of the type that it has."""
        return self.replaces or type(self)

    def hybridize(self, active: bool = True, **flags: Any) -> None:
        """Weights stay prepared only in a static graph, so that is the default."""
        flags.setdefault("static_shape", flags.setdefault("static_alloc", True))
        super().hybridize(active, **flags)  # type: ignore[misc]
