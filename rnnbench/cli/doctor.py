"""`rnnbench doctor`."""

from typing import Any, cast

import click

from rnnbench.cli import options

_STYLES = {"ok": "", "warning": "yellow", "problem": "bold red"}


@click.command()
@options.python
@options.flag("--noise", "Measure the smallest difference that this machine can resolve.")
@options.ctx
@options.threads
def doctor(noise: bool, **values: Any) -> int:
    """Check this machine and its MXNet."""
    from rnnbench.measure.doctor import examine
    from rnnbench.measure.options import RunOptions
    from rnnbench.report import terminal

    typed, console, levels = cast(RunOptions, options.given(values)), terminal.console_on(), set()
    for subject, level, finding in examine(typed):
        terminal.say(console, f"{level:8}{subject}: {finding}", _STYLES[level])
        levels.add(level)
    if "problem" in levels:
        return 2
    if noise:
        from rnnbench.cli.progress import progress_display
        from rnnbench.requests import measure_noise

        with progress_display() as tell:
            sentences = measure_noise(typed, tell)
        for sentence in sentences:
            terminal.say(console, sentence)
    return 0
