"""The `rnnbench` fixture. Until a test asks for it, nothing else of rnnbench is loaded."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from rnnbench.outcome import Results

# An attribute of the config, since pytest 6 has no stash and this plugin loads in every run.
_RUNS = "_rnnbench_runs"


class Benchmarker:
    """Runs benchmarks inside a test. It is the value of the `rnnbench` fixture.

    `rnn`, `op` and `metric` take the options of the API's `run`, `run_ops` and `run_metrics`, and
    return the results. They fail the test if a row failed or mismatched, a gate tripped, or nothing
    was measured.
    """

    def __init__(self, folders: Any, runs: list[Results]) -> None:
        self._folders, self._runs = folders, runs

    def rnn(self, **options: Any) -> Results:
        return _checked(self.measure("rnn", options))

    def op(self, name: str | None = None, **options: Any) -> Results:
        return _checked(self.measure("ops", {"names": name, **options}))

    def metric(self, name: str | None = None, **options: Any) -> Results:
        return _checked(self.measure("metrics", {"names": name, **options}))

    def measure(self, workload: str, options: dict[str, Any]) -> Results:
        """Runs a workload and returns its results, without failing the test on bad ones."""
        from rnnbench.runner import Benchmark

        output = options.pop("output", None) or self._folders.mktemp("rnnbench")
        progress = options.pop("progress", None)
        results = Benchmark.new(workload, options, output).execute(progress, charts=False)
        self._runs.append(results)
        return results


def _checked(results: Results) -> Results:
    """Returns the results if they are ok, and otherwise fails the test with the causes."""
    from rnnbench.report.content import gate_text, summary

    if not results.ok:
        rows = summary.not_measured(results._view)
        causes = [f"{case}, {variants}: {status}: {why}" for case, variants, status, why in rows]
        pytest.fail("\n".join(causes + gate_text.paired_gate(results._view)), pytrace=False)
    return results


@pytest.fixture  # type: ignore[untyped-decorator]
def rnnbench(request: Any, tmp_path_factory: Any) -> Benchmarker:
    """Benchmarks an RNN case, an operator or a metric: `.rnn(...)`, `.op(...)`, `.metric(...)`."""
    if getattr(request.config, "workerinput", {}).get("workercount", 1) > 1:
        pytest.fail("benchmarks in parallel would time each other; run them without -n", False)
    return Benchmarker(tmp_path_factory, vars(request.config).setdefault(_RUNS, []))


def pytest_addoption(parser: Any) -> None:
    text = "save the benchmarks under DIR, as runs for `rnnbench compare`"
    parser.getgroup("rnnbench").addoption("--rnnbench-save", metavar="DIR", help=text)


def pytest_configure(config: Any) -> None:
    """Stops pytest at its start if `--rnnbench-save` names a file or a folder that is not empty."""
    folder = config.getoption("rnnbench_save")
    if folder and Path(folder).exists() and (Path(folder).is_file() or any(Path(folder).iterdir())):
        raise pytest.UsageError(f"--rnnbench-save {folder} is not empty; name a new folder")


def pytest_terminal_summary(terminalreporter: Any, config: Any) -> None:
    """Prints the session's benchmark results, and saves them if `--rnnbench-save` was given."""
    runs = getattr(config, _RUNS, [])
    if not runs:
        return
    from rnnbench.api import merge
    from rnnbench.base.errors import UsageError
    from rnnbench.results.differences import run_differences

    terminalreporter.section("rnnbench")
    alike: list[list[Results]] = []
    for results in runs:
        terminalreporter.write_line(repr(results))
        group = next((x for x in alike if not run_differences(x[0]._run, results._run)), None)
        alike.append([results]) if group is None else group.append(results)
    folder = config.getoption("rnnbench_save")
    # One run holds one set of settings, so unlike benchmarks go into folders of their own.
    for number, group in enumerate(alike if folder else [], 1):
        name = f"{number}-{group[0]._run.procedure.workload}" if len(alike) > 1 else ""
        try:
            saved = merge(*group, output=Path(config.invocation_params.dir, folder, name))
            terminalreporter.write_line(f"Saved in {saved.folder}")
        except UsageError as error:
            terminalreporter.write_line(f"Not saved: {error}", red=True)
