"""Where the code of a user's cell is. The driver shares this module, which runs none of it."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path


@dataclass(frozen=True)
class Source:
    """A file, a module, or a class that was handed to the API."""

    name: str
    file: str = ""
    module: str = ""
    pickled: str = ""
    """The pickled class, in base 64."""
    python: str = ""
    """The version that pickled it."""
    folders: list[str] = field(default_factory=list)
    """Where its imports are sought, beside the interpreter's own places."""
    digests: dict[str, str] = field(default_factory=dict)
    """The digests, by path, of the files that the cell's code came from when the run began."""
    class_digest: str = ""
    """A digest of what is pickled. The pickle itself differs from one process to the next."""
    arguments: dict[str, str] = field(default_factory=dict)
    """The keywords of `--cell-arg`, each with its value as a Python literal."""

    @property
    def code(self) -> str:
        """Returns a digest of the code that is the same in any folder, or "" if none is known."""
        known = self.class_digest + "".join(sorted(set(self.digests.values())))
        return known and hashlib.sha256(known.encode()).hexdigest()[:12]

    @cached_property
    def text(self) -> str:
        """Returns the source as JSON, which is how a spec stores it."""
        return json.dumps(asdict(self))

    @classmethod
    def from_text(cls, text: str) -> Source:
        source = cls(**json.loads(text))
        vars(source)["text"] = text  # kept as given, even if it lacks a newer field
        return source

    def changed_file(self) -> str:
        """Names the first file that is missing or no longer as it was, if there is one."""
        return next((path for path, then in self.digests.items() if digest(path) != then), "")


def digest(path: str) -> str:
    """Hashes a file. Returns an empty text for one that cannot be read."""
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:
        return ""
