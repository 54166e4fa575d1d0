"""`rnnbench doctor`."""

from typing import Any

import click

from rnnbench.base.options import declared, parse
from rnnbench.cli import options
from rnnbench.measure.options import MachineOptions

_STYLES = {"ok": "", "warning": "yellow", "problem": "bold red"}


@click.command()
@options.from_declared(declared(MachineOptions))
@options.flag("--noise", "Measure the smallest difference that this machine can resolve.")
def doctor(noise: bool, **values: Any) -> int:
    """Check this machine and its MXNet."""
    from rnnbench.measure.environment.doctor import examine
    from rnnbench.report.formats import terminal

    typed, console, levels = options.typed(values), terminal.console_on(), set()
    for subject, level, finding in examine(parse(MachineOptions, typed)):
        terminal.say(console, f"{level:8}{subject}: {finding}", _STYLES[level])
        levels.add(level)
    if "problem" in levels:
        return 2
    if noise:
        from rnnbench.cli.progress import progress_display
        from rnnbench.noise import measure_noise

        with progress_display() as on_progress:
            sentences = measure_noise(typed, on_progress)
        for sentence in sentences:
            terminal.say(console, sentence)
    return 0
