"""Records the modules that workers import for a user's cell, and refuses one that changes."""

import json
from pathlib import Path

from rnnbench.base.errors import UsageError
from rnnbench.results import privacy
from rnnbench.results.differences import named_cells
from rnnbench.results.model import Contender, Module, Run
from rnnbench.worker.protocol import IMPORT_LOG, source_key

_DIGEST_LENGTH = 12


class ImportLog:
    """The files in which workers list the modules that a user's cell imports.

    There is a file for each interpreter and `--env`, since each may find other modules.
    """

    def __init__(self, run: Run, folder: Path) -> None:
        self._run, self._folder = run, folder
        self._files: dict[str, Path] = {}
        self._bytes_read: dict[str, int] = {}
        self._cells: dict[str, list[str]] = {}
        """The names of the users' cells, by the key of their source."""
        for cell, hidden in {(cell, x.spec.get("source")) for cell, x in named_cells(run)}:
            if hidden:
                key = source_key(privacy.revealed(hidden, run.private))
                self._cells.setdefault(key, []).append(cell)

    def variables(self, contender: Contender) -> dict[str, str]:
        """Returns the variable that names a worker's log file; none if no cell is a user's."""
        if not self._cells:
            return {}
        several = len(self._run.environment.interpreters) > 1
        setting = " ".join(filter(None, (contender.interpreter if several else "", contender.env)))
        if setting not in self._files:
            self._files[setting] = self._folder / f"imports-{len(self._files)}"
            self._files[setting].touch()
            self._bytes_read[setting] = 0
        return {IMPORT_LOG: str(self._files[setting])}

    def read(self) -> None:
        """Adds newly logged modules to the run, and raises UsageError if a known one changed."""
        for setting, file in self._files.items():
            with file.open("rb") as log:
                log.seek(self._bytes_read[setting])
                lines = [line for line in log if line.endswith(b"\n")]
            self._bytes_read[setting] += sum(map(len, lines))
            for key, name, path, digest in map(json.loads, lines):
                for cell in self._cells[key]:
                    self._add(cell, f"{name} ({setting})" if setting else name, path, digest)

    def _add(self, cell: str, name: str, path: str, digest: str) -> None:
        known, short = self._run.modules.setdefault(cell, {}), digest[:_DIGEST_LENGTH]
        if name not in known:
            known[name] = Module(privacy.hidden_path(path, self._run.private), short)
        elif known[name].digest != short:
            raise UsageError(
                f"{path} has changed since the run began; restore it and resume, or start a new run"
            )
