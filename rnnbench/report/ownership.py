"""Tells the report files that rnnbench wrote from a user's, which it never replaces."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from rnnbench.base.errors import UsageError
from rnnbench.results.store import write_file, writing

_MANIFEST = ".rnnbench-files"
_CHARTS = ".rnnbench-charts"
_HEAD_BYTES = 4096
# For a report that has no manifest: what each kind of file holds near its start.
_SIGNATURES = {
    ".md": b"### rnnbench\n",
    ".csv": b"case_id,workload,name,cell,",
    ".html": b"<title>rnnbench: ",
    ".png": b"Matplotlib version",
    ".svg": b"Matplotlib v",
    ".json": b'"inputs": {',
}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _is_signed(path: Path) -> bool:
    """Says whether the file starts as a report file of its type does."""
    if not path.is_file() or path.suffix not in _SIGNATURES:
        return False
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return _SIGNATURES[path.suffix] in head or (path.suffix, head) == (".json", b"{}\n")


class ReportFolder:
    def __init__(self, path: Path, names: Iterable[str]) -> None:
        """Raises UsageError if one of `names`, which a report may write, is a user's file."""
        self.path, self._manifest = path, path / _MANIFEST
        self._unlisted: list[str] = []
        with writing(path):
            present = [path / name for name in names if os.path.lexists(path / name)]
            lines = {
                file: _line(file.name, file.read_bytes()) for file in present if file.is_file()
            }
            if self._manifest.exists():
                ours = self._manifest.read_text(errors="replace").splitlines(keepends=True)
            else:
                is_report = _is_signed(path / "report.md") or (path / "results.json").exists()
                ours = self._unlisted = [lines[x] for x in lines if is_report and _is_signed(x)]
        for file in present:
            if file.is_symlink() or lines.get(file) not in ours:
                raise UsageError(
                    f"a report would overwrite {file}, which rnnbench did not write or which was "
                    "changed since; move it, or name another --output"
                )

    def write(self, name: str, content: bytes) -> Path:
        # Listed first, so that a kill between the two leaves no file that looks like a user's.
        with writing(self._manifest):
            self.path.mkdir(parents=True, exist_ok=True)
            with self._manifest.open("a") as manifest:
                manifest.writelines([*self._unlisted, _line(name, content)])
        self._unlisted = []
        write_file(self.path / name, content)
        return self.path / name


def _line(name: str, content: bytes) -> str:
    """Returns a file's line in the manifest: its digest and its name."""
    return f"{_digest(content)}  {name}\n"


def write_chart(path: Path, content: bytes) -> None:
    """Writes a chart's file.

    Replaces a file only if it is an unchanged chart that was written here before.
    """
    manifest = path.with_name(_CHARTS)
    with writing(path):
        ours = manifest.read_text(errors="replace") if manifest.exists() else ""
        if os.path.lexists(path) and (
            path.is_symlink() or not path.is_file() or _digest(path.read_bytes()) not in ours
        ):
            raise UsageError(
                f"the chart would overwrite {path}, which `rnnbench chart` did not write or which "
                "was changed since; move it, or name another --output"
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        if _digest(content) not in ours:
            with manifest.open("a") as file:
                file.write(_digest(content) + "\n")
    write_file(path, content)
