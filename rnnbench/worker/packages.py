"""What is installed in this interpreter, read from metadata so that a broken package shows too."""

from __future__ import annotations

import re
from importlib import metadata


def versions() -> dict[str, str]:
    wanted = re.compile(r"numpy|mxnet(-(cu\d+)?(mkl|native)?)?")
    found: dict[str, str] = {}
    for distribution in metadata.distributions():
        name = (distribution.metadata["Name"] or "").lower().replace("_", "-")
        if wanted.fullmatch(name):
            found.setdefault(name, distribution.version)
    return found
