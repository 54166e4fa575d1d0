"""A digest of a class or function that is the same in every process and folder."""

import hashlib
import io
import re
from types import CodeType
from typing import Any

import cloudpickle

_INCIDENTAL = re.compile(r"[0-9a-f]{32}|/.*\.(py|ipynb)")
"""The random name that cloudpickle gives a class, and the file that a function stands in."""
_CODE = ("co_code", "co_names", "co_varnames", "co_freevars", "co_cellvars", "co_consts")
_SIGNATURE = ("co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_flags")


def class_digest(given: Any) -> str:
    """Hashes a class or function with all that is pickled with it, such as the globals it reads."""
    stream = io.BytesIO()
    pickler = _SteadyPickler(stream)
    pickler.dump(given)
    return hashlib.sha256(stream.getvalue() + ascii(pickler.texts).encode()).hexdigest()


class _SteadyPickler(cloudpickle.CloudPickler):  # type: ignore[misc,unused-ignore]
    """Sets aside as text each object whose pickle would vary. The result cannot be loaded."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.texts: list[str] = []

    def persistent_id(self, value: Any) -> int | None:
        if isinstance(value, str):
            self.texts.append("" if _INCIDENTAL.fullmatch(value) else value)
        elif isinstance(value, CodeType):
            self.texts.append(_constant_text(value))
        elif isinstance(value, set | frozenset) and all(isinstance(x, str) for x in value):
            self.texts.append(repr(sorted(value)))
        else:
            return None
        return 0


def _constant_text(value: Any) -> str:
    """Spells a constant alike in every process: code without its place, and a set sorted."""
    if isinstance(value, CodeType):
        return _constant_text(tuple(getattr(value, name) for name in _CODE + _SIGNATURE))
    if isinstance(value, tuple):
        return f"({','.join(map(_constant_text, value))})"
    if isinstance(value, frozenset):
        return f"{{{','.join(sorted(map(_constant_text, value)))}}}"
    return repr(value)
