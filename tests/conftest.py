import contextlib

import pytest

pytest_plugins = ["pytester"]

# `pytest --pyargs rnnbench.core_suite` loads this file too, where Hypothesis may be missing.
with contextlib.suppress(ModuleNotFoundError):
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "seeded",
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=200,
        phases=["explicit", "generate"],
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The tests run two at a time, and more threads than cores only spin.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("COLUMNS", "80")


@pytest.fixture
def few_passes(monkeypatch):
    """For runs on real workers."""
    from quick_runs import shorten

    shorten(monkeypatch.setattr)
