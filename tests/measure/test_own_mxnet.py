"""The environment that rnnbench makes where the user has no MXNet."""

import os
import signal
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from running import by_variant, cli, finish, start, wait_until

from rnnbench.measure.environment import advice, own_mxnet

MAKE = """
from rnnbench.measure.environment import own_mxnet
own_mxnet._REQUIREMENTS = ["tiny"]
own_mxnet.make(lambda: False)
assert own_mxnet.is_ready()
"""
WITHOUT_MXNET = "import sys; sys.modules['mxnet'] = None"


@pytest.fixture(autouse=True)
def with_no_index(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))


@pytest.fixture
def without_mxnet(tmp_path):
    Path("sitecustomize.py").write_text(WITHOUT_MXNET)
    return {"PYTHONPATH": str(tmp_path)}


def tiny_wheel():
    with zipfile.ZipFile("tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")


@pytest.mark.slow
def test_it_is_made_once_past_a_killed_run_and_two_at_a_time_and_nowhere_else(tmp_path):
    tiny_wheel()
    killed = start(["-c", MAKE], [sys.executable])
    wait_until(lambda: os.path.exists(own_mxnet.python()))
    killed.send_signal(signal.SIGKILL)
    killed.wait()
    assert not own_mxnet.is_ready()
    Path("pip.conf").write_text(f"[install]\ntarget = {tmp_path}/theirs\nroot = {tmp_path}/theirs")
    elsewhere = {"PIP_TARGET": str(tmp_path / "theirs"), "PIP_CONFIG_FILE": "pip.conf"}
    both = [start(["-c", MAKE], [sys.executable], **elsewhere) for _ in range(2)]
    done = list(map(finish, both))
    assert [each.returncode for each in done] == [0, 0]
    assert sum("Installing MXNet" in each.stderr for each in done) == 1
    subprocess.run([own_mxnet.python(), "-c", "import tiny"], check=True)
    assert not os.path.exists("theirs")


@pytest.mark.slow
def test_without_a_network_the_error_has_the_pip_line_and_nothing_is_left(without_mxnet):
    done = cli("--shape 1,2,4", **without_mxnet)
    assert done.returncode == 2
    assert "run `pip install mxnet==1.9.1 'numpy<2' setuptools`" in done.stderr.splitlines()[-1]
    assert not own_mxnet.folder().exists()


@pytest.mark.slow
def test_a_run_uses_it_and_resumes_with_it(without_mxnet):
    python = Path(own_mxnet.python())
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec {sys.executable} -E "$@"\n')
    python.chmod(0o755)
    (own_mxnet.folder() / ".ready").touch()
    done = cli("--shape 1,2,4 --mode inference --runs 1 --output out", **without_mxnet)
    assert "MXNet is not installed here, so rnnbench uses its own" in done.stderr
    assert [row["status"] for row in by_variant().values()] == ["ok", "ok"]
    assert "cache" not in Path("out/results.json").read_text()
    assert cli("--resume out", **without_mxnet).returncode == 0


@pytest.fixture
def installs(monkeypatch):
    """Stands in for venv and pip, and lists the times that pip ran."""
    found = []

    def run(command, lock):
        Path(own_mxnet.python()).parent.mkdir(parents=True, exist_ok=True)
        Path(own_mxnet.python()).touch()
        if "pip" in command:
            (own_mxnet.folder() / "libmxnet.so").write_text("whole")
            found.append(command)

    monkeypatch.setattr(own_mxnet, "_run", run)
    return found


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_text("cut")])
def test_a_damaged_one_is_made_again(installs, damage, capsys):
    for _ in range(2):
        own_mxnet.make(loads=lambda: pytest.fail("nothing has changed"))
    damage(own_mxnet.folder() / "libmxnet.so")
    own_mxnet.make(loads=lambda: False)
    assert (len(installs), (own_mxnet.folder() / "libmxnet.so").read_text()) == (2, "whole")
    assert f"{own_mxnet.folder()} is damaged" in capsys.readouterr().err


def test_one_that_was_changed_and_still_loads_is_kept(installs):
    own_mxnet.make(loads=lambda: False)
    (own_mxnet.folder() / "added.py").touch()
    own_mxnet.make(loads=lambda: True)
    assert (len(installs), own_mxnet.is_ready()) == (1, True)


def test_all_of_venvs_message_is_shown(monkeypatch, tmp_path):
    said = "ensurepip is not\navailable.\n\n    apt install python3.9-venv\n\nFailing command: x"
    for name, text in (("python3.12", "no such version"), ("python3.9", said)):
        Path(name).write_text(f"#!/bin/sh\necho '{text}'\nexit 1\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python3.12"))
    whole = "ensurepip is not available. apt install python3.9-venv Failing command: x"
    with pytest.raises(own_mxnet.CannotMake, match=whole):
        own_mxnet.make(loads=lambda: False)


def test_mxnet_beside_another_runtime_gets_one_pip_line_and_no_environment(without_mxnet):
    Path("sitecustomize.py").write_text(WITHOUT_MXNET + "; sys.modules['onnx'] = None")
    done = cli("--shape 1,2,4 --variants fused,onnxruntime", **without_mxnet)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    numpy = metadata.version("numpy")
    assert f"`pip install mxnet==1.9.1 setuptools onnxruntime onnx numpy=={numpy}`" in done.stderr
    assert not os.path.exists("cache")


def test_a_pip_line_keeps_a_numpy_that_mxnet_works_with():
    assert advice.how_to_install(["onnxruntime"], "1.23.5").endswith("onnx numpy==1.23.5`")
    assert "'numpy<2'" in advice.how_to_install(["mxnet"], "2.1.0")


@pytest.mark.parametrize("extra", ["", "onnx"])
def test_installing_needs_no_mxnet_and_accepts_the_numpy_that_it_works_with(extra):
    """Follows the requirements of the installed releases, which setup.cfg limits."""
    waiting, on_numpy = [("rnnbench", extra)], []
    while waiting:
        name, chosen = waiting.pop()
        try:
            listed = map(Requirement, metadata.requires(name) or [])
        except metadata.PackageNotFoundError:
            continue
        for each in listed:
            where = {"extra": chosen, "python_version": "3.11"}
            if each.marker is None or each.marker.evaluate(where):
                assert not each.name.startswith("mxnet")
                on_numpy += [each.specifier] if each.name == "numpy" else []
                waiting.append((each.name, ""))
    assert len(on_numpy) > 3
    assert all("1.23.5" in each and "1.26.4" in each for each in on_numpy)
