"""Runs rnnbench as a user would, in a process of its own."""

import csv
import os
import subprocess
import sys
import time
from pathlib import Path

REAL = [sys.executable, "-m", "rnnbench"]
PLANTED = [sys.executable, str(Path(__file__).with_name("planted_cli.py"))]
_REPLACING = """
from importlib.machinery import SourceFileLoader as Loader
def get_code(loader, name, real=Loader.get_code):
    if name != "rnnbench.{module}":
        return real(loader, name)
    return compile(loader.get_source(name).replace({right!r}, {wrong!r}), name, "exec")
Loader.get_code = get_code
"""


def _words(arguments):
    return arguments.split() if isinstance(arguments, str) else list(map(str, arguments))


def start(arguments, program=PLANTED, **variables):
    pipe = subprocess.PIPE
    command = program + _words(arguments)
    return subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, env=os.environ | variables
    )


def finish(process, given=None):
    try:
        stdout, stderr = process.communicate(given, timeout=400)
    finally:
        process.kill()
    assert "Traceback" not in stderr, stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def cli(arguments, program=PLANTED, given=None, **variables):
    return finish(start(arguments, program, **variables), given)


def csv_rows(folder="out"):
    with Path(folder, "results.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def by_variant(folder="out", **columns):
    rows = [x for x in csv_rows(folder) if all(x[key] == str(columns[key]) for key in columns)]
    return {row["variant"]: row for row in rows}


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.02)
    raise AssertionError("it never happened")


def plant(module, right, wrong):
    """Variables under which workers load `module` with one piece of its source replaced."""
    Path("sitecustomize.py").write_text(_REPLACING.format(module=module, right=right, wrong=wrong))
    paths = str(Path.cwd()), os.environ.get("PYTHONPATH")
    return {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
