"""`convert`: writes a model in other formats, and checks them. It times nothing."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnnbench import __version__
from rnnbench.base import options
from rnnbench.base.errors import UsageError
from rnnbench.graph.writers import FORMATS
from rnnbench.measure.environment import host, probe
from rnnbench.measure.execution.pool import memory_floor
from rnnbench.measure.options import MachineOptions
from rnnbench.workloads.model import cases, handover
from rnnbench.workloads.model.options import ConvertOptions


@dataclass(frozen=True)
class Conversion:
    """What `convert` wrote."""

    folder: Path
    files: list[Path]
    failures: dict[str, str]
    """Why each format that is missing was not written."""
    lines: list[str]
    """What the command prints."""

    @property
    def ok(self) -> bool:
        return not self.failures

    def __str__(self) -> str:
        return "\n".join([*self.lines, *self.problems])

    @property
    def problems(self) -> list[str]:
        return [f"{name} is not written: {reason}" for name, reason in self.failures.items()]


class ConversionError(UsageError):
    """A format could not be written, or failed its check. `conversion` holds the others."""

    def __init__(self, conversion: Conversion) -> None:
        super().__init__("; ".join(conversion.problems))
        self.conversion = conversion


def convert(given: Mapping[str, Any], is_live: bool = False) -> Conversion:
    """Writes and checks a saved model in each format asked for, and returns what was written.

    `is_live` says that the model's files were just exported from an object in this process.
    """
    given = options.given(given, ConvertOptions, MachineOptions)
    wanted, interpreters = (
        options.parse(ConvertOptions, given),
        options.parse(MachineOptions, given).interpreters,
    )
    if unknown := given.keys() & {"ctx", "threads"}:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    found = cases.find_model(wanted, "convert")
    if wanted.output is None:
        raise UsageError("name a folder for the files; try --output converted")
    if found.weights is None:
        raise UsageError(f"no weights were found beside {found.graph}; try --params FILE")
    if len(interpreters) > 1:
        raise UsageError("convert takes one --python")
    folder, shown = (
        handover.checked_folder(wanted.output, wanted.to, "--output", bool(found.predictor)),
        os.path.expanduser(wanted.output),
    )
    arguments = {"specs": cases.specs_for(wanted, found), "shown": shown, "ctx": "cpu", "seed": 0}
    frameworks = dict.fromkeys(["mxnet", *(FORMATS[name].framework for name in wanted.to)])
    environment, installed = probe.describe(interpreters, frameworks)
    [(interpreter, present)] = installed.items()
    if missing := [each for each in frameworks if each not in present]:
        raise UsageError(probe.not_installed(environment, interpreter, missing))

    def save(formats: list[str], scratch: str) -> handover.Answer:
        asked = arguments | {"formats": formats, "folder": scratch, "max_error": wanted.max_error}
        free = host.available_memory()
        asked |= {"free_bytes": free - memory_floor(free), "version": __version__}
        # Another interpreter need not have GluonTS.
        asked["is_live"] = is_live and "python" not in given
        question = probe.question("rnnbench.graph.convert.saving", "save", asked)
        # A worker hides the `onnx` package unless it is started for it. It can load any other.
        framework = "onnxruntime" if "onnxruntime" in frameworks else "mxnet"
        return dict(probe.work(environment, framework, question))

    answer = handover.write(folder, "--output", list(wanted.to), save)
    if "refusal" in answer:
        hint = cases.command_to_copy("convert", wanted, answer)
        raise UsageError(answer["refusal"] + (hint and f"{hint} {_destination(wanted)}"))
    outcomes = answer.get("formats") or {name: {"refusal": answer["problem"]} for name in wanted.to}
    failures = {name: reason for name, x in outcomes.items() if (reason := handover.failure(x))}
    files = [folder / name for name in handover.files_of(answer)]
    lines = [*found.notes, *answer["notes"]] if files else []
    for name in (each for each in outcomes if each not in failures):
        lines += handover.success(name, outcomes[name])
    if files:
        lines.append(handover.check_line(shown))
    return Conversion(folder, files, failures, lines)


def _destination(wanted: ConvertOptions) -> str:
    """Returns the `--to` and `--output` arguments, for a command that the user can copy."""
    return shlex.join(["--to", ",".join(wanted.to), "--output", str(wanted.output)])
