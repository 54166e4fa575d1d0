import contextlib
import sys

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


def pytest_addoption(parser):
    parser.addoption(
        "--leave-out-slow",
        action="store_true",
        help="Leave out the slow tests, except those that are named or picked with -k.",
    )


def pytest_collection_modifyitems(config, items):
    # Files with slow tests go first, so that no core is left alone with one at the end.
    slow_files = {x.path for x in items if x.get_closest_marker("slow")}
    items.sort(key=lambda x: x.path not in slow_files)
    if not config.getoption("leave_out_slow", False) or config.option.keyword:
        return
    named = {(config.invocation_params.dir / x.partition("::")[0]).resolve() for x in config.args}
    slow = [x for x in items if x.get_closest_marker("slow") and x.path.resolve() not in named]
    config.hook.pytest_deselected(items=slow)
    items[:] = [x for x in items if x not in slow]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The tests run two at a time, and more threads than cores only spin.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("COLUMNS", "80")


@pytest.fixture(autouse=True)
def the_same_weights_in_any_order():
    """Made-up weights are seeded by their names, which MXNet numbers across a whole process."""
    mx = sys.modules.get("mxnet")
    if mx:
        mx.random.seed(0)
    with mx.name.NameManager() if mx else contextlib.nullcontext():
        yield


@pytest.fixture
def few_passes(monkeypatch):
    """For runs on real workers."""
    from quick_runs import shorten

    shorten(monkeypatch.setattr)


@pytest.fixture
def own_cache(tmp_path_factory, monkeypatch):
    """Keeps compiled kernels out of the user's cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
