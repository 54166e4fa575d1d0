"""A run's folder: claimed by one writer, and never left holding half a file."""

import contextlib
import itertools
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import msgspec

from rnnbench.base.errors import UsageError
from rnnbench.base.text import decode
from rnnbench.results import block, migrations
from rnnbench.results.model import FORMAT_VERSION, Run

RESULTS = "results.json"
DEFAULT_PARENT = Path("rnnbench-results")
MAX_RESULTS_BYTES = 2 * 2**30
PRIVATE = ".resume.json"
_LOCK = ".lock"
_TEMPORARY = ".rnnbench-temporary-"


class _Versioned(msgspec.Struct):
    format_version: int


def folder_of(path: str | os.PathLike[str]) -> Path:
    """Returns a run's folder, given that or its results file."""
    return Path(path).parent if os.path.isfile(path) else Path(path)


def runs_under(path: str | os.PathLike[str]) -> list[Path]:
    """Lists the run at `path` or, in a folder of runs such as pytest saves, each of them."""
    inner = sorted(each.parent for each in Path(path).glob(f"*/{RESULTS}"))
    return [Path(path)] if os.path.exists(Path(path, RESULTS)) or not inner else inner


def load(path: str | os.PathLike[str]) -> Run:
    file = Path(path) if os.path.isfile(path) else Path(path, RESULTS)
    try:
        if file.stat().st_size > MAX_RESULTS_BYTES:
            raise UsageError(f"{file} is larger than 2 GB, the limit for results")
        return parse(file.read_bytes(), str(file))
    except FileNotFoundError:
        raise UsageError(f"{path} holds no {RESULTS}; name the folder of a run") from None
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None


def parse(content: bytes, source: str) -> Run:
    try:
        text = decode(content) or ""
        del content  # it may be hundreds of megabytes
        version = msgspec.json.decode(text, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise UsageError(
                f"{source} has results format {version}, and this rnnbench reads up to "
                f"{FORMAT_VERSION}; upgrade rnnbench"
            )
        run = msgspec.json.decode(text, type=Run, dec_hook=block.from_json)
        migrations.migrate(run)
        return run
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise UsageError(f"{source} is damaged or not an rnnbench result: {error}") from None


def load_private(folder: Path) -> dict[str, str]:
    """Returns the private values that the run in this folder needs in order to resume.

    It is empty if their file is missing, as in a shared copy.
    """
    try:
        return msgspec.json.decode((folder / PRIVATE).read_bytes(), type=dict[str, str])
    except (OSError, msgspec.MsgspecError):
        return {}


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns an OSError in the block into a UsageError that says `path` cannot be written."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from None


def write_file(path: Path, content: bytes, permissions: int = 0o666) -> None:
    """Replaces `path` in one move, so that a kill or a full disk leaves the old content."""
    partial = path.with_name(_TEMPORARY + uuid.uuid4().hex)
    with writing(path):
        try:
            created = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions)
            with open(created, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def dated_folder() -> Path:
    """Creates and returns a new folder for results, named after the date and time."""
    stamp = datetime.now().strftime("%Y-%m-%d-%H%M%S")
    with writing(DEFAULT_PARENT):
        DEFAULT_PARENT.mkdir(exist_ok=True)
        for attempt in itertools.count(1):
            folder = DEFAULT_PARENT / (stamp if attempt == 1 else f"{stamp}-{attempt}")
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                break
    return folder


class RunFolder:
    def __init__(self, path: Path, scratch: Path | None = None) -> None:
        self.path = path
        self.scratch = scratch or path / _TEMPORARY
        self._private: dict[str, str] = {}

    def save(self, run: Run) -> None:
        if run.private and run.private != self._private:
            write_file(self.path / PRIVATE, msgspec.json.encode(run.private), 0o600)
            self._private = dict(run.private)
        shared = msgspec.structs.replace(run, private={})
        write_file(self.path / RESULTS, msgspec.json.encode(shared, enc_hook=block.to_json))

    def forget_private(self) -> None:
        """Deletes the file that holds the run's private values."""
        with writing(self.path / PRIVATE):
            (self.path / PRIVATE).unlink(missing_ok=True)

    def keep(self, subfolder: str, name: str, suffix: str, content: bytes) -> str:
        """Stores a worker's output under a free name, and returns its path within the folder."""
        plain = "".join(c if c.isascii() and c.isalnum() else "-" for c in name)[:120]
        candidates = (Path(subfolder, f"{plain}-{n}{suffix}") for n in itertools.count(1))
        file = next(each for each in candidates if not os.path.lexists(self.path / each))
        with writing(self.path / file):
            (self.path / subfolder).mkdir(exist_ok=True)
            (self.path / file).write_bytes(content)
        return str(file)


@contextlib.contextmanager
def claim(path: Path, *, new: bool) -> Iterator[RunFolder]:
    """Locks the folder against other writers. The lock ends with the process, however that ends."""
    import fcntl  # not on Windows, where stored results must still open

    with writing(path):
        if path.exists() and not path.is_dir():
            raise UsageError(f"{path} is a file; name a folder for the results")
        path.mkdir(parents=True, exist_ok=True)
        lock = (path / _LOCK).open("a")
    with lock:
        with writing(path):
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UsageError(f"another rnnbench is writing to {path}") from None
        if new and os.path.lexists(path / RESULTS):
            raise UsageError(f"{path} already holds a run; name another --output, or --resume it")
        with writing(path):
            for left_by_a_kill in path.glob(_TEMPORARY + "*"):
                _remove(left_by_a_kill)
            scratch = Path(tempfile.mkdtemp(prefix=_TEMPORARY, dir=path))
        try:
            yield RunFolder(path, scratch)
        finally:
            _remove(scratch)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)


def remove_if_unused(path: Path) -> None:
    """Removes a folder that was made for a run which never began."""
    with contextlib.suppress(OSError):
        if {each.name for each in path.iterdir()} <= {_LOCK}:
            shutil.rmtree(path)
