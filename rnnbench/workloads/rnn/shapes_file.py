"""Reads a table of shapes. What is unclear is refused with its line and column, never guessed."""

import itertools
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

from rnnbench.base.errors import UsageError
from rnnbench.base.units import quoted
from rnnbench.base.values import BOOLEANS, MAX_DIMENSION, MODES, check_count
from rnnbench.workloads.rnn import table_text
from rnnbench.workloads.rnn.options import CELL_WORDS, MAX_LAYERS, squeezed

MAX_FILE_BYTES = 10 * 2**20
MAX_LOG_BYTES = 100 * 2**20
_HEADER_WITHIN = 200
_REQUIRED = ("batch", "steps", "hidden")

_HEADINGS = {
    "batch": "batch batchsize batches minibatch minibatchsize bs n b",
    "steps": "steps step timesteps timestep seqlen seqlength sequencelength sequence seq length "
    "numsteps nsteps t",
    "hidden": "hidden hiddensize hiddenunits hiddendim units numhidden nhidden numunits h",
    "input": "input inputs inputsize inputdim inputunits features inputfeatures numinput i",
    "cell": "cell celltype type rnntype recurrenttype layertype rnncell",
    "mode": "mode phase",
    "layers": "layers numlayers nlayers layercount depth",
    "bidirectional": "bidirectional bidir bidi bi",
    "min_steps": "minsteps mintimesteps minlen minlength minseqlen shortest",
    "projection": "projection projectionsize proj projsize numproj",
    "name": "name label",
    "set": "set",
    "application": "application",
}
_COLUMN_OF = {word: column for column, known in _HEADINGS.items() for word in known.split()}
_TOTALS = ("total", "totals", "subtotal", "grandtotal", "sum", "average")
_SET_BY_OPTION = ("dropout", "layout", "dtype", "fullstep")

# Within other text, `relu` and `tanh` alone may be about anything, so they do not count.
_CELL_IN_TEXT = re.compile(
    r"(?<![a-z])(?:bi|cudnn)?(lstm|gru|vanilla|rnn[\W_]*(?:relu|tanh))(?:s|cell)?(?![a-z])"
)
_MODE_WORDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("inference", "infer"), ("inference",)),
    **dict.fromkeys(("training", "train"), ("training",)),
    "both": MODES,
}
_SET_MODES = {"train": MODES, "server": ("inference",), "device": ("inference",)}


@dataclass(frozen=True)
class Shape:
    """A row of a list. What it leaves open, the options decide."""

    batch: int
    steps: int
    input: int
    hidden: int
    cell: str | None = None
    modes: tuple[str, ...] = ()
    layers: int | None = None
    bidirectional: bool | None = None
    min_steps: int | None = None
    projection: int | None = None
    """The projection's size. Here and in `min_steps`, 0 means off and None leaves it open."""
    name: str = ""
    set: str = ""
    application: str = ""
    mixed: str = ""
    """What `--mixed` draws from, where this stands for many calls. No file has such a column."""


def read_shapes(
    path: str | os.PathLike[str], is_log: bool = False
) -> tuple[list[Shape], list[str]]:
    """Returns the shapes in a file, or on standard input for `-`, and notes on skipped rows.

    A log's rows are calls and not cases, so there may be far more of them.
    """
    most = MAX_LOG_BYTES if is_log else MAX_FILE_BYTES
    source = "standard input" if path == "-" else os.fsencode(path).decode(errors="replace")
    try:
        if path == "-":
            content = sys.stdin.buffer.read(most + 1)
        else:
            with open(path, "rb") as file:
                content = file.read(most + 1)
    except OSError as error:
        raise UsageError(f"cannot read --shapes {source}: {error.strerror}") from None
    return parse_shapes(content, source, is_log)


def parse_shapes(
    content: bytes, source: str, is_log: bool = False
) -> tuple[list[Shape], list[str]]:
    if is_log and len(content) > MAX_LOG_BYTES:
        raise UsageError(f"{source} is larger than 100 MB, the limit for a log; give a sample")
    if not is_log and len(content) > MAX_FILE_BYTES:
        raise UsageError(f"{source} is larger than 10 MB, the limit for a shapes file")
    lines = table_text.read_lines(content, source)
    start, delimiter, headings = _find_header(lines, source)
    table = _Table(source, lines, start + 1, delimiter, headings, is_log)
    for number, line in enumerate(lines[:start], 1):
        table.check_preamble(number, line)
    shapes = []
    for number, cells in table_text.records(lines[start + 1 :], delimiter, start + 2, source):
        if shape := table.shape(number, cells):
            shapes.append(shape)
            if not is_log:
                check_count(len(shapes))
    if not shapes:
        raise UsageError(f"{source} has headings on line {start + 1} but no shapes below them")
    return shapes, table.notes


