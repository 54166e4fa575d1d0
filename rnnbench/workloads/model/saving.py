"""`--save`: hands the user the variants that passed."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rnnbench import __version__
from rnnbench.base.errors import UsageError
from rnnbench.results.ranking import versus
from rnnbench.results.rows import Row
from rnnbench.workloads.base import CaseRequest
from rnnbench.workloads.model import handover
from rnnbench.workloads.model.files import ModelFiles

_FORMATS = {
    "fused": "mxnet",
    "torch": "torch",
    "onnxruntime": "onnx",
    "onnxruntime-int8": "onnx-int8",
}
"""The format of each variant. A later one's worker can also write the earlier ones."""

AskAs = Callable[[Row, str, str, dict[str, Any]], Any]
"""Calls a function in a worker like the row's own. A fault is answered as `{"problem": why}`."""


class Delivery(NamedTuple):
    lines: list[str]
    """The lines that the user is shown."""
    mismatches: dict[tuple[str, int], str]
    """The faults that were found on the way, by case id and contender's index."""
    problem: str = ""
    """What kept it from finishing, such as a full disk. Resuming tries again."""


def request(
    folder: str | None, found: ModelFiles, modes: Sequence[str], request: CaseRequest
) -> dict[str, str]:
    """Checks before measuring that `--save` can work, and returns where to save, if anywhere."""
    if folder is None:
        return {}
    formats = [name for variant, name in _FORMATS.items() if variant in request.variants]
    obstacles = {
        "the model's weights, and none were found; try --params FILE": found.weights is None,
        "verification; leave out --no-verify": not request.verify,
        "inference, which the files are for; try --mode both": "inference" not in modes,
        "fused, onnxruntime or torch among --variants": not formats,
    }
    for obstacle, is_present in obstacles.items():
        if is_present:
            raise UsageError(f"--save needs {obstacle}")
    # MXNet and ONNX files are refused even if not asked for: they would be another model's.
    path = handover.checked_folder(
        folder, ["mxnet", "onnx", *formats], "--save", bool(found.predictor)
    )
    return {"folder": str(path), "shown": os.path.expanduser(folder)}


def deliver(wanted: dict[str, str], cases: list[list[Row]], ask: AskAs) -> Delivery:
    """Saves each variant that passed in inference, and returns what to tell the user."""
    cases = [rows for rows in cases if rows[0].case.mode == "inference"]
    lines, passed = [], {}
    for variant in _FORMATS:
        rows = [row for each in cases for row in each if row.contender.variant == variant]
        # A setting that cannot run says nothing against the files. Any other fault does.
        ran = [row for row in rows if row.status != "unsupported"] or rows
        if failing := [row for row in ran if row.status != "ok"]:
            lines.append(f"{variant} is not saved: its status is {failing[0].status}.")
        elif ran:
            passed[variant] = ran
    try:
        answer = _save(wanted, passed, ask) if passed else {}
    except UsageError as error:
        return Delivery(lines, {}, f"{' and '.join(passed)} is not saved yet: {error}")
    mismatches: dict[tuple[str, int], str] = {}
    for variant, ran in passed.items():
        outcome = answer.get("formats", {}).get(_FORMATS[variant], answer)
        if reason := handover.failure(outcome):
            lines.append(f"{variant} is not saved: {reason}.")
            if "mismatch" in outcome:
                mismatches |= {(row.case.id, row.index): reason for row in ran}
            continue
        lines += handover.success(variant, outcome)
        if not any(_is_faster(row, cases) for row in ran):
            lines.append(f"{variant} was not shown to be faster than the original.")
    if handover.files_of(answer):
        lines += [note for note in answer["notes"] if note not in cases[0][0].run.overview]
        lines.append(handover.check_line(wanted["shown"]))
    return Delivery(lines, mismatches)


def _is_faster(row: Row, cases: list[list[Row]]) -> bool:
    peers = (each for rows in cases for each in rows if each.case is row.case)
    original = next(
        (x for x in peers if (x.contender.variant, x.status) == ("original", "ok")), None
    )
    return original is not None and versus(row, original).verdict == "faster"


def _save(wanted: dict[str, str], passed: dict[str, list[Row]], ask: AskAs) -> handover.Answer:
    """Has a worker write and check the wanted formats.

    Raises UsageError if saving fails for a cause other than the model, such as a full disk.
    """
    *_, rows = passed.values()
    procedure, folder = rows[0].run.procedure, Path(wanted["folder"])
    arguments = {
        "version": __version__,
        "specs": list({row.case.id: row.case.spec for row in rows}.values()),
        "shown": wanted["shown"],
        "seed": procedure.seed,
        "ctx": procedure.ctx,
        **({"max_error": procedure.max_error} if procedure.max_error else {}),
    }

    def save(formats: list[str], scratch: str) -> handover.Answer:
        asked = arguments | {"formats": formats, "folder": scratch}
        return dict(ask(rows[0], "rnnbench.graph.convert.saving", "save", asked))

    answer = handover.write(folder, "--save", [_FORMATS[variant] for variant in passed], save)
    if "problem" in answer:
        raise UsageError(f"saving in {folder} failed: {answer['problem']}")
    return answer
