"""Names in any script, in a table that plain pdflatex compiles."""

import subprocess
import unicodedata
from pathlib import Path

import needs
from made_up import finished_run, stored
from msgspec.structs import replace
from running import REAL, cli

from rnnbench.report.formats.latex import latex_report, latex_table
from rnnbench.report.formats.latex_text import escape_latex, lacks_letters

NAMES = {
    "β-net ≥ 2": "β-net ≥ 2",
    "Café über Straße": "Café über Straße",
    "cafe\N{COMBINING ACUTE ACCENT} noir": "café noir",
    "模型": "[U+6A21 U+578B]",
    "go 🚀": "go [U+1F680]",
    '"q" Жук': '"q" [U+0416 U+0443 U+043A]',
}


def compiled(table):
    """Returns the PDF's text, without its spaces."""
    document = "\\documentclass{article}\\begin{document}\n" + table + "\\end{document}"
    Path("paper.tex").write_text(document, encoding="utf-8")
    command = [needs.program("pdflatex"), "-halt-on-error", "-no-shell-escape", "paper.tex"]
    subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL)
    assert b"Missing character" not in Path("paper.log").read_bytes()
    shown = subprocess.check_output([needs.program("pdftotext"), "-raw", "paper.pdf", "-"])
    return unicodedata.normalize("NFC", "".join(shown.decode().split()))


def named_run():
    run = finished_run(shape="1..32,9,8", mode="training")
    run.environment.host.cpu = "龙芯 ^^^M\\undefined"
    for result, name in zip(run.cases, NAMES, strict=True):
        result.case = replace(result.case, name=name)
    return stored(run, "run")


def test_every_name_is_set_or_given_by_its_codes_and_kept_in_a_comment():
    table = latex_report(named_run()._view)
    shown = compiled(table)
    assert [x for x in NAMES.values() if x.replace(" ", "") not in shown] == []
    comments = [line for line in table.splitlines() if "U+ codes" in line]
    assert len(comments) == 3 and all(line.startswith("% ") for line in comments)
    assert "模型: lstm training" in comments[0]


def test_a_comparison_of_such_names_compiles():
    named_run()
    assert "[U+6A21U+578B]" in compiled(cli("compare run run --format latex", REAL).stdout)


def test_every_character_that_has_a_command_compiles():
    known = [x for x in map(chr, range(0x20, 0x2400)) if x.isprintable() and not lacks_letters(x)]
    assert len(known) > 400 and all(escape_latex(x).isascii() for x in known)
    lines = [["".join(known[n : n + 30])] for n in range(0, len(known), 30)]
    assert "U+" not in compiled(latex_table(["letters"], lines))
