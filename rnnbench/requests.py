"""Each workload's options as a request. The API and the command line both come through here."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

from rnnbench.measure import launch
from rnnbench.measure.options import RunOptions
from rnnbench.runner import Request, command_line
from rnnbench.workloads.registry import WORKLOADS
from rnnbench.workloads.rnn_cases import RnnOptions, rnn_cases


class RnnRun(RnnOptions, RunOptions, total=False):
    explain: bool


def given(options: Mapping[str, Any], known: type) -> dict[str, Any]:
    """Without those that are None, and with generators read, since options are used twice."""
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return {
        name: list(value) if isinstance(value, Iterator) else value
        for name, value in options.items()
        if value is not None
    }


def _request(
    workload: str,
    command: str,
    source: launch.CaseSource,
    options: dict[str, Any],
    output: Any,
    profile: bool = False,
) -> Request:
    began, words = time.monotonic(), command_line(command, options)
    run = launch.new_run(WORKLOADS[workload], source, cast(RunOptions, options), words, profile)
    return Request(lambda: run, None if output is None else Path(output), True, began)


def rnn_request(options: Mapping[str, Any], output: Any) -> Request:
    options = given(options, RnnRun)
    explain = bool(options.pop("explain", False))
    cases = rnn_cases(cast(RnnOptions, options))
    return _request(
        "rnn", "explain" if explain else "run", lambda _: cases, options, output, explain
    )
