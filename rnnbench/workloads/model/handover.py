"""Moves a converted model's checked files into the user's folder, and overwrites nothing."""

import contextlib
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from rnnbench.base.errors import UsageError
from rnnbench.base.values import stored_path
from rnnbench.graph.writers import (
    CHECK_FILES,
    FORMATS,
    IN_PROGRESS,
    PREDICTOR_FILES,
    PREDICTOR_FOLDER,
)
from rnnbench.results.store import writing

Answer = dict[str, Any]
"""What `graph.convert.saving.save` gives."""
Save = Callable[[list[str], str], Answer]
"""Has a new worker write these formats into this folder."""


def checked_folder(folder: str, formats: Iterable[str], flag: str, is_predictor: bool) -> Path:
    """Returns the folder's path, or raises UsageError if the files could not go there."""
    path = Path(stored_path(folder))
    nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"{flag} cannot write in {nearest}")
    names = [*CHECK_FILES]
    for name in formats:
        around = [PREDICTOR_FOLDER] if name == "mxnet" else PREDICTOR_FILES
        names += [*FORMATS[name].files, *(around if is_predictor else ())]
    _check_free(path, names, flag)
    return path


def _check_free(folder: Path, names: Sequence[str], flag: str) -> None:
    taken = [folder / name for name in names if os.path.lexists(folder / name)]
    if taken:
        raise UsageError(f"{flag} would overwrite {taken[0]}; move it, or name another folder")


def write(folder: Path, flag: str, formats: list[str], save: Save) -> Answer:
    """Has `save` write into a scratch folder, and moves the formats that passed into `folder`."""
    made = [each for each in (folder, *folder.parents) if not each.exists()]
    moved: list[Path] = []
    try:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".rnnbench-", dir=folder) as scratch:
                answer = _past_crashes(save, formats, scratch)
                names = files_of(answer)
                _check_free(folder, names, flag)
                for name in names:
                    moved.append(folder / name)
                    Path(scratch, name).rename(folder / name)
                moved = []
    finally:
        for path in moved:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        for path in made:
            with contextlib.suppress(OSError):  # only an empty folder is removed
                path.rmdir()
    return answer


def _past_crashes(save: Save, formats: list[str], scratch: str) -> Answer:
    """Writes the formats, and starts again without any that crashes its worker."""
    answer, in_progress = save(formats, scratch), Path(scratch, IN_PROGRESS)
    crashed = in_progress.read_text() if in_progress.exists() else ""
    if crashed not in formats or formats == [crashed]:
        return answer
    in_progress.unlink()
    rest = _past_crashes(save, [each for each in formats if each != crashed], scratch)
    if "formats" in rest:
        rest["formats"][crashed] = {"refusal": answer["problem"]}
    return rest


def files_of(answer: Answer) -> list[str]:
    names = [name for each in answer.get("formats", {}).values() for name in each.get("files", ())]
    return [*names, *answer.get("files", ())]


def failure(outcome: Answer) -> str:
    """Says why one format was not written. The text is empty if it was."""
    if "mismatch" in outcome:
        return f"its saved files differ from the original: {outcome['mismatch']}"
    head = (
        f"; to stop before that, try --head {shlex.quote(outcome['head'])}"
        if outcome.get("head")
        else ""
    )
    return str(outcome.get("refusal", "")) + head


def success(name: str, outcome: Answer) -> list[str]:
    """Returns the lines that say that a format was saved and checked, and how to load it."""
    return [
        f"Saved {name}, which takes inputs of shape {outcome['takes']}.",
        f"The saved files were checked against the original on: {'; '.join(outcome['checked'])}. "
        "To load it:",
        *outcome["lines"],
    ]


def check_line(shown: str) -> str:
    """Returns the sentence on where the saved checks are, and how to repeat them."""
    page, _, script = (shlex.quote(os.path.join(shown, name)) for name in CHECK_FILES)
    return f"The checks are in {page}; to repeat them, run: python {script}"
