"""`--save`: hands the user the variants that passed."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rnnbench.errors import UsageError
from rnnbench.graph.writers import FORMATS
from rnnbench.results.ranking import versus
from rnnbench.results.rows import Row
from rnnbench.results.store import writing
from rnnbench.values import stored_path
from rnnbench.workloads.abilities import AskAs, Delivery
from rnnbench.workloads.base import Surroundings
from rnnbench.workloads.model.files import ModelFiles

_FORMATS = {"fused": "mxnet", "onnxruntime": "onnx"}
_FILES = {variant: FORMATS[name].files for variant, name in _FORMATS.items()}


def request(
    folder: str | None, found: ModelFiles, modes: Sequence[str], surroundings: Surroundings
) -> dict[str, str]:
    """Checks, before anything is measured, that there will be something to save and room for it."""
    if folder is None:
        return {}
    obstacles = {
        "the model's weights, and none were found; try --params FILE": found.weights is None,
        "verification; leave out --no-verify": not surroundings.verify,
        "inference, which the files are for; try --mode both": "inference" not in modes,
        "fused or onnxruntime among --variants": not set(_FILES) & set(surroundings.variants),
    }
    for obstacle in (text for text, present in obstacles.items() if present):
        raise UsageError(f"--save needs {obstacle}")
    path = Path(stored_path(folder))
    nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"--save cannot write in {nearest}")
    _check_free(path, [name for names in _FILES.values() for name in names])
    return {"folder": str(path), "shown": os.path.expanduser(folder)}


def _check_free(folder: Path, names: Sequence[str]) -> None:
    for path in (folder / name for name in names if os.path.lexists(folder / name)):
        raise UsageError(f"--save would overwrite {path}; move it, or name another folder")


def deliver(wanted: dict[str, str], cases: list[list[Row]], ask: AskAs) -> Delivery:
    """What is said of each variant is kept in `wanted`, so that resuming saves only the rest."""
    mismatches: dict[tuple[str, int], str] = {}
    problem = ""
    cases = [rows for rows in cases if rows[0].case.spec["mode"] == "inference"]
    for variant in (each for each in _FILES if each not in wanted):
        rows = [row for each in cases for row in each if row.contender.variant == variant]
        # A setting that cannot run says nothing against the files. Any other fault does.
        ran = [row for row in rows if row.status != "unsupported"] or rows
        if failing := [row for row in ran if row.status != "ok"]:
            wanted[variant] = f"{variant} is not saved: its status is {failing[0].status}."
        elif ran:
            try:
                answer = _save(wanted, ran, ask)
            except UsageError as error:
                problem = problem or f"{variant} is not saved yet: {error}"
                continue
            if answer["mismatch"]:
                reason = f"its saved files differ from the original: {answer['mismatch']}"
                mismatches |= {(row.case.id, row.index): reason for row in ran}
                wanted[variant] = f"{variant} is not saved: {reason}."
            else:
                is_faster = any(_is_faster(row, cases) for row in ran)
                wanted[variant] = "\n".join(_saved_lines(variant, answer, is_faster))
    lines = [
        line for variant in _FILES if variant in wanted for line in wanted[variant].split("\n")
    ]
    return Delivery(lines, mismatches, problem)


def _saved_lines(variant: str, answer: dict[str, Any], is_faster: bool) -> list[str]:
    lines = [
        f"Saved {variant}, which takes {answer['takes']}. A size given as a number is fixed.",
        f"Loaded it again and checked it on {'; '.join(answer['checked'])}. To load it:",
        *answer["lines"],
    ]
    if not is_faster:
        lines.append(f"{variant} was not shown to be faster than the original.")
    return lines


def _is_faster(row: Row, cases: list[list[Row]]) -> bool:
    peers = (each for rows in cases for each in rows if each.case is row.case)
    original = next(
        (x for x in peers if (x.contender.variant, x.status) == ("original", "ok")), None
    )
    return original is not None and versus(row, original).verdict == "faster"


def _save(wanted: dict[str, str], rows: list[Row], ask: AskAs) -> dict[str, Any]:
    """The worker's answer. Raises UsageError for a fault that says nothing against the model."""
    folder, first = Path(wanted["folder"]), rows[0]
    variant, specs = first.contender.variant, list({x.case.id: x.case.spec for x in rows}.values())
    is_onnx, made_here = variant == "onnxruntime", not folder.exists()
    settings = first.run.settings
    common = {
        "to": _FORMATS[variant],
        "shown": wanted["shown"],
        "seed": settings.seed,
        "ctx": settings.ctx,
    }

    def attempt(scratch: str, specs: list[Any]) -> dict[str, Any]:
        arguments = common | {"folder": scratch, "specs": specs}
        answer: dict[str, Any] = ask(first, "rnnbench.graph.saving", "save", arguments)
        if "problem" in answer:
            raise UsageError(f"saving in {folder} failed: {answer['problem']}")
        return answer

    try:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".rnnbench-", dir=folder) as scratch:
                answer = attempt(scratch, specs)
                if answer["mismatch"] and is_onnx and specs[1:]:
                    # The export may have fixed a size that was swept; it then holds for one shape.
                    answer = attempt(scratch, specs[:1])
                if not answer["mismatch"]:
                    _check_free(folder, _FILES[variant])
                    for name in _FILES[variant]:
                        Path(scratch, name).rename(folder / name)
    finally:
        if made_here:
            with contextlib.suppress(OSError):  # only an empty folder is removed
                folder.rmdir()
    return answer
