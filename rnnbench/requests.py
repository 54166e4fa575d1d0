"""Each workload's options as a request. The API and the command line both come through here."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, cast

from rnnbench.measure import launch, self_test, survey
from rnnbench.measure.options import RunOptions, parse_interpreters
from rnnbench.results.model import Case, Run
from rnnbench.runner import Request, Tell, command_line
from rnnbench.workloads.metrics import MetricsOptions, metric_cases
from rnnbench.workloads.ops_cases import OpsOptions, operator_catalog, ops_cases, select
from rnnbench.workloads.registry import WORKLOADS
from rnnbench.workloads.rnn_cases import RnnOptions, rnn_cases
from rnnbench.workloads.values import choice


class RnnRun(RnnOptions, RunOptions, total=False):
    explain: bool


class OpsRun(OpsOptions, RunOptions, total=False):
    pass


class MetricsRun(MetricsOptions, RunOptions, total=False):
    pass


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


def ops_request(options: Mapping[str, Any], output: Any) -> Request:
    options = given(options, OpsRun)
    profiler = choice(options.get("profiler", "python"), ("native", "python"), "--profiler")

    def source(run: Run) -> tuple[list[Case], list[str]]:
        cases, notes = ops_cases(
            cast(OpsOptions, options), partial(survey.ask_mxnet, run.environment)
        )
        if "inputs" in options:
            notes.append(
                "The inputs were given from Python, so the command alone does not repeat them."
            )
        return cases, notes

    return _request("ops", "ops", source, options, output, profiler == "native")


def operator_records(options: Mapping[str, Any]) -> list[dict[str, Any]]:
    environment, _ = survey.survey(parse_interpreters(cast(RunOptions, options)))
    catalog = operator_catalog(partial(survey.ask_mxnet, environment))
    entries = (catalog[name] for name in select(catalog, cast(OpsOptions, options)))
    return [
        {
            "operator": entry["name"],
            "category": entry["category"],
            "covered": not entry["reason"],
            "alias_of": entry["primary"] if entry["primary"] != entry["name"] else None,
            "reason": entry["reason"] or None,
        }
        for entry in entries
    ]


def metrics_request(options: Mapping[str, Any], output: Any) -> Request:
    options = given(options, MetricsRun)

    def source(run: Run) -> tuple[list[Case], list[str]]:
        other = run.settings.ctx
        if "ctx" not in options:
            counts = survey.ask_mxnet(
                run.environment, ".frameworks.mxnet_adapter", "gpu_count", [{}]
            )
            other = "gpu" if any(count for [count] in counts) else other
        return metric_cases(cast(MetricsOptions, options), list(dict.fromkeys(["cpu", other])))

    return _request("metrics", "metrics", source, options, output)


def self_request(options: Mapping[str, Any], output: Any) -> Request:
    """A variant against itself."""
    request = rnn_request({**self_test.CASE, **options}, output)
    self_test.add_twins(request.run())
    return request


def measure_noise(options: Mapping[str, Any], tell: Tell) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        return self_test.resolution(
            self_request(options, folder).carry_out(tell, charts=False)._run
        )
