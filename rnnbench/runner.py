"""Runs any workload: lists its cases, claims a folder, measures, and writes the report."""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rnnbench.base import options, values
from rnnbench.base.errors import UsageError
from rnnbench.base.units import quoted
from rnnbench.measure import launch
from rnnbench.measure.options import LimitOptions, MeasuringOptions
from rnnbench.measure.planning.plan import Plan
from rnnbench.measure.tracker import Progress, ProgressCallback
from rnnbench.outcome import Interrupted, Results, Stopped
from rnnbench.report import files
from rnnbench.results import privacy, store
from rnnbench.results.model import Run
from rnnbench.workloads.base import Workload
from rnnbench.workloads.profiling import Profilable
from rnnbench.workloads.registry import WORKLOADS, load_run

PathLike = str | os.PathLike[str]


def _quiet(progress: Progress) -> None:
    pass


def _command(workload: Workload, case_options: Any) -> str:
    """Returns the name of the subcommand that repeats a run with these options."""
    if (
        isinstance(workload, Profilable)
        and workload.profile_command
        and workload.profiled(case_options)
    ):
        return workload.profile_command
    return workload.command or workload.name


@dataclass(frozen=True)
class Benchmark:
    """A run that is checked and ready to measure: a new one, or a stored one to go on with."""

    get_run: Callable[[], Run]
    """Returns the run. A stored one is read anew, since another process may have changed it."""
    folder: Path | None
    is_new: bool
    began: float = field(default_factory=time.monotonic)

    @classmethod
    def new(cls, name: str, given: Mapping[str, Any], output: PathLike | None) -> "Benchmark":
        """Checks the options as the API or the command line gave them, and prepares a new run."""
        began, workload = time.monotonic(), WORKLOADS[name]
        given = options.given(given, workload.options, MeasuringOptions)
        case_options: Any = options.parse(workload.options, given)
        measuring = options.parse(MeasuringOptions, given)
        spelled = given | {"env": measuring.env} if measuring.env else given
        words = options.command_words(spelled, workload.options, MeasuringOptions)
        folder = None if output is None else Path(values.path(output, "--output"))
        command = "tune" if measuring.tune else _command(workload, case_options)
        run = launch.new_run(workload, case_options, measuring, ["rnnbench", command, *words])
        return cls(lambda: run, folder, True, began)

    @classmethod
    def to_resume(cls, path: PathLike, given: Mapping[str, Any]) -> "Benchmark":
        limits = options.parse(LimitOptions, options.given(given, LimitOptions))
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

    def preview(self, on_progress: ProgressCallback = _quiet) -> tuple[Run, list[Plan]]:
        """Returns the run and the plans of what it would measure, for `--dry-run`."""
        run = self.get_run()
        if not privacy.has_private_values(run):
            return run, []
        with (
            tempfile.TemporaryDirectory() as scratch,
            store.claim(Path(scratch), new=True) as folder,
            launch.engine_for(run, folder, self.began, on_progress) as engine,
        ):
            return run, engine.preview()

    def execute(
        self, on_progress: ProgressCallback | None = None, *, charts: bool = True
    ) -> Results:
        """Claims the run's folder, measures what is left, and writes the report there."""
        if on_progress is not None and not callable(on_progress):
            raise UsageError(f"progress {quoted(on_progress)} is not a function")
        made_here = self.folder is None or not os.path.exists(self.folder)
        path = self.folder or store.dated_folder()
        try:
            with store.claim(path, new=self.is_new) as folder:
                return self._measure(folder, on_progress or _quiet, charts)
        finally:
            if made_here:
                store.remove_if_unused(path)

    def _measure(
        self, folder: store.RunFolder, on_progress: ProgressCallback, charts: bool
    ) -> Results:
        run = self.get_run()
        files.check_writable(WORKLOADS[run.procedure.workload], folder.path)
        results, engine = Results(run, folder.path), None
        try:
            # A finished run has given up its private values, and needs only its report again.
            if privacy.has_private_values(run):
                with launch.engine_for(run, folder, self.began, on_progress) as engine:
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