def _cells_named(text: str) -> set[str]:
    """Returns the stock cells, such as lstm, that the text mentions."""
    return {CELL_WORDS[squeezed(word)] for word in _CELL_IN_TEXT.findall(text.lower())}


def _column(heading: str) -> str | None:
    """Returns the column that a heading names, or None.

    `Batch size (N)` is known by what stands outside the brackets.
    """
    return _COLUMN_OF.get(squeezed(heading)) or _COLUMN_OF.get(
        squeezed(re.split(r"[(\[]", heading)[0])
    )


def _find_header(lines: list[str], source: str) -> tuple[int, str, list[str]]:
    """Returns the header's line index, its delimiter and its headings."""
    found = []
    for index, line in enumerate(lines[:_HEADER_WITHIN]):
        bare = line.lstrip().removeprefix("#")
        for delimiter in table_text.DELIMITERS:
            headings = table_text.split_line(bare if bare != line.lstrip() else line, delimiter)
            columns = set(map(_column, headings))
            missing = [column for column in _REQUIRED if column not in columns]
            # A comment or a title may name the columns too; the real header is the better one.
            rank = (len(missing), bare != line.lstrip(), delimiter == " ", index)
            found.append((rank, delimiter, headings, missing))
    best = min(found, key=lambda each: each[0], default=None)
    if best and not best[3]:
        return best[0][-1], best[1], best[2]
    if best and len(best[3]) < len(_REQUIRED):
        raise UsageError(
            f"{source}, line {best[0][-1] + 1}: no column for {' or '.join(best[3])}; "
            "the headings must include batch, steps and hidden"
        )
    raise UsageError(f"{source}, line 1: no headings; start the file with batch,steps,hidden")


@lru_cache(maxsize=4096)
def _size(text: str, delimiter: str, high: int = MAX_DIMENSION) -> int:
    """Reads a whole number as a person or a spreadsheet may write it, or raises ValueError."""
    text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)  # digits of any script
    text = text.removeprefix("'").removeprefix("=").strip('"').removeprefix("+")
    # Where semicolons divide the cells, a comma is usually the decimal mark.
    unclear = r"[0-9]{1,3}\.[0-9]{3}" + ("|[0-9]{1,3},000" if delimiter == ";" else "")
    if re.fullmatch(unclear, text):
        raise ValueError(
            f"could be thousands or a decimal; write {re.sub('[.,]', '', text)} or {text[:-4]}"
        )
    if re.fullmatch(r"[1-9][0-9]{0,2}([,'\u2019\s_][0-9]{3})+(\.0+)?", text):
        text = re.sub(r"[,'\u2019\s_]", "", text)
    elif re.fullmatch(r"[1-9][0-9]{0,2}([.\s][0-9]{3})*,0{1,2}|[0-9]+,0{1,2}", text):
        text = re.sub(r"[.\s]|,.*", "", text)
    if re.fullmatch(r"[0-9]{1,20}(\.[0-9]{0,20})?([eE]\+?[0-9]{1,2})?", text):
        number = Decimal(text)
        if 1 <= number <= high and number == int(number):
            return int(number)
    raise ValueError(f"is not a whole number from 1 to {high:,}")


def _size_or_off(text: str, delimiter: str) -> int:
    return 0 if re.fullmatch(r"0([.,]0*)?|none|no|-", text.lower()) else _size(text, delimiter)


def _one_of(known: dict[str, Any], example: str) -> Callable[[str], Any]:
    """Returns a function that reads one of the known words, or raises ValueError."""

    def read(text: str) -> Any:
        key = text.lower() if text.lower() in known else squeezed(text)
        if key not in known or (key.isdigit() and key != text):
            raise ValueError(f"is not known; write {example}")
        return known[key]

    return read


