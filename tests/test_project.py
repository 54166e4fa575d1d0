"""The rules that hold the code together, and the package as it is shipped."""

import ast
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from needs import ROOT
from running import cli

from rnnbench.workloads.registry import WORKLOADS

PACKAGE = ROOT / "rnnbench"
FRAMEWORKS = {"mxnet", "torch", "safetensors", "gluonts", "onnx", "onnxruntime"}
# Each may import only what stands before it.
LAYERS = [
    *("base", "graph", "kernel", "gluon", "worker", "results", "findings", "workloads", "measure"),
    *("report", "outcome", "runner", "noise", "conversion", "api", "pytest_plugin", "core_suite"),
    *("cli", "__main__"),
]
BESIDE_A_FRAMEWORK = ("graph", "kernel", "gluon", "worker")
BASE_OF_THE_DRIVER = ("options", "values", "units", "text")


def part_of(file):
    return file.relative_to(PACKAGE).with_suffix("").parts[0]


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = file.relative_to(ROOT).parts[: -node.level] if node.level else ()
            module = ".".join(filter(None, [*above, node.module]))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_the_driver_never_imports_a_framework():
    files = [
        x
        for x in PACKAGE.rglob("*.py")
        if part_of(x) not in (*BESIDE_A_FRAMEWORK, "__main__") and x.stem != "mxnet_api"
    ]
    modules = [".".join(x.relative_to(ROOT).with_suffix("").parts) for x in files]
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    loaded = cli(["-c", code], [sys.executable]).stdout.split()
    assert "rnnbench.measure.engine" in loaded
    assert not FRAMEWORKS & set(loaded)
    for file in files:
        assert not FRAMEWORKS & {name.split(".")[0] for name in imports(file)}, file


@pytest.mark.parametrize("part", ["base", *BESIDE_A_FRAMEWORK])
def test_what_runs_beside_a_framework_needs_only_that_and_numpy_under_python_3_8(part):
    of_the_driver = {PACKAGE / "base" / f"{name}.py" for name in BASE_OF_THE_DRIVER}
    for file in set(PACKAGE.glob(f"{part}/**/*.py")) - of_the_driver:
        ast.parse(file.read_text(), feature_version=(3, 8))
        for root, inner, module, *_ in (f"{name}..".split(".") for name in imports(file)):
            assert root in {"numpy", "rnnbench", *FRAMEWORKS, *sys.stdlib_module_names}, file
            assert root != "rnnbench" or inner in ("base", *BESIDE_A_FRAMEWORK), file
            assert (root, inner) != ("rnnbench", "base") or module not in BASE_OF_THE_DRIVER, file


def module_file(name):
    """Returns the file that holds an imported module or name."""
    path = ROOT.joinpath(*name.split("."))
    found = (
        x for each in (path, path.parent) for x in (each.with_suffix(".py"), each / "__init__.py")
    )
    return next(x for x in found if x.exists())


@pytest.mark.parametrize(
    "folder", ["measure", "results", "findings", "report", "worker/ops", "worker/metrics"]
)
def test_the_benchmark_imports_nothing_of_the_model_library(folder):
    for file in (PACKAGE / folder).rglob("*.py"):
        assert not [name for name in imports(file) if name.startswith("rnnbench.graph")], file


def test_an_operator_or_metric_worker_never_loads_the_model_library():
    waiting = [x for part in ("ops", "metrics") for x in (PACKAGE / "worker" / part).glob("*.py")]
    waiting, loaded = [*waiting, PACKAGE / "worker/server.py"], set()
    while waiting:
        loaded.add(file := waiting.pop())
        waiting += {module_file(x) for x in imports(file) if x.startswith("rnnbench.")} - loaded
    assert set(map(part_of, loaded)) == {"worker", "base"}


def test_the_gluon_functions_load_no_benchmark_code_and_none_of_its_dependencies():
    code = """
import sys
from rnnbench.gluon import fuse, layerwise, pack
from rnnbench.base.mxnet_api import mx
layer, x = mx.gluon.rnn.LSTM(4, input_size=3), mx.nd.ones((5, 2, 3))
layer.initialize()
for block in (fuse(layer, x), pack(layer), layerwise(layer)):
    assert abs(block(x) - layer(x)).max() < 1e-5
print(*sys.modules)
"""
    loaded = cli(["-c", code], [sys.executable]).stdout.split()
    assert {x.split(".")[1] for x in loaded if x.startswith("rnnbench.")} == {
        "base",
        "gluon",
        "graph",
    }
    assert not {"click", "msgspec", "rich", "matplotlib", "psutil", "jinja2"} & set(loaded)


def test_imports_run_one_way():
    for file in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = LAYERS.index(part_of(file))
        used = {name.split(".")[1] for name in imports(file) if name.startswith("rnnbench.")}
        assert used <= {"__version__", *LAYERS[: own + 1]}, file


def test_imports_run_one_way_in_the_model_library():
    order = ["ir", "runtime", "readers", "rewrite", "writers", "checks", "convert"]
    assert {x.name for x in (PACKAGE / "graph").glob("*.py")} == {"__init__.py"}
    for number, folder in enumerate(order):
        for file in (PACKAGE / "graph" / folder).rglob("*.py"):
            used = {x.split(".")[2] for x in imports(file) if x.startswith("rnnbench.graph.")}
            assert used <= {*order[: number + 1]}, file


