"""`--save`: hands the user the variants that passed."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rnnbench.errors import UsageError
from rnnbench.results.ranking import versus
from rnnbench.results.rows import Row
from rnnbench.results.store import writing
from rnnbench.workloads.base import AskAs, Delivery, Surroundings
from rnnbench.workloads.model.files import ModelFiles

_FILES = {"fused": ("fused-symbol.json", "fused-0000.params"), "onnxruntime": ("model.onnx",)}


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
    path = Path(os.path.abspath(os.path.expanduser(folder)))
    nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"--save cannot write in {nearest}")
    _check_free(path, [name for names in _FILES.values() for name in names])
    return {"folder": str(path), "shown": os.path.expanduser(folder)}


def _check_free(folder: Path, names: Sequence[str]) -> None:
    for path in (folder / name for name in names if os.path.lexists(folder / name)):
        raise UsageError(f"--save would overwrite {path}; move it, or name another folder")


def deliver(wanted: dict[str, str], cases: list[list[Row]], ask: AskAs) -> Delivery:
    delivery = Delivery([], {})
    cases = [rows for rows in cases if rows[0].case.spec["mode"] == "inference"]
    for variant in _FILES:
        by_case = [[row for row in rows if row.contender.variant == variant] for rows in cases]
        rows = [row for each in by_case for row in each]
        # A setting that cannot run says nothing against the files. Any other fault does.
        ran = [row for row in rows if row.status != "unsupported"] or rows
        if failing := [row for row in ran if row.status != "ok"]:
            delivery.lines.append(f"{variant} is not saved: its status is {failing[0].status}.")
        elif ran:
            _save(wanted, ran, ask, delivery)
            if not any(_is_faster(row, cases) for row in ran) and not delivery.mismatches:
                delivery.lines.append(f"{variant} was not shown to be faster than the original.")
    return delivery


def _is_faster(row: Row, cases: list[list[Row]]) -> bool:
    peers = (each for rows in cases for each in rows if each.case is row.case)
    original = next(
        (x for x in peers if (x.contender.variant, x.status) == ("original", "ok")), None
    )
    return original is not None and versus(row, original).verdict == "faster"


def _save(wanted: dict[str, str], rows: list[Row], ask: AskAs, delivery: Delivery) -> None:
    folder, first = Path(wanted["folder"]), rows[0]
    variant, specs = first.contender.variant, list({x.case.id: x.case.spec for x in rows}.values())
    is_onnx, made_here = variant == "onnxruntime", not folder.exists()
    arguments = {"as_onnx": is_onnx, "shown": wanted["shown"], "seed": first.run.settings.seed}
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".rnnbench-", dir=folder) as scratch:
            arguments |= {"folder": scratch, "ctx": first.run.settings.ctx}
            answer: dict[str, Any] = ask(
                first, ".model.saving", "save", arguments | {"specs": specs}
            )
            if answer["problem"] and is_onnx and specs[1:]:
                # The export may have fixed a size that was swept; it then holds for one shape.
                answer = ask(first, ".model.saving", "save", arguments | {"specs": specs[:1]})
            if not answer["problem"]:
                _check_free(folder, _FILES[variant])
                for name in _FILES[variant]:
                    Path(scratch, name).rename(folder / name)
        if answer["problem"] and made_here:
            folder.rmdir()
    if answer["problem"]:
        reason = f"its saved files failed when they were loaded again: {answer['problem']}"
        delivery.mismatches.update({(row.case.id, row.index): reason for row in rows})
        delivery.lines.append(f"{variant} is not saved: {reason}.")
        return
    takes = ", ".join(f"{k} ({','.join(map(str, v))})" for k, v in answer["shapes"].items())
    delivery.lines.append(
        f"Saved {variant}, loaded it again and checked it on {takes}. To load it:"
    )
    delivery.lines.extend(answer["lines"])
