"""The manual: its examples, commands and links, and the findings against their stored runs."""

import re
import runpy
import shlex
import statistics
import sys
from pathlib import Path

import pytest
from needs import ROOT
from running import cli

import rnnbench
from rnnbench.base.options import parse
from rnnbench.cli import main
from rnnbench.measure.options import MeasuringOptions
from rnnbench.workloads.metrics.options import MetricsOptions
from rnnbench.workloads.ops.options import OpsOptions
from rnnbench.workloads.rnn.options import RnnOptions
from rnnbench.workloads.rnn.variants import VARIANTS

OPTIONS = {"metrics": MetricsOptions, "ops": OpsOptions}
GUIDE = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = ROOT / "docs/reference"
PAGES = [*GUIDE, *sorted(REFERENCE.glob("*.md")), ROOT / "CHANGELOG.md", ROOT / "scripts/README.md"]


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x, "python")], ids=name_of)
def test_the_python_examples_run(page):
    lines = ["import quick_runs; quick_runs.shorten()"]
    for block in blocks(page, "python"):
        if file := re.match(r"# (\w+\.py)\n", block):
            Path(file[1]).write_text(block)
        else:
            lines.append(block)
    done = cli(["-c", "\n".join(lines)], [sys.executable], PYTHONPATH=str(ROOT / "tests/support"))
    assert done.returncode == 0, done.stderr


def all_examples():
    return "\n".join(x.epilog or "" for x in (main.rnnbench, *main.rnnbench.commands.values()))


def test_the_commands_name_only_options_that_exist():
    text = "".join(block for page in PAGES for block in blocks(page, "sh"))
    lines = text.replace("\\\n", "").splitlines()
    commands = [shlex.split(line, comments=True) for line in lines]
    ours = [words for program, *words in commands if program in ("rnnbench", "scripts/run")]
    assert len(ours) > 15
    for words in ours:
        name, *arguments = ["run", *words] if words[0].startswith("-") else words
        main.rnnbench.commands[name].make_context(name, arguments)


def test_the_helps_examples_on_built_in_cases_are_accepted():
    """The others name the user's own files."""
    lines = re.findall(r"^ +rnnbench (.*)", all_examples(), re.M)
    examples = {
        re.sub(r"  .*", "", line) for line in lines if not re.search("net|OLD|chart|cells", line)
    }
    assert len(examples) > 10
    for example in examples:
        name, *arguments = shlex.split(("run " if example[0] == "-" else "") + example)
        values = main.rnnbench.commands[name].make_context(name, arguments).params
        given = {key: x for key, x in values.items() if x not in (None, (), False)}
        for kind in (OPTIONS.get(name, RnnOptions), MeasuringOptions):
            parse(kind, given)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), (path, anchor)


def test_the_findings_tables_are_those_of_the_stored_runs():
    page = (REFERENCE / "findings.md").read_text()
    with_tables = runpy.run_path(str(ROOT / "scripts/findings.py"))["with_tables"]
    emptied = re.sub(r"(?<=-->\n)(\|.*\n)+", "", page)
    assert emptied != page
    assert with_tables(emptied) == page


def test_the_findings_account_for_every_deepbench_case():
    script = runpy.run_path(str(ROOT / "scripts/findings.py"))
    headings, *groups, total = script["summary"]()
    assert (headings[-2:], total[0]) == (["measured", "estimated"], "all")
    for lines in (groups, [total], list(script["by_size"]())[1:]):
        assert sum(int(count) for line in lines for count in line[-2:]) == 177


def test_the_list_of_operators_is_the_writers():
    page = (REFERENCE / "convert.md").read_text()
    assert "`SequenceLast`" in page.partition("<!-- operators -->")[2]
    assert runpy.run_path(str(ROOT / "scripts/operators_page.py"))["with_operators"](page) == page


@pytest.mark.parametrize(
    ("page", "run"),
    [("README.md", "first"), ("docs/shape.md", "first"), ("docs/deepbench.md", "deepbench-15m")],
)
def test_the_output_shown_is_that_of_the_stored_run(monkeypatch, page, run):
    monkeypatch.setenv("COLUMNS", "120")
    printed = repr(rnnbench.load(ROOT / "docs/findings" / run)).splitlines()
    shown = blocks(ROOT / page, "text")[0].splitlines()
    assert len(shown) > 8 and set(shown) <= set(printed)


def test_the_guide_can_be_read_in_one_sitting():
    assert sum(len(page.read_text().split()) for page in GUIDE) < 6500


def test_every_page_and_every_script_is_in_an_index():
    indexes = {
        ROOT / "README.md": GUIDE,
        REFERENCE / "README.md": REFERENCE.glob("*.md"),
        ROOT / "scripts/README.md": (x for x in (ROOT / "scripts").iterdir() if x.is_file()),
    }
    for index, files in indexes.items():
        listed = re.findall(r"[`(/]([\w.-]+)[`)]", index.read_text())
        assert {x.name for x in files} - {"README.md"} <= set(listed), index


def test_the_readmes_figures_are_those_of_the_stored_runs():
    readme = " ".join((ROOT / "README.md").read_text().split())
    deepbench, variants = (
        rnnbench.load(ROOT / "docs/findings" / x) for x in ("deepbench", "variants")
    )
    fused = deepbench.select(variant="fused").records()
    speedups = [x["speedup"] or x["estimated_speedup"] for x in fused]
    measured = sum(x["status"] == "ok" for x in fused)
    assert (
        f"{statistics.geometric_mean(speedups):.2f}x the speed of cells (geometric mean of "
        f"{len(fused)} cases: {measured} measured, {len(fused) - measured} estimated), and at up "
        f"to {max(speedups):.0f}x"
    ) in readme
    sizes = [x["batch"] * x["steps"] for x in fused if x["verdict"] == "slower"]
    assert f"All {len(sizes)} losses lie at batch x steps of {max(sizes)} or below" in readme
    tuned = rnnbench.load(ROOT / "docs/findings/tuned").select(variant="fused", shape="64,50,500")
    [row] = tuned._view.rows
    assert f"from {row.default_speedup.value:.2f}x to {row.speedup.value:.2f}x" in readme
    for lost in variants.select(variant="fused", verdict="slower").records():
        packed = variants.record(variant="packed", case_id=lost["case_id"])
        if lost["mode"] == "inference":
            assert packed["verdict"] == "faster"
        else:
            assert f"still runs at {packed['speedup']:.2f}x" in readme


def test_every_variant_is_in_the_manuals_table():
    listed = re.findall(r"^\| `([\w-]+)` \|", (REFERENCE / "options.md").read_text(), re.M)
    assert {each.name for each in VARIANTS} <= set(listed)


def test_the_pages_on_the_code_name_files_that_exist():
    pages = [ROOT / "docs/architecture.md", REFERENCE / "internals.md", REFERENCE / "extending.md"]
    names = re.findall(r"`([\w/]+\.py)`", "".join(page.read_text() for page in pages))
    files = [
        x.as_posix()
        for part in ("rnnbench", "tests", "scripts")
        for x in (ROOT / part).rglob("*.py")
    ]
    assert len(names) > 40
    assert not [name for name in names if not any(x.endswith(f"/{name}") for x in files)]
