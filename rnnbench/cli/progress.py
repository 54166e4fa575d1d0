"""Progress on stderr. It is drawn between cases only, so that nothing is drawn during a timing."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar
from rich.table import Column

from rnnbench.base.units import duration_text
from rnnbench.measure.tracker import Progress
from rnnbench.report.content.view import printable
from rnnbench.report.formats import terminal

_LINE_EVERY_S = 15.0
_JITTER = 0.1
"""The largest setback that the progress bar hides. A larger one means that the plan has grown."""


class _Status:
    """The state of the progress display.

    Its share is of the time and not of the cases, since cases take their passes in turn and all
    finish near the end.
    """

    def __init__(self) -> None:
        self.share = 0.0
        self._began = time.monotonic()

    def text(self, progress: Progress) -> str:
        """Updates `share`, and returns the line that describes the progress."""
        if not progress.seconds_left:
            return printable(progress.activity)
        spent = time.monotonic() - self._began
        share = min(spent / (spent + progress.seconds_left), 0.99)
        if not self.share - _JITTER < share < self.share:
            self.share = share
        done = f", {progress.finished} of {progress.total} cases done" if progress.finished else ""
        left = duration_text(progress.seconds_left)
        return printable(f"{self.share:.0%}, about {left} left{done}: {progress.activity}")


@contextlib.contextmanager
def progress_display() -> Iterator[Callable[[Progress], None]]:
    """Yields a callback that shows progress: as a bar on a terminal, or else as logged lines."""
    console, status = terminal.console_on(stderr=True), _Status()
    if not console.is_terminal:
        next_line = 0.0

        def log(progress: Progress) -> None:
            nonlocal next_line
            if time.monotonic() >= next_line:
                terminal.say(console, status.text(progress))
                next_line = time.monotonic() + _LINE_EVERY_S

        yield log
        return
    words = TextColumn(
        "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
    )
    with Bar(
        BarColumn(12), words, console=console, auto_refresh=False, transient=True, expand=True
    ) as bar:
        task = bar.add_task("loading the frameworks", total=1)
        yield lambda progress: bar.update(
            task, description=status.text(progress), completed=status.share, refresh=True
        )
