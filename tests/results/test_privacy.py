"""What a run's shared files leave out, and that the run still goes on without it."""

import base64
import json
import os
import shutil
import stat
import sys
from pathlib import Path

import graphs
import msgspec
import numpy as np
import pytest
from graphs import Cell, steps_of
from made_up import finished_run, stored
from running import cli, csv_rows

import rnnbench
from rnnbench.measure.environment import host
from rnnbench.report.content import summary
from rnnbench.results import block, privacy, store

pytestmark = pytest.mark.usefixtures("few_passes")
TINY = {"shape": "1,2,4", "mode": "inference", "variants": "fused", "runs": 1}
# Each worker writes down the value that it got.
SPY = """
import os, sys
if "worker" in " ".join(sys.orig_argv):
    with open(os.environ["SEEN"], "a") as file:
        print(os.environ.get("DB_URL", ""), file=file)
"""


def holding(text, folder="out"):
    files = (x for x in Path(folder).rglob("*") if x.is_file())
    return sorted(x.name for x in files if text.encode() in x.read_bytes())


@pytest.fixture
def seen(monkeypatch, tmp_path):
    Path("sitecustomize.py").write_text(SPY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("SEEN", str(tmp_path / "seen"))
    return tmp_path / "seen"


def test_only_variables_that_affect_speed_keep_their_values(monkeypatch):
    given = {
        "MXNET_HOME": "/home/ada/.mxnet",
        "MXNET_STORE": "s3://ada:hunter22@bucket",
        "CUDA_LICENSEKEY": "hunter22",
        "OMP_PROC_BIND": "spread",
        "LD_PRELOAD": "/home/ada/lib/libjemalloc.so:libm.so.6",
    }
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    recorded = host.steering_variables()
    assert recorded.keys() >= given.keys()
    assert not [x for x in recorded.values() if "/ada" in x or "hunter" in x]
    assert (recorded["OMP_PROC_BIND"], recorded["CUDA_LICENSEKEY"]) == ("spread", "hidden")
    assert recorded["LD_PRELOAD"].endswith("/libjemalloc.so:libm.so.6")
    monkeypatch.setenv("MXNET_STORE", "s3://other")
    changed = {k for k, x in host.steering_variables().items() if x != recorded[k]}
    assert changed == {"MXNET_STORE"}


def test_workers_get_the_real_values_and_the_files_tell_them_apart(seen):
    secrets = ["pg://me:first secret@db", "pg://me:second-secret@db"]
    settings = [{"DB_URL": each, "OMP_WAIT_POLICY": "passive"} for each in secrets]
    results = rnnbench.run(**TINY, env=settings, output="out")
    assert set(secrets) <= set(seen.read_text().splitlines())
    assert holding("secret") == []
    assert "secret" not in repr(results) + str(results.records())
    _, first, second = (row["env"] for row in csv_rows())
    assert first != second
    assert first.startswith("DB_URL=hidden:") and first.endswith(" OMP_WAIT_POLICY=passive")
    # Nothing is left to measure, so nothing private is kept, and resuming has nothing to need.
    assert rnnbench.resume("out").records() == results.records()


@pytest.mark.slow
def test_an_unfinished_run_resumes_from_its_private_file_and_not_without_it(seen):
    def stop(progress):
        raise KeyboardInterrupt

    os.mkdir("ada")
    os.symlink(sys.prefix, "ada/env")
    python = os.path.abspath("ada/env/bin/python")
    with pytest.raises(rnnbench.Interrupted):
        rnnbench.run(**TINY, env="DB_URL=my-secret", python=python, output="out", progress=stop)
    assert holding("my-secret") == holding("/ada/") == [store.PRIVATE]
    assert stat.S_IMODE(os.stat(f"out/{store.PRIVATE}").st_mode) == 0o600
    shutil.copytree("out", "shared", ignore=shutil.ignore_patterns(".*"))
    with pytest.raises(rnnbench.UsageError, match=r"\.resume\.json, which its folder lacks"):
        rnnbench.resume("shared")
    rnnbench.merge("out", output="merged")
    for folder in ("out", "merged"):
        seen.write_text("")
        assert rnnbench.resume(folder).ok
        assert "my-secret" in seen.read_text()
        assert holding("my-secret", folder) == holding("/ada/", folder) == []


def test_a_models_folders_are_hidden_but_the_terminal_shows_where_it_was_saved():
    os.mkdir("ada")
    outputs = Cell().unroll(steps_of(3), 4, [graphs.S.zeros((0, 4))] * 2)
    graphs.save(outputs[-1][0], "ada/net", data=(3, 2, 4))
    folder = os.path.abspath("ada")
    done = cli(f"model {folder}/net --input data=3,2,4 --runs 1 --save {folder}/fast --output out")
    assert done.returncode == 0, done.stderr
    assert f"{folder}/fast/fused-symbol.json" in done.stdout
    assert holding("/ada") == []
    assert "/fast/fused-symbol.json" in Path("out/report.md").read_text()


def test_a_log_quotes_neither_a_secret_nor_the_home_folder(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    text = 'File "/home/ada/env/x.py": cannot reach pg://me:pw@db, level 1'
    private = {"hidden:0001": "pg://me:pw@db", "hidden:0002": "1"}
    assert (
        privacy.concealed(text, private) == 'File "~/env/x.py": cannot reach hidden:0001, level 1'
    )


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        ("No such file: '/srv/a, b/x.json'", "No such file: 'hidden/x.json'"),
        ('File "/srv/a/x.py", line 3', 'File "hidden/x.py", line 3'),
        ("cannot open /srv/My Project/x.npy: sorry", "cannot open hidden/x.npy: sorry"),
        ("nothing in /srv/ada, or in /ada/.", "nothing in hidden, or in hidden."),
        ("from /srv/a/x.cc:12 to lstm/fused", "from hidden/x.cc:12 to lstm/fused"),
        ("PosixPath('/srv/ada') PATH=/a/b:/c/d", "PosixPath('hidden') PATH=hidden"),
        ("-I/srv/ada file:///srv/x.py\\n/a/b", "-Ihidden file://hidden"),
        ("at //srv/données/x.py", "at hidden/x.py"),
        ("/home/ada/acme/x.py /home/ada/y.py", "hidden/x.py hidden/y.py"),
        ("/data/cell/x.py /data/cell/acme/y.py", "hidden:0001/x.py hidden/y.py"),
        ("/data/cell-acme/x.py /old/data/cell/y.py", "hidden/x.py hidden/y.py"),
        ("1/2 of a / b, (a)/b, ms/call, ./x/y.py, logs/x.log, https://mxnet.io/a/b", None),
    ],
)
def test_an_error_keeps_the_names_of_files_and_of_no_folder(monkeypatch, text, shared):
    monkeypatch.setenv("HOME", "/home/ada")
    private = {"hidden:0001": "/data/cell"}
    once = privacy.without_folders(text, private)
    assert once == (shared or text) == privacy.without_folders(once, private)


