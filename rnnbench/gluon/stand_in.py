"""Lets a block take the place of one of the user's, and behave as Gluon's blocks do."""

from __future__ import annotations

import re
from types import SimpleNamespace
from typing import Any, Callable

from rnnbench.base.mxnet_api import mx
from rnnbench.graph.readers.copying import deep_copy

from .packed import as_list


class WrongShape(ValueError, mx.MXNetError):
    """An input has a shape that the block does not take.

    Gluon raises one of these types for a wrong shape, and MXNet the other.
    """


class StandIn:
    """A mixin for a block that replaces one of the user's, and keeps its own compiled graphs."""

    replaces: type | None = None
    """The type of the block that it was made from."""
    replaced_names: frozenset[str] = frozenset()
    """The names of that block's parameters."""
    _compiled: Any = None
    """The compiled graphs. Gluon would take blocks in a plain dict for unregistered children."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Poses as the original's type: Gluon refuses `net.layer = block` for any other."""
        return self.replaces or type(self)

    def hybridize(self, active: bool = True, **flags: Any) -> None:
        """Hybridizes, by default with a static graph, since only there do weights stay prepared."""
        flags.setdefault("static_shape", flags.setdefault("static_alloc", True))
        super().hybridize(active, **flags)  # type: ignore[misc]

    def collect_params(self, select: str | None = None) -> Any:
        """Collects the parameters, but refuses a pattern that picked others in the original.

        People freeze or prune by such patterns, and would not notice the difference.
        """
        found = super().collect_params(select)  # type: ignore[misc]
        if select:
            own = set(super().collect_params().keys())  # type: ignore[misc]
            joined, holders = self.replaced_names - own, own - self.replaced_names
            picked = {name for name in joined if re.match(select, name)}
            if picked and (picked != joined or not holders <= set(found.keys())):
                raise ValueError(
                    f"{select!r} picks {min(picked)} in the original, but this block holds that "
                    "together with other weights; use the pattern on the original"
                )
        return found

    def _call_with_hooks(self, inputs: Any, states: Any, lengths: Any) -> Any:
        """Runs `forward` between the block's hooks, which see only the given arguments."""
        given = [inputs, None if states is None else as_list(states), lengths]
        while given[-1] is None:
            given.pop()
        return mx.gluon.Block.__call__(self, *given)

    def _compiled_for(self, key: Any, make: Callable[[dict[str, Any]], Any]) -> Any:
        """Returns what `make` compiles from the flags of `hybridize`. It is kept under `key`."""
        flags = dict(self._flags)  # type: ignore[attr-defined]
        # With static shapes, the RNN operator keeps what its gradient needs only in training mode.
        if mx.autograd.is_recording() and not mx.autograd.is_training():
            flags["static_shape"] = False
        self._compiled = self._compiled or SimpleNamespace(by_key={})
        key = key, flags.get("static_shape")
        if key not in self._compiled.by_key:
            self._compiled.by_key[key] = make(flags)
        return self._compiled.by_key[key]

    def _clear_cached_op(self) -> None:
        """Drops the compiled graphs. Gluon calls this when flags or types change."""
        self._compiled = None
        super()._clear_cached_op()  # type: ignore[misc]

    def _state(self) -> dict[str, Any]:
        """Returns the attributes without the compiled graphs, which cannot be copied or pickled."""
        return {**vars(self), "_compiled": None}

    def _pickled_state(self) -> dict[str, Any]:
        """Returns the attributes to pickle.

        They name no class of the user's, which may be missing.
        """
        is_gluons = getattr(self.replaces, "__module__", "").startswith("mxnet.")
        return {**self._state(), "replaces": self.replaces if is_gluons else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # A copy of an array is no longer tied to its gradient.
        for parameter in self.collect_params().values():
            if parameter._data is not None:
                parameter._init_grad()

    def __copy__(self) -> Any:
        twin = _blank(type(self))
        vars(twin).update(self._state())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return deep_copy(self, memo)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _blank, (type(self),), self._pickled_state()


def _blank(kind: type) -> Any:
    return object.__new__(kind)
