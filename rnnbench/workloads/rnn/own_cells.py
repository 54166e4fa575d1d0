"""A user's cell, as the driver knows it. Only workers run its code."""

import base64
import os
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from rnnbench.base import values
from rnnbench.base.errors import UsageError, UsageErrorWithCode
from rnnbench.base.units import quoted
from rnnbench.results import privacy
from rnnbench.results.model import Run
from rnnbench.worker.rnn.cell_source import Source, digest
from rnnbench.workloads.base import Ask

Cell = str | Source
"""A stock cell's name, or a user's cell."""
_NAME = r"[^\W\d]\w*"


def is_own(cell: Cell) -> bool:
    return isinstance(cell, Source)


def name_of(cell: Cell) -> str:
    return cell.name if isinstance(cell, Source) else cell


def source_of(given: Any, flag: str) -> Source:
    """Reads `FILE.py:NAME`, `MODULE:NAME`, a class or a function."""
    if callable(given):
        return _pickled(given, flag)
    where, _, name = given.rpartition(":")
    is_file = where.endswith(".py")
    if not (
        re.fullmatch(_NAME, name) and (is_file or re.fullmatch(rf"{_NAME}(\.{_NAME})*", where))
    ):
        raise UsageError(
            f"{flag} {quoted(given)} is not FILE.py:NAME or MODULE:NAME, as in cells.py:MyCell"
        )
    if not is_file:
        return Source(name, module=where, folders=[values.stored_path(".")])
    file = values.stored_path(values.path(where, flag))
    if not os.path.isfile(file):
        raise UsageError(f"{flag}: there is no file {where}")
    return Source(name, file, folders=[os.path.dirname(file)], digests={file: digest(file)})


def _pickled(given: Any, flag: str) -> Source:
    """Pickles a class or function for the workers.

    A notebook's class is in no file, so its code goes to the workers.
    """
    import cloudpickle

    from rnnbench.workloads.rnn.class_digest import class_digest

    if hasattr(given, "collect_params") and not isinstance(given, type):
        raise UsageError(
            f"{flag} takes a cell's class or a function that makes one, and not a cell: each shape "
            "needs a cell of its own size"
        )
    name = values.function_name(given)
    try:
        code = base64.b64encode(cloudpickle.dumps(given)).decode()
    except Exception as error:  # whatever an object that it refers to raises
        raise UsageError(
            f"{name} cannot be sent to a worker ({error}); name it as FILE.py:NAME"
        ) from None
    folders = [os.path.abspath(each) for each in sys.path]
    python, its_digest = sysconfig.get_python_version(), class_digest(given)
    return Source(name, pickled=code, python=python, folders=folders, class_digest=its_digest)


def with_digests(cell: Cell, ask: Ask, sizes: Sequence[Sequence[int]] = ()) -> Cell:
    """Has a worker load a user's cell, and returns it with the digests of its files.

    The cell must fit at least one of `sizes`, each a hidden, input and projection size. An error
    in its code is not raised here, and fails its rows later. A stock cell is returned as it is.
    """
    if not isinstance(cell, Source):
        return cell
    question = {"source": cell.text, "sizes": sizes}
    answers = [each for [each] in ask(".rnn.user_code", "describe", [question])]
    if all("missing" in each for each in answers):
        raise UsageErrorWithCode(answers[0]["missing"])
    found = {path: x for each in answers for path, x in each.get("digests", {}).items()}
    return replace(cell, digests=found | cell.digests)


def check_unchanged(run: Run) -> None:
    """Refuses to resume a run if the code of a user's cell has changed since it began."""
    if changed := next(filter(None, _changed_files(run)), ""):
        raise UsageError(
            f"cannot resume: {changed} has changed since the run began; start a new run"
        )


def _changed_files(run: Run) -> Iterator[str]:
    """Yields the changed files of the run's own cells, and "" for a source without any."""
    cases = (case for x in run.cases for case in (x.case, x.case.against) if case)
    for hidden in {case.spec.get("source") for case in cases} - {None}:
        yield Source.from_text(privacy.revealed(hidden, run.private)).changed_file()
    for module in (each for modules in run.modules.values() for each in modules.values()):
        path = privacy.revealed(module.path, run.private)
        # A merge may have lost the folder. The digest is then checked when a worker imports it.
        if os.path.isabs(path) and not digest(path).startswith(module.digest):
            yield path
