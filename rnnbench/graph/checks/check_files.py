"""The checks that go with a converted model: `check.md`, `check.npz` and `check.py`."""

from __future__ import annotations

import datetime
import hashlib
import io
import json
import re
import sys
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

import numpy as np

from rnnbench.base.accuracy import GRADIENT_TOLERANCE, ordinary_scale
from rnnbench.base.mxnet_api import mx

from ..writers import CHECK_FILES, FORMATS
from .check_script import digest
from .verifier import Record

_MOST_BYTES = 2**26
_LISTED = 12
_SOFTMAXES = ("softmax", "SoftmaxActivation")

Records = Mapping[str, Sequence[Record]]
"""The stored trials, by format."""


class Summary(NamedTuple):
    version: str
    original: str
    digests: dict[str, str]
    """The hashes of the original's files."""
    vocabularies: dict[str, int]
    """The vocabulary's size, for each input of token ids."""
    inputs: dict[str, tuple[str, list[Any]]]
    """Each input's type, and its sizes as numbers or names."""
    outputs: dict[str, str]
    """The operator that computes each output."""
    checked: dict[str, list[str]]
    """What was compared, by format."""
    notes: list[str]
    tolerance: float


def contents(summary: Summary, records: Records, folder: str) -> dict[str, bytes]:
    """Returns the bytes of `check.md`, `check.npz` and `check.py`, by file name."""
    script = Path(__file__).with_name("check_script.py").read_bytes()
    page = _page(summary, records, folder).encode(errors="replace")
    # These files go wherever the model goes, so the user's own values are left out.
    made_up = {name: [x for x in each if not x.trial.is_private] for name, each in records.items()}
    return dict(zip(CHECK_FILES, (page, _archive(summary, made_up, folder), script)))


def _largest_error(records: Sequence[Record]) -> str:
    """Returns as text the largest relative error on the trials that are not awkward."""
    errors = [
        gap and gap / max(ordinary_scale(wanted), gap)
        for record in records
        for wanted, gap, limit in zip(record.wanted, record.gaps, record.limits)
        if limit is not None and not record.trial.is_awkward
    ]
    return f"{max(errors):.1e}" if errors else "not measured"


def _written(records: Records, folder: str) -> dict[str, list[Path]]:
    """Returns the files of each format that exist in the folder."""
    paths = {name: [Path(folder, x) for x in FORMATS[name].files] for name in records}
    return {name: list(filter(Path.exists, each)) for name, each in paths.items()}


def _key(record: Record, earlier: Sequence[Record], name: str) -> Any:
    """Returns a key that is equal for one trial in several exact formats.

    An approximate format has trials of its own.
    """
    repeats = sum(each.trial.name == record.trial.name for each in earlier)
    return record.trial.name, repeats, FORMATS[name].is_approximate


def _archive(summary: Summary, records: Records, folder: str) -> bytes:
    """Returns the content of `check.npz`.

    Arrays go by number and names by JSON, since a name may hold anything.
    """
    arrays: dict[str, Any] = {}
    trials: list[dict[str, Any]] = []
    by_key: dict[Any, dict[str, Record]] = {}
    for name, each in records.items():
        for n, record in enumerate(each):
            by_key.setdefault(_key(record, each[:n], name), {})[name] = record
    # Each format's first trial is stored, however large.
    firsts = [each[0] for each in records.values() if each]
    for by_format in sorted(
        by_key.values(), key=lambda x: not any(r is f for r in x.values() for f in firsts)
    ):
        record = next(iter(by_format.values()))
        given = [record.trial.inputs[name] for name in summary.inputs]
        size = sum(x.nbytes for x in (*arrays.values(), *given, *record.wanted))
        if size > _MOST_BYTES and not any(record is each for each in firsts):
            continue
        for kind, listed in (("input", given), ("output", record.wanted)):
            arrays.update({f"trial{len(trials)}_{kind}{n}": x for n, x in enumerate(listed)})
        limits = {name: each.limits for name, each in by_format.items()}
        scales, is_usual = list(map(ordinary_scale, record.wanted)), not record.trial.is_awkward
        trials.append(
            {"name": record.trial.name, "limits": limits, "scales": scales, "usual": is_usual}
        )
    manifest = {
        "inputs": list(summary.inputs),
        "outputs": list(summary.outputs),
        "probabilities": [op in _SOFTMAXES for op in summary.outputs.values()],
        "vocabularies": summary.vocabularies,
        "formats": {
            k: {x.name: digest(x) for x in each} for k, each in _written(records, folder).items()
        },
        "trials": trials,
    }
    file = io.BytesIO()
    np.savez_compressed(file, manifest=np.array(json.dumps(manifest)), **arrays)
    return file.getvalue()


