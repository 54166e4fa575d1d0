"""One way through the program, for every workload: cases, a folder, the engine, the report."""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rnnbench import options, values
from rnnbench.errors import UsageError
from rnnbench.measure import launch
from rnnbench.measure.options import RunLimits, RunOptions
from rnnbench.measure.planning.plan import Plan
from rnnbench.measure.state import Progress, ProgressCallback
from rnnbench.outcome import Interrupted, Results, Stopped
from rnnbench.report import files
from rnnbench.results import privacy, store
from rnnbench.results.model import Run
from rnnbench.units import quoted
from rnnbench.workloads.abilities import Profilable
from rnnbench.workloads.base import Workload
from rnnbench.workloads.registry import WORKLOADS, load_run

PathLike = str | os.PathLike[str]


def _quiet(progress: Progress) -> None:
    pass


def _command(workload: Workload, what: Any) -> str:
    if isinstance(workload, Profilable) and workload.profile_command and workload.profiled(what):
        return workload.profile_command
    return workload.command or workload.name


@dataclass(frozen=True)
class Request:
    """A run that is checked and ready: a new one, or a stored one to go on with."""

    run: Callable[[], Run]
    folder: Path | None
    is_new: bool
    began: float = field(default_factory=time.monotonic)

    @classmethod
    def new(cls, name: str, given: Mapping[str, Any], output: PathLike | None) -> "Request":
        """The API and the command line both come through here, with options as they were given."""
        began, workload = time.monotonic(), WORKLOADS[name]
        given = options.given(given, workload.options, RunOptions)
        what: Any = options.parse(workload.options, given)
        how = options.parse(RunOptions, given)
        spelled = given | {"env": how.env} if how.env else given
        words = options.command_words(spelled, workload.options, RunOptions)
        folder = None if output is None else Path(values.path(output, "--output"))
        command = "tune" if how.tune else _command(workload, what)
        run = launch.new_run(workload, what, how, ["rnnbench", command, *words])
        return cls(lambda: run, folder, True, began)

    @classmethod
    def to_resume(cls, path: PathLike, given: Mapping[str, Any]) -> "Request":
        limits = options.parse(RunLimits, options.given(given, RunLimits))
        path = values.path(path, "--resume")
        if os.path.isfile(path) and Path(path).name != store.RESULTS:
            raise UsageError(f"--resume takes a run's folder, and {path} is a file")

        def stored() -> Run:
            run = load_run(path)
            run.private |= store.load_private(store.folder_of(path))
            return launch.resumed_run(run, limits)

        # Once now, for its errors; and again under the lock, in case another run just ended.
        stored()
        return cls(stored, store.folder_of(path), is_new=False)

    def preview(self, tell: ProgressCallback = _quiet) -> tuple[Run, list[Plan]]:
        run = self.run()
        if not privacy.is_whole(run):
            return run, []
        with (
            tempfile.TemporaryDirectory() as scratch,
            store.claim(Path(scratch), new=True) as folder,
            launch.engine_for(run, folder, self.began, tell) as engine,
        ):
            return run, engine.preview()

    def execute(self, tell: ProgressCallback | None = None, *, charts: bool = True) -> Results:
        if tell is not None and not callable(tell):
            raise UsageError(f"progress {quoted(tell)} is not a function")
        made_here = self.folder is None or not os.path.exists(self.folder)
        path = self.folder or store.dated_folder()
        try:
            with store.claim(path, new=self.is_new) as folder:
                return self._measure(folder, tell or _quiet, charts)
        finally:
            if made_here:
                store.remove_if_unused(path)

    def _measure(self, folder: store.RunFolder, tell: ProgressCallback, charts: bool) -> Results:
        run = self.run()
        files.check_writable(WORKLOADS[run.settings.workload], folder.path)
        results, engine = Results(run, folder.path), None
        try:
            # A finished run has given up its private values, and needs only its report again.
            if privacy.is_whole(run):
                with launch.engine_for(run, folder, self.began, tell) as engine:
                    engine.measure()
            if not launch.may_go_on(run):
                folder.forget_private()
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