def test_a_folder_that_is_named_like_a_file_is_hidden(tmp_path):
    os.mkdir("ada.lovelace")
    assert privacy.without_folders(f"in {tmp_path}/ada.lovelace", {}) == "in hidden"


def test_an_operators_own_arrays_are_not_stored():
    values = np.arange(48, dtype="float32").reshape(6, 8) + 0.5
    results = rnnbench.run_ops(names="relu", inputs={"data": values}, runs=1, output="out")
    assert results.ok
    spec = json.loads(Path("out/results.json").read_text())["cases"][0]["case"]["spec"]
    assert len(spec["arrays"]["data"]) < 20
    assert holding(base64.b64encode(b"\x93NUMPY").decode()) == []


def test_a_run_stored_with_its_secrets_opens_and_matches_a_new_one_without_them():
    run = finished_run(envs=("", "HF_TOKEN=old-secret"))
    run.environment.variables = {"TORCH_HOME": "/home/old-secret"}
    run.command += ["--env=HF_TOKEN=old-secret", "--env={'HF_TOKEN': 'old-secret'}"]
    os.mkdir("old")
    Path("old/results.json").write_bytes(msgspec.json.encode(run, enc_hook=block.to_json))
    rnnbench.plot("old", output="out")
    assert holding("old-secret") == []
    privacy.make_shareable(run)
    comparison = rnnbench.compare("old", stored(run, "new"), fail_slower="10%")
    assert (len(comparison.changes), comparison.differences, comparison.tripped) == (4, [], False)


def test_the_lines_to_paste_quote_a_private_value_for_its_owner_alone():
    run = finished_run(envs=("NOTE='a; b c d'",))
    run.latency_limit_s = 10.0
    for measurement in run.cases[0].measurements:
        measurement.tail = [1000] * 1000
    privacy.make_shareable(run)
    view = stored(run, "out")._view
    assert "NOTE='a; b c d'" in summary.instructions(view, for_owner=True)[1]
    assert "NOTE=hidden:" in summary.instructions(view)[1]


def test_two_values_never_share_a_placeholder(monkeypatch):
    monkeypatch.setattr(privacy, "_fingerprint", lambda digest, attempt: f"{attempt:04x}")
    run = finished_run(envs=("A=first", "A=second"))
    privacy.make_shareable(run)
    assert run.private == {"hidden:0000": "first", "hidden:0001": "second"}