def _text(value: object) -> str:
    """Escapes a value, so that a graph's names stay text in Markdown."""
    line = "".join(c if c.isprintable() else " " for c in str(value))
    return re.sub(r"([\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])|:(?=//))", r"\\\1", line)


def _page(summary: Summary, records: Records, folder: str) -> str:
    """Returns the text of `check.md`."""
    inputs = [
        f"| {_text(name)} | {dtype} | {_text(', '.join(map(str, sizes)))} |"
        for name, (dtype, sizes) in summary.inputs.items()
    ]
    if len(inputs) > _LISTED:
        inputs[_LISTED:] = [f"| and {len(inputs) - _LISTED} more | | |"]
    lines = [
        f"# {_text(summary.original)}, converted and checked",
        "",
        "| Input | Type | Shape |",
        "|---|---|---|",
        *inputs,
        "",
        "A size given as a number is fixed, and one with a name is free. The outputs are "
        f"{_text(', '.join(summary.outputs))}.",
        "",
        *(f"- {_text(note)}" for note in summary.notes),
        *([""] if summary.notes else []),
        "## What was compared",
        "",
        "The outputs, and the results of each recurrent part, against the original in MXNet "
        f"{mx.__version__}. An error is a tensor's largest difference over its largest element, "
        "where huge values that stand apart, as a mask's do, are judged by their own size. "
        f"The limit is {summary.tolerance:.0e}. Extreme inputs magnify rounding, so except on the "
        "example, a difference also passes if it is within ten times what the original itself "
        "changes when its weights are rounded differently.",
        "",
        "| Format | Compared on | Largest error on usual values |",
        "|---|---|---|",
        *(
            f"| {name} | {_text('; '.join(summary.checked[name]))} | {_largest_error(each)} |"
            for name, each in records.items()
        ),
        "",
    ]
    if any("SGD steps in training" in each for each in summary.checked.values()):
        lines += [
            "In training, the outputs, the running statistics and each gradient were compared "
            f"under the original's names, within {GRADIENT_TOLERANCE:.0e}, with a fixed factor "
            "in the place of each dropout. Both sides took SGD steps with weight decay, and "
            "changed each weight alike.",
            "",
        ]
    if any(FORMATS[name].is_approximate for name in records):
        lines += [
            "For int8 the limit is `--max-error`, and only the outputs on usual values count.",
            "",
        ]
    if not any(x.trial.name == "your data" for each in records.values() for x in each):
        lines += ["`--data FILE.npz` adds your real inputs to these.", ""]
    if any(None in each[0].limits for each in records.values()):
        lines += [
            "Some outputs are random, or pick between nearly equal scores. The network was "
            "compared with fixed "
            "functions in the place of those steps. For such an output, `check.py` checks its "
            "shape, and cannot tell whether a changed file is right.",
            "",
        ]
    written = (path for each in _written(records, folder).values() for path in each)
    digests = dict(summary.digests)
    digests.update({x.name: hashlib.sha256(x.read_bytes()).hexdigest() for x in written})
    loaded = filter(None, map(sys.modules.get, ("mxnet", "numpy", "onnxruntime", "torch")))
    versions = ", ".join(f"{each.__name__} {each.__version__}" for each in loaded)
    lines += [
        f"Checked on {datetime.date.today()} by rnnbench {summary.version}, with {versions}.",
        "",
        "| File | SHA-256 |",
        "|---|---|",
        *(f"| {_text(name)} | {its} |" for name, its in digests.items()),
        "",
        "## To check again",
        "",
        "`python check.py` compares the outputs with those stored in `check.npz`, and exits with "
        "1 if they differ. It needs only NumPy and the format's runtime. The inputs in "
        "`check.npz` are all made up: your own values are not stored.",
    ]
    return "\n".join(lines) + "\n"
