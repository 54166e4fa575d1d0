"""The two main commands as people type them: real workers, default options and nothing patched."""

import json
from pathlib import Path

import pytest
from running import REAL, cli, csv_rows

pytestmark = pytest.mark.slow


def the_only_run():
    [folder] = Path("rnnbench-results").iterdir()
    return folder, csv_rows(folder), json.loads((folder / "results.json").read_text())


def is_a_picture(file):
    return file.read_bytes().startswith(b"\x89PNG") and file.stat().st_size > 5000


def test_one_shape():
    done = cli("--cell lstm --shape 64,50,500", REAL)
    assert done.returncode == 0, done.stderr
    folder, rows, stored = the_only_run()
    assert stored["aim"] == 0.1
    assert [(x["mode"], x["variant"], x["status"], x["kernel"]) for x in rows] == [
        (mode, variant, "ok", kernel)
        for mode in ("inference", "training")
        for variant, kernel in (("fused", "onednn"), ("unfused", "cells"))
    ]
    for fused, unfused in (rows[:2], rows[2:]):
        low, speedup, high = (float(fused[f"speedup{x}"]) for x in ("_low", "", "_high"))
        assert low < speedup < high
        assert speedup == pytest.approx(float(unfused["time_ms"]) / float(fused["time_ms"]), 0.25)
        assert int(fused["passes"]) >= 3 and float(fused["max_error"]) < 1e-4
    said = " ".join(done.stdout.split())
    assert "the speed of unfused (geometric mean of 2 cases)" in said
    assert "Checked: outputs, states and gradients agree" in said
    assert is_a_picture(folder / "speedup.png")


def test_deepbench_under_a_small_budget_measures_some_cases_and_estimates_others():
    done = cli("--preset deepbench --budget 90s", REAL)
    assert done.returncode == 0, done.stderr
    folder, rows, _ = the_only_run()
    assert {x["status"] for x in rows} == {"ok", "not-run"}
    fused = [x for x in rows if x["variant"] == "fused"]
    measured = [x for x in fused if x["speedup"]]
    estimated = [x for x in fused if x["estimated_speedup"]]
    assert len(fused) == 177 and measured and estimated
    for row in estimated:
        low, high = (float(row[f"estimated_speedup_{x}"]) for x in ("low", "high"))
        assert row["status"] == "not-run" and low < float(row["estimated_speedup"]) < high
    said = " ".join(done.stdout.split())
    assert f"{len(measured)} measured" in said
    assert "Checked: outputs, states and gradients agree" in said
    assert is_a_picture(folder / "overview.png")
