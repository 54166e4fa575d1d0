"""Progress on stderr. It is drawn between cases only, so that nothing is drawn during a timing."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar
from rich.table import Column

from rnnbench.measure.engine import Progress
from rnnbench.report import terminal
from rnnbench.report.view import printable
from rnnbench.units import duration_text

_LINE_EVERY_S = 15.0


def _text(progress: Progress) -> str:
    left = f", about {duration_text(progress.seconds_left)} left" if progress.seconds_left else ""
    return printable(f"{progress.finished}/{progress.total} cases{left}: {progress.activity}")


@contextlib.contextmanager
def progress_display() -> Iterator[Callable[[Progress], None]]:
    console = terminal.console_on(stderr=True)
    if not console.is_terminal:
        next_line = 0.0

        def log(progress: Progress) -> None:
            nonlocal next_line
            if time.monotonic() >= next_line:
                terminal.say(console, _text(progress))
                next_line = time.monotonic() + _LINE_EVERY_S

        yield log
        return
    words = TextColumn(
        "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
    )
    with Bar(
        BarColumn(12), words, console=console, auto_refresh=False, transient=True, expand=True
    ) as bar:
        task = bar.add_task("loading the frameworks")
        yield lambda progress: bar.update(
            task,
            description=_text(progress),
            completed=progress.finished,
            total=progress.total,
            refresh=True,
        )