class _Table:
    """The rows under one header."""

    def __init__(
        self,
        source: str,
        lines: list[str],
        line: int,
        delimiter: str,
        headings: list[str],
        is_log: bool,
    ) -> None:
        self._is_log = is_log
        self._lines, self._header = lines, line
        self._source, self._delimiter, self._headings = source, delimiter, headings
        self._places: dict[str, int] = {}
        self.notes: list[str] = []
        self._announced: tuple[int, set[str]] = line, set()
        """The latest title or heading that names cells: its line, and those cells."""
        self._announce(line, " ".join(headings))
        for place, heading in enumerate(headings):
            column = _column(heading)
            if column in self._places:
                raise self._error(line, place, f"a second column for {column}; keep one")
            if column:
                self._places[column] = place
            elif heading and not _cells_named(heading):
                option = squeezed(heading) in _SET_BY_OPTION
                advice = "; an option sets that for the whole run" if option else ""
                self.notes.append(f"{source}: column {quoted(heading)} is not used{advice}.")
        self._readers: dict[str, Callable[[str], Any]] = {
            **dict.fromkeys((*_REQUIRED, "input"), lambda text: _size(text, delimiter)),
            **dict.fromkeys(
                ("min_steps", "projection"), lambda text: _size_or_off(text, delimiter)
            ),
            "layers": lambda text: _size(text, delimiter, MAX_LAYERS),
            "cell": _one_of(CELL_WORDS, "lstm, gru, rnn-relu or rnn-tanh"),
            "mode": _one_of(_MODE_WORDS, "inference, training or both"),
            "bidirectional": _one_of(BOOLEANS, "true or false"),
        }

    def _error(self, line: int, place: int, problem: str) -> UsageError:
        heading = "".join(self._headings[place : place + 1])
        column = f"column {place + 1}" + (f" ({quoted(heading)})" if heading else "")
        return UsageError(f"{self._source}, line {line}, {column}: {problem}")

    def _looks_like_data(self, cells: list[str]) -> bool:
        sizes = (cells[self._places[column] :][:1] for column in _REQUIRED)
        return all(size and re.fullmatch(r"[0-9][0-9.,\s]*", size[0]) for size in sizes)

    def _skip(self, line: int, cells: list[str], why: str) -> None:
        """Adds a note that the line was skipped, and why."""
        text = " ".join(filter(None, cells))
        self.notes.append(f"{self._source}, line {line}: skipped {why}: {quoted(text)}")

    def _announce(self, line: int, text: str) -> None:
        """Remembers any RNN cells that a title names, for the rows below it."""
        if named := _cells_named(text):
            self._announced = line, named

    def check_preamble(self, line: int, text: str) -> None:
        """Refuses a shape on a line above the header, and remembers any RNN cells named there."""
        if not _cells_named(" ".join(self._headings)):
            self._announce(line, text)
        cells = table_text.split_line(text, self._delimiter)
        if self._looks_like_data(cells):
            raise self._error(line, 0, "a shape above the headings; move it below them")

    def shape(self, line: int, cells: list[str]) -> Shape | None:
        """Reads a row's shape, or returns None for a row that has none, such as a comment."""
        filled = [cell for cell in cells if cell]
        if all(re.fullmatch(r"[-=:+|\s]*|```\w*", cell) for cell in filled):
            return None
        if len(cells) == 1 and table_text.is_comment(cells[0]):
            # It gets a note, since it may be a shape whose name begins with the comment mark.
            if len(re.findall("[0-9]+", cells[0])) >= len(_REQUIRED):
                self._skip(line, cells, "as a comment")
            else:
                self._announce(line, cells[0])
            return None
        if self._repeats_headings(cells):
            self._announce(line, " ".join(filled))
            return None
        if len(filled) == 1 and self._is_remark(cells.index(filled[0]), filled[0]):
            self._announce(line, filled[0])
            self._skip(line, cells, "as text")
            return None
        if squeezed(filled[0]) in _TOTALS:
            self._skip(line, cells, "as a total")
            return None
        self._check_overflow(line, cells)
        if self._delimiter == " ":
            self._check_spacing(line, cells)
        values = {column: self._value(line, column, cells) for column in self._places}
        given = {column: value for column, value in values.items() if value is not None}
        modes = given.pop("mode", None) or _SET_MODES.get(given.get("set", "").lower(), ())
        if given.get("min_steps", 0) > given["steps"]:
            raise self._error(line, self._places["min_steps"], "it is more than the row's steps")
        if "cell" not in given:
            given["cell"] = self._cell_elsewhere(line, cells)
        return Shape(**{"input": given["hidden"], **given}, modes=modes)

    def _repeats_headings(self, cells: list[str]) -> bool:
        if "".join(cells[self._places["batch"] :][:1]).isdigit():
            return False  # as for nearly every row of a long log
        found = {place: _column(cell) for place, cell in enumerate(cells)}
        return {column: place for place, column in found.items() if column} == self._places

    def _cell_elsewhere(self, line: int, cells: list[str]) -> str | None:
        """Finds the RNN cell of a row that gives none in a column, in its text or in a title."""
        exact = {
            CELL_WORDS[word]
            for place, text in enumerate(cells)
            if not text.isdigit()
            and (word := squeezed(text)) in CELL_WORDS
            and word not in ("relu", "tanh")
            and place != self._places.get("name")
        }
        # Among a log's many random ids, some hold "gru" by chance.
        in_row = exact if exact or self._is_log else _cells_named(" ".join(cells))
        where, named = (line, in_row) if in_row else self._announced
        if not named:
            return None
        if len(named) > 1:
            raise UsageError(
                f"{self._source}, line {where} names {' and '.join(sorted(named))}, so the cell "
                f"of line {line} is unclear; add a column headed cell"
            )
        [cell] = named
        origin = "each row's text" if in_row else f"line {where}"
        note = f"{self._source}: rows with no cell column take their cell from {origin}."
        if note not in self.notes:
            self.notes.append(note)
        return cell

    def _check_spacing(self, line: int, cells: list[str]) -> None:
        """Refuses a row of a space-separated table whose cells seem to hold spaces.

        Where spaces divide the cells, a space inside a number or a name shifts the rest.
        """
        column_at = {place: column for column, place in self._places.items()}
        row, header = self._lines[line - 1], self._lines[self._header - 1]
        narrow = table_text.narrow_gaps(row, header)
        for place, (left, right) in enumerate(itertools.pairwise(cells)):
            column = column_at.get(place)
            joined = [*cells[:place], f"{left} {right}", *cells[place + 2 :]]
            thousands = re.fullmatch(r"[0-9]{1,3} [0-9]{3}", joined[place])
            # Even spacing says nothing, but a layer of under ten units is the less likely reading.
            tiny_layer = thousands and column in ("hidden", "input") and len(left) == 1
            padded = thousands and right.startswith("0")
            if padded or ((place in narrow or tiny_layer) and self._is_readable(joined)):
                problem = f"{quoted(joined[place])} may be one value or two"
                raise self._error(line, place, f"{problem}; divide the cells with commas")

    def _is_readable(self, cells: list[str]) -> bool:
        try:
            for column in self._places:
                self._value(0, column, cells)
        except UsageError:
            return False
        return True

    def _is_remark(self, place: int, text: str) -> bool:
        """Says whether a row's only text is a title or a footer, and not a misread shape."""
        is_cell = place == self._places.get("cell") and squeezed(text) in CELL_WORDS
        sizes_in_a_row = re.search(r"[0-9]\W{1,3}[0-9]+\W{1,3}[0-9]", re.sub(r"[-/:.]", "a", text))
        return bool(re.search(r"[^\W\d_]{2}", text)) and not is_cell and not sizes_in_a_row

    def _check_overflow(self, line: int, cells: list[str]) -> None:
        """Refuses a row with a value to the right of the last heading."""
        last = max(place for place, heading in enumerate(self._headings) if heading)
        for place, cell in enumerate(cells[last + 1 :], last + 1):
            if cell.startswith("#"):
                return
            if cell:
                problem = f"{quoted(cell)} has no heading; quote a value that holds the delimiter"
                raise self._error(line, place, problem)

    def _value(self, line: int, column: str, cells: list[str]) -> Any:
        """Reads a column's value in a row. An empty one is None, or "" in a column of text."""
        place = self._places[column]
        text = "".join(cells[place : place + 1])
        if column not in self._readers:
            return " ".join(text.split())
        text = text.partition(" #")[0].strip()
        if not text and column in _REQUIRED:
            raise self._error(line, place, f"{column} is empty")
        try:
            if self._delimiter == "," and re.fullmatch(r"0[0-9]{2}", text):
                raise ValueError("looks like the end of a number split at its comma; write 1024")
            return self._readers[column](text) if text else None
        except ValueError as problem:
            raise self._error(line, place, f"{quoted(text)} {problem}") from None
