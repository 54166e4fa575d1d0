"""The command line, end to end on real frameworks."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import needs
import pytest
from running import REAL, by_variant, cli, csv_rows

CONTRACT = (
    "case_id,workload,name,cell,mode,batch,steps,input,hidden,layers,bidirectional,layout,dropout,"
    "full_step,dtype,params,ctx,threads,hybridize,variant,baseline,kernel,status,reason,time_ms,"
    "time_low_ms,time_high_ms,samples_per_s,gflops,speedup,speedup_low,speedup_high,max_error,peak_mb"
)


def test_one_shape_gives_four_verified_rows_and_every_file():
    done = cli("--cell lstm --shape 2,3,5,8 --latency --full-step --ctx cpu(1) --runs 4", REAL)
    [folder] = Path("rnnbench-results").iterdir()
    rows = csv_rows(folder)
    assert done.returncode == 0
    assert ",".join(rows[0]).startswith(CONTRACT)
    assert [(x["mode"], x["variant"], x["kernel"], x["full_step"]) for x in rows] == [
        ("inference", "fused", "onednn", "false"),
        ("inference", "unfused", "cells", "false"),
        ("training", "fused", "onednn", "true"),
        ("training", "unfused", "cells", "true"),
    ]
    for row in rows:
        assert [row[x] for x in ("status", "batch", "input", "ctx", "threads")] == [
            "ok",
            "1",
            "5",
            "cpu:1",
            "1",
        ]
        assert float(row["time_low_ms"]) < float(row["time_ms"]) < float(row["time_high_ms"])
        assert float(row["speedup_low"]) <= float(row["speedup"]) <= float(row["speedup_high"])
        assert 0 < float(row["max_error"]) < 1e-4
        assert float(row["peak_mb"]) > 50
        assert float(row["first_step_ms"]) > 0
    assert {"speedup.png", "speedup.svg", "report.md", "report.html"} <= {
        x.name for x in folder.iterdir()
    }
    stored = json.loads((folder / "results.json").read_text())
    assert (
        "MKLDNN"
        in stored["environment"]["interpreters"]["default"]["frameworks"]["mxnet"]["features"]
    )
    assert done.stdout.splitlines()[-1] == f"Saved in {folder}"


@pytest.mark.slow
def test_peak_memory_is_unaffected_by_an_earlier_case():
    cli(
        "--shape 1,1,2048 --shape 32,2000,8 --mode inference --variants fused "
        "--runs 1 --output out",
        FRESH_WORKERS="1",
    )
    wide, narrow = (float(row["peak_mb"]) for row in csv_rows())
    assert narrow < wide - 200


@pytest.mark.slow
def test_explain_finds_the_weight_preparation_that_packed_avoids():
    Path("profile.json").write_text("mine")
    done = cli(
        "explain --shape 1,2,256 --mode inference --variants fused,packed,unfused --output out"
    )
    run = json.loads(Path("out/results.json").read_text())
    fused, packed, unfused = (
        {
            x["operator"]: (x["category"], round(x["calls"]))
            for x in each["explanation"]["operators"]
        }
        for each in run["cases"][0]["measurements"]
    )
    assert fused["_rnn_param_concat"] == ("weight preparation", 1)
    assert packed["RNN: oneDNN recurrence"] == ("matrix products", 1)
    assert "_rnn_param_concat" not in packed
    assert unfused["FullyConnected"] == ("matrix products", 4)
    assert done.stdout.count("of this machine's limit") == 3
    # MXNet's profiler deletes its output path, by default a profile.json in the user's folder.
    assert (Path("profile.json").read_text(), Path(os.devnull).is_char_device()) == ("mine", True)


@pytest.mark.slow
def test_one_run_pairs_two_mxnets_pytorch_and_onnx_runtime():
    needs.packages("torch", "onnx", "onnxruntime")
    done = cli(
        "explain --cell lstm --shape 2,3,8 --layers 2 --bidirectional --output out "
        f"--python old={sys.executable} --python new={needs.mxnet2()} "
        "--variants fused,unfused,torch,onnxruntime",
    )
    labels = [
        "fused@old",
        "unfused@old",
        "torch@old",
        "onnxruntime@old",
        "fused@new",
        "unfused@new",
    ]
    assert done.returncode == 0
    assert "Left out torch@new: torch is not installed in the environment new" in done.stderr
    assert "no profile" not in done.stdout
    rows = by_variant(mode="inference")
    assert [(x, rows[x]["status"], rows[x]["baseline"]) for x in rows] == [
        (label, "ok", "unfused@old") for label in labels
    ]
    statuses = [row["status"] for row in by_variant(mode="training").values()]
    assert statuses == ["ok", "ok", "ok", "unsupported", "ok", "ok"]
    timelines = [json.loads(path.read_text()) for path in Path("out/timelines").iterdir()]
    assert len(timelines) == 11
    for timeline in timelines:
        # The trace event format allows a bare list, or an object that holds it.
        events = timeline if isinstance(timeline, list) else timeline["traceEvents"]
        spans = [x["name"] for x in events if x["ph"] in ("B", "X") and x["ts"] >= 0]
        assert any(re.search("RNN|FullyConnected|lstm|LSTM", name) for name in spans)


def test_a_dry_run_prints_the_plan_and_stores_nothing():
    done = cli("--preset deepbench --dry-run --format json", REAL)
    plan = json.loads(done.stdout)
    assert len(plan) == 177
    assert {"run", "over budget"} <= {entry["plan"] for entry in plan}
    assert "would be estimated, in about" in done.stderr
    assert list(Path().iterdir()) == []


@pytest.mark.slow
def test_shards_from_a_file_on_standard_input_merge_into_the_whole():
    shapes = "name;N;seq_len;Hidden Units\n=a;1;2;3\nb;2;2;3\nc;4;2;3\n"
    for shard in (1, 2):
        cli(
            f"--shapes - --mode inference --variants sound,twin --shard {shard}/2 --output {shard}",
            given=shapes,
        )
    assert "Missing shards: 2/2" in cli("merge 1 --output half").stderr
    done = cli("merge 1 2 --output out --format csv")
    assert done.stdout == Path("out/results.csv").read_text()
    assert sorted((x["name"], x["status"]) for x in csv_rows()[::2]) == [
        ("'=a", "ok"),
        ("b", "ok"),
        ("c", "ok"),
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--shape 64,50", "as in --shape 64,50,500"),
        ("--shap 1,2,3", "no option --shap; did you mean --shape?"),
        ("--shape", "as in --shape 64,50,500"),
        ("--cell lstm", "say what to measure"),
        ("--shape 1,2,3 --cell lsmt", "the choices are lstm, gru"),
        ("--shape 1,2,3 --layers 0", "a whole number from 1 to 1,000"),
        ("--shape 1,2,3 --dropout nan", "from 0.001 to below 1"),
        ("--shape 1,2,3 --threads two", "a whole number from 1"),
        ("--shape 1,2,3 --budget soon", "as in --budget 90s"),
        ("--shape 1,2,3 --baseline packed", "--baseline 'packed' is not known"),
        ("--shape 1,2,3 --shard 3/2", "as in --shard 1/4"),
        ("--shape 1,2,3 --seed 1 --seed 1 --seed=2", "--seed takes one value, and was given both"),
        ("compare a b --drift 1% --drift 2%", "--drift takes one value"),
        ("--shape 1,2,3 --layout-order NTC", "did you mean --layout?\n"),
        ("--shape 1,2,3 --no-bidirectional", "no option --no-bidirectional; see"),
        ("--shape 1,2,3 --verify", "no option --verify; see"),
        ("--shape 1,2,3 --unroll", "no option --unroll; see"),
        ("--shape 1,2,3 --python /bin/false", "does not run as Python"),
        ("--shape 1,2,3 --format xml", "the choices are table, csv"),
        ("--shape 1,2,3 --ctx 'gpu(0)'", "mxnet 1.9.1 has no CUDA"),
        ("--preset deepbench --cell rnn-tanh", "leaves no shape"),
        ("--shapes absent.csv", "No such file"),
        ("--resume absent", "holds no results.json"),
        ("frobnicate", "rnnbench --help"),
    ],
)
def test_a_wrong_option_gets_one_line_before_anything_runs(arguments, words):
    done = cli(shlex.split(arguments), REAL)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert words in done.stderr
    assert not list(Path().glob("*/*"))


def test_each_depth_is_a_case_unless_the_list_fixes_it():
    Path("deep.csv").write_text("batch,steps,hidden,layers\n2,2,2,7\n")
    options = "--shape 1,1,1 --shapes deep.csv --mode inference --layers 3 --layers 1,2"
    plan = json.loads(cli(f"{options} --dry-run --format json", REAL).stdout)
    depths = sorted(each["case_id"].partition("-h")[2] for each in plan)
    assert depths == ["1", "1-2layers", "1-3layers", "2-7layers"]


def test_no_arguments_prints_short_help_with_examples():
    done = cli("", REAL)
    assert done.returncode == 0
    assert "rnnbench --cell lstm --shape 64,50,500" in done.stdout
    assert len(done.stdout.splitlines()) < 35


def test_shapes_lists_the_catalog_in_a_form_that_reads_back():
    listed = cli("shapes --format csv", REAL).stdout
    assert len(listed.splitlines()) == 126
    assert cli("shapes --shapes - --format csv", REAL, given=listed).stdout == listed


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("rnnbench ex", "explain"), ("rnnbench --cell g", "gru"), ("rnnbench --pres", "--preset")],
)
def test_shell_completion(typed, offered):
    position = str(len(typed.split()) - 1)
    done = cli("", REAL, _RNNBENCH_COMPLETE="bash_complete", COMP_WORDS=typed, COMP_CWORD=position)
    assert done.stdout.split() == [f"plain,{offered}"]


def test_a_new_workload_brings_its_own_option_column_and_chart():
    toy = [sys.executable, str(Path(__file__).parents[1] / "support/toy.py")]
    done = cli("sort --length 10,100,2000 --output out", toy)
    assert done.returncode == 0
    assert [(x["length"], x["status"], x["reason"]) for x in csv_rows()[1::2]] == [
        ("10", "ok", ""),
        ("100", "ok", ""),
        ("2000", "unsupported", "quick does not support long arrays"),
    ]
    assert Path("out/curve-length.png").exists()
    assert "rnnbench sort --length=10,100,2000" in Path("out/report.md").read_text()


@pytest.mark.parametrize(
    ("command", "first", "absent"),
    [
        ("run", "--shape", []),
        ("metrics", "--batch", ["--max-error", "--hybridize", "--latency-limit", "--no-estimate"]),
        ("ops", "--shape", ["--max-error", "--hybridize", "--under-load"]),
        ("tune", "--shape", ["--fail-slower", "--shard", "--no-verify"]),
    ],
)
def test_the_help_lists_the_options_that_apply_and_the_usual_ones_first(command, first, absent):
    listed = re.findall(
        r"^  (--[a-z-]+)", cli([command, "--help"]).stdout.split("What to")[1], re.M
    )
    assert listed[0] == first
    assert "--output" in listed and not set(absent) & set(listed)
