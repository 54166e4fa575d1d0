"""Installs rnnbench as users do, each time in a new environment. It needs a package index.

    python scripts/installs.py

Beside a working MXNet, that and its NumPy must stay as they are. With no MXNet, the first command
must run, from a wheel and from a git URL of the last commit. This takes about ten minutes.
"""

import os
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
        output = run(python, "-m", "rnnbench", "--cell", "lstm", "--shape", "64,50,500")
        assert not any(line.startswith("mxnet") for line in frameworks(python))
        print(f"From a {name}:\n{output}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
