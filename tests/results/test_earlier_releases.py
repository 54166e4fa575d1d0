"""Runs that each release was interrupted in: they open, and go on from their saved passes."""

import json
import platform
from pathlib import Path

import pytest
from needs import ROOT

import rnnbench

RELEASES = ["0.1.0", "0.2.0", "0.3.0", "0.4.0"]


@pytest.fixture
def here(few_passes):
    """This machine's environment, as a run stores it."""
    return rnnbench.run(shape="1,2,4", mode="inference", runs=2, output="new").environment


def as_if_measured_here(release, here):
    """Copies the release's run with this machine in it. What it did not record stays absent."""
    stored = json.loads((ROOT / f"tests/data/unfinished-{release}/results.json").read_text())
    environment = stored["environment"]
    environment["host"] = {name: here["host"][name] for name in environment["host"]}
    environment["variables"] = here["variables"]
    [interpreter] = environment["interpreters"].values()
    interpreter["python"] = platform.python_version()
    Path(release).mkdir()
    Path(release, "results.json").write_text(json.dumps(stored))
    return stored


def passes_of(stored):
    return [each.get("passes", []) for case in stored["cases"] for each in case["measurements"]]


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_an_unfinished_run_resumes_and_keeps_its_passes(release, here):
    before = as_if_measured_here(release, here)
    assert before["rnnbench_version"] == release
    assert any(passes_of(before)) and not rnnbench.load(release).complete
    results = rnnbench.resume(release)
    assert results.complete and results.ok
    assert all(x["speedup_low"] for x in results.select(variant="fused").records())
    after = json.loads(Path(release, "results.json").read_text())
    for old, new in zip(passes_of(before), passes_of(after), strict=True):
        assert new[: len(old)] == old and len(new) > len(old)
