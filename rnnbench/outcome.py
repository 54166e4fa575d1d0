"""What a run gives back to Python."""

import importlib
import io
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from rnnbench.base.errors import UsageError
from rnnbench.report.content import selection
from rnnbench.report.content.records import column_names, records
from rnnbench.report.content.view import View
from rnnbench.results.comparison import Comparison
from rnnbench.results.model import FAULTS, Run


class Results:
    """A run's results. `folder` is where they are stored."""

    def __init__(self, run: Run, folder: Path, where: Sequence[selection.Condition] = ()) -> None:
        self.folder = folder
        self._run, self._where = run, where

    @cached_property
    def _view(self) -> View:
        return selection.select(View({"": self._run}), self._where)

    def select(self, **columns: Any) -> "Results":
        """Returns the part with these values, as in `select(cell="lstm", batch=[1, 2])`.

        `chart`, `plot` and `compare` take it. Raises UsageError if no row matches.
        """
        wanted = selection.conditions(columns)
        part = Results(self._run, self.folder, [*self._where, *wanted])
        part._view = selection.select(self._view, wanted)
        return part

    def records(self) -> list[dict[str, Any]]:
        """Returns one plain dict per case and variant, with the columns of `results.csv`."""
        return records(self._view)

    def to_pandas(self) -> Any:
        """Returns the records as a data frame."""
        try:
            pandas = importlib.import_module("pandas")
        except ModuleNotFoundError:
            raise UsageError("to_pandas needs pandas; run `pip install pandas`") from None
        frame = pandas.DataFrame(self.records(), columns=column_names(self._view.workload))
        # A column without any value would hold objects, on which arithmetic fails.
        return frame.astype({name: float for name in frame if frame[name].isna().all()})

    def record(self, **columns: Any) -> dict[str, Any]:
        """Returns the one record with these values, as in `record(variant="fused")`."""
        found = [x for x in self.records() if all(x[name] == columns[name] for name in columns)]
        if len(found) != 1:
            raise LookupError(f"{len(found)} records match {columns}, where one was wanted")
        return found[0]

    @property
    def gate(self) -> Comparison | None:
        """Returns each later setting's comparison with the first, or None without `fail_slower`."""
        return self._view.gates.get("")

    @property
    def ok(self) -> bool:
        """Says whether no row has a fault, no gate tripped, and any rows include a measured one."""
        statuses = {row.status for row in self._view.rows}
        if self.gate and self.gate.tripped:
            return False
        return not statuses & set(FAULTS) and ("ok" in statuses or not statuses)

    @property
    def complete(self) -> bool:
        """Says whether `resume` would find nothing left to measure or to save."""
        return self._run.is_complete

    @property
    def environment(self) -> dict[str, Any]:
        """Returns the machine, interpreters and frameworks, as in `results.json`."""
        return dict(msgspec.to_builtins(self._run.environment))

    def __repr__(self) -> str:
        from rnnbench.report.formats import terminal

        text = io.StringIO()
        console = terminal.console_on(text)
        console.is_jupyter = False
        terminal.print_results(console, self._view, "Every case is in records() and to_pandas().")
        return text.getvalue()

    def _repr_html_(self) -> str:
        from rnnbench.report.charts import frames
        from rnnbench.report.formats.page import notebook_html

        first = [(x.title, x.figure.file_content("png")) for _, x in islice(frames(self._view), 1)]
        return notebook_html(self._view, first)


class Interrupted(KeyboardInterrupt):
    """A run was interrupted. `results` holds what was measured, which is also stored."""

    def __init__(self, results: Results) -> None:
        super().__init__(f"interrupted; the results so far are in {results.folder}")
        self.results = results


class Stopped(UsageError):
    """A run could not go on, as on a full disk. `results` holds what was measured."""

    def __init__(self, message: str, results: Results) -> None:
        super().__init__(message)
        self.results = results
