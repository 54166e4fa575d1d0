"""Installs rnnbench as users do, each time in a new environment. It needs a package index.

    python scripts/installs.py

Beside a working MXNet, that and its NumPy must stay as they are. With no MXNet, the first command
must run, from a wheel and from a git URL of the last commit, and so must a chart and a compiled
cell. This takes about ten minutes.
"""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
THEIRS = {
    "MXNet 1.9.1": ["mxnet==1.9.1", "numpy==1.23.5"],
    "another build": ["mxnet-native", "numpy==1.23.5"],
    "MXNet 2.0": ["mxnet==2.0.0b1", "numpy==1.23.5"],
}
OWN_CELL = [
    *("--cell", f"{ROOT}/scripts/example_cells.py:LayerNormLSTM", "--shape", "4,20,64"),
    *("--mode", "training", "--precision", "none"),
]
COMPILE_A_CELL = """
from rnnbench.gluon import compile_cell
from mxnet import gluon, nd
cell, x = gluon.rnn.GRUCell(8, input_size=4), nd.random.normal(shape=(5, 2, 4))
cell.initialize()
expected, _ = cell.unroll(5, x, layout="TNC", merge_outputs=True)
assert (compile_cell(cell)(x) - expected).abs().max() < 1e-5
"""


def run(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def new_environment(name: str, *packages: object) -> Path:
    run(sys.executable, "-m", "venv", name)
    python = Path(name, "bin/python").absolute()
    run(python, "-m", "pip", "install", *packages)
    return python


def frameworks(python: Path) -> list[str]:
    lines = run(python, "-m", "pip", "freeze").splitlines()
    return [line for line in lines if line.startswith(("mxnet", "numpy"))]


def statuses(folder: str) -> list[str]:
    with Path(folder, "results.csv").open(encoding="utf-8") as file:
        return [f"{row['variant']},{row['status']}" for row in csv.DictReader(file)]


def main() -> None:
    os.environ["XDG_CACHE_HOME"] = os.path.abspath("cache")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", f"git+file://{ROOT}")
    [wheel] = Path().glob("rnnbench-*.whl")
    for name, packages in THEIRS.items():
        python = new_environment(name, *packages)
        before = frameworks(python)
        for extras in ("", "[onnx]"):
            run(python, "-m", "pip", "install", f"{wheel}{extras}")
            run(python, "-c", "import mxnet")
            assert frameworks(python) == before, (before, frameworks(python))
        print(f"Beside {name}: still {', '.join(before)}", flush=True)
    for name, source in {"wheel": wheel, "git URL": f"git+file://{ROOT}"}.items():
        python = new_environment(name, source)
        output = run(
            python, "-m", "rnnbench", "--cell", "lstm", "--shape", "64,50,500", "--output", "first"
        )
        assert not any(line.startswith("mxnet") for line in frameworks(python))
        run(python, "-m", "rnnbench", "chart", "first", "--y", "time", "--output", "first/time.pdf")
        output += run(python, "-m", "rnnbench", *OWN_CELL, "--output", "cell")
        assert "compiled,ok" in statuses("cell"), statuses("cell")
        run(python, "-m", "pip", "install", "mxnet==1.9.1", "numpy<2", "setuptools")
        run(python, "-c", COMPILE_A_CELL)
        print(f"From a {name}:\n{output}", flush=True)
        for folder in ("first", "cell"):
            shutil.rmtree(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
