"""One way through the program, for every workload: cases, a folder, the engine, the report."""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rnnbench.errors import UsageError
from rnnbench.measure import launch
from rnnbench.measure.engine import Progress
from rnnbench.measure.options import Limits, apply_limits
from rnnbench.measure.plan import Plan
from rnnbench.outcome import Interrupted, Results, Stopped
from rnnbench.report import files
from rnnbench.results import store
from rnnbench.results.model import Run

PathLike = str | os.PathLike[str]
Tell = Callable[[Progress], None]


def _quiet(progress: Progress) -> None:
    pass


@dataclass(frozen=True)
class Request:
    """A run that is checked and ready: a new one, or a stored one to go on with."""

    run: Callable[[], Run]
    folder: Path | None
    is_new: bool
    began: float = field(default_factory=time.monotonic)

    @classmethod
    def to_resume(cls, path: PathLike, limits: Limits) -> "Request":
        if os.path.isfile(path) and Path(path).name != store.RESULTS:
            raise UsageError(f"--resume takes a run's folder, and {path} is a file")

        def stored() -> Run:
            run = store.load(path)
            apply_limits(run, limits)
            return run

        # Once now, for its errors; and again under the lock, in case another run just ended.
        stored()
        return cls(stored, store.folder_of(path), is_new=False)

    def preview(self, tell: Tell = _quiet) -> tuple[Run, list[Plan]]:
        run = self.run()
        with (
            tempfile.TemporaryDirectory() as scratch,
            store.claim(Path(scratch), new=True) as folder,
            launch.engine_for(run, folder, self.began, tell) as engine,
        ):
            return run, engine.preview()

    def carry_out(self, tell: Tell | None = None, *, charts: bool = True) -> Results:
        made_here = self.folder is None or not os.path.exists(self.folder)
        path = self.folder or store.dated_folder()
        try:
            with store.claim(path, new=self.is_new) as folder:
                return self._measure(folder, tell or _quiet, charts)
        finally:
            if made_here:
                store.remove_if_unused(path)

    def _measure(self, folder: store.RunFolder, tell: Tell, charts: bool) -> Results:
        run = self.run()
        results, engine = Results(run, folder.path), None
        try:
            with launch.engine_for(run, folder, self.began, tell) as engine:
                engine.measure()
            engine.save()
            (files.write_report if charts else files.write_tables)(results._view, folder.path)
        except (KeyboardInterrupt, UsageError) as stop:
            if engine is None:
                raise
            with contextlib.suppress(UsageError):
                engine.save()
                files.write_tables(results._view, folder.path)
            if isinstance(stop, UsageError):
                raise Stopped(str(stop), results) from None
            raise Interrupted(results) from None
        return results


def command_line(command: str, options: Mapping[str, Any]) -> list[str]:
    """The words that repeat a run, wherever its options came from."""
    words = ["rnnbench", command]
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if name == "names":
            words += _texts(value)
        elif name == "inputs":
            continue  # there is no option for these
        elif isinstance(value, bool):
            words += ["--no-verify"] * (not value) if name == "verify" else [flag] * value
        else:
            texts = _texts(value)
            if isinstance(value, list | tuple) and not any(isinstance(x, Iterable) for x in value):
                texts = texts if name == "python" else [",".join(texts)]  # numbers make one value
            words += [f"{flag}={text}" for text in texts]
    return [word.encode(errors="replace").decode() for word in words]


def _texts(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [str(value)]
    return [",".join(_texts(item)) for item in value]