def test_the_kernel_stands_on_the_graphs_plain_objects_alone():
    for file in (PACKAGE / "kernel").glob("*.py"):
        ours = [name for name in imports(file) if name.startswith("rnnbench.")]
        assert all(
            x.startswith(("rnnbench.base.", "rnnbench.kernel.", "rnnbench.graph.ir.")) for x in ours
        ), file


def test_the_engine_and_the_results_name_no_workload():
    """A stage may import a workload's class, and so may the report of what a stage found."""
    names = set(WORKLOADS)
    files = [x for part in ("measure", "results", "report") for x in (PACKAGE / part).rglob("*.py")]
    for file in files:
        nodes = ast.walk(ast.parse(file.read_text()))
        assert not names & {x.value for x in nodes if isinstance(x, ast.Constant)}, file
        own = tuple(f"rnnbench.{side}.{x}" for x in names for side in ("workloads", "worker"))
        used = [name for name in imports(file) if name.startswith(own)]
        if "stages" in file.parts or file.name == "reasons.py":
            used = [name for name in used if name.split(".")[3:4] != ["workload"]]
        assert not used, file


def test_no_docstring_opens_with_a_fragment_or_a_pronoun():
    for file in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                assert not str(node.value.value).startswith(
                    ("Of ", "For ", "Those ", "This ", "These ")
                ), file


@pytest.mark.slow
def test_the_wheel_and_sdist_hold_everything_and_work_outside_the_checkout(tmp_path):
    shutil.copytree(
        ROOT,
        "source",
        symlinks=True,
        ignore=shutil.ignore_patterns(
            ".*", "*.egg-info", "__pycache__", "build", "rnnbench-results"
        ),
    )
    subprocess.run(
        [sys.executable, "-m", "build", "source", "--outdir", "dist"],
        check=True,
        capture_output=True,
    )
    with tarfile.open(next(Path("dist").glob("*.tar.gz"))) as sdist:
        assert sum(name.endswith("deepbench_shapes.csv") for name in sdist.getnames()) == 1
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        wheel.extractall("site")
    shipped = {x.relative_to("site") for x in Path("site/rnnbench").rglob("*.*")}
    sources = {x.relative_to("source") for x in Path("source/rnnbench").rglob("*.*")}
    assert shipped == sources
    code = "import rnnbench.cli.main as m; print(m.__file__); m.main()"
    done = cli(["-c", code, "shapes"], [sys.executable], PYTHONPATH=str(tmp_path / "site"))
    assert done.stdout.startswith(str(tmp_path / "site"))
    assert len(done.stdout.splitlines()) == 127


@pytest.mark.parametrize(
    ("named", "is_run"),
    [
        (["tests/cli"], False),
        (["tests/cli/test_mission.py"], True),
        (["tests/cli/test_mission.py::test_one_shape"], True),
        (["tests/cli", "-k", "test_one_shape"], True),
    ],
)
def test_a_slow_test_runs_only_when_it_is_named(monkeypatch, named, is_run):
    monkeypatch.chdir(ROOT)
    done = cli(
        ["--leave-out-slow", "--collect-only", "-q", *named], [sys.executable, "-m", "pytest"]
    )
    assert done.returncode == 0, done.stdout
    assert ("test_mission.py::test_one_shape" in done.stdout) == is_run


def program(path, script):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"#!/bin/sh\n{script}\n")
    Path(path).chmod(0o755)


def test_set_up_turns_to_uv_when_every_python_is_too_new(tmp_path):
    for name in ("python3", "python3.10", "python3.11", "python3.12"):
        program(f"bin/{name}", "exit 1")
    program("bin/uv", 'echo "$@" > asked')
    script = f"source {ROOT}/scripts/environment.sh; make_venv made"
    done = cli(
        ["-c", script], ["bash"], PATH=f"{tmp_path}/bin:{os.environ['PATH']}", PYENV_ROOT="none"
    )
    assert done.returncode == 0
    assert Path("asked").read_text().endswith("--python 3.12 made\n")


@pytest.mark.parametrize(
    ("begun", "expected"),
    [(False, "--preset quick --shard 2/4 --output all/2-of-4\n"), (True, "--resume all/2-of-4\n")],
)
def test_the_slurm_script_starts_or_resumes_its_shard(begun, expected):
    if begun:
        Path("all/2-of-4").mkdir(parents=True)
        Path("all/2-of-4/results.json").touch()
    array = {
        f"SLURM_ARRAY_TASK_{k}": v
        for k, v in {"ID": "2", "MIN": "1", "MAX": "4", "COUNT": "4"}.items()
    }
    done = cli(
        "all --preset quick", [str(ROOT / "scripts/slurm-array.sh")], RNNBENCH="echo", **array
    )
    assert done.stdout == expected


def test_what_a_report_says_does_not_depend_on_its_formats():
    for folder, banned in {"content": "formats charts files", "charts": "formats files"}.items():
        for file in (PACKAGE / "report" / folder).glob("*.py"):
            prefixes = tuple(f"rnnbench.report.{each}" for each in banned.split())
            assert not [name for name in imports(file) if name.startswith(prefixes)], file
