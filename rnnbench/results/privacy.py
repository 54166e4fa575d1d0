"""Keeps secrets, folders' names and users' arrays out of the files that people share.

A run holds a placeholder for each, such as `hidden:3f9a`. Equal values get equal placeholders, so
settings can still be told apart and matched across runs. `Run.private` has the real values. Only
workers and the user's own terminal get those, and `--resume` finds them in a file of their own.
"""

import contextlib
import hashlib
import itertools
import json
import os
import re
import shlex
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from msgspec.structs import replace

from rnnbench.results import variables
from rnnbench.results.model import Case, Run

Private = Mapping[str, str]
"""The real values, by placeholder."""

HIDDEN = "hidden"
"""Stands for a value that nothing needs, not even to tell it from another."""
_PLACEHOLDER = re.compile(r"hidden:[0-9a-f]{4}\b")
_ROOT = r"""(?:hidden:[0-9a-f]{4}[^/\s'"]*|~)?/"""
_WORD = r"""[^/\s'"]*"""
_SPACED_FOLDER = r"(?:[\w()&+-]+ ){1,3}[\w()&+.-]+"
_PATH = re.compile(
    # Between quotes, as Python's errors have it, a path may hold anything.
    rf"""(?<='){_ROOT}[^'\n]+(?=')|(?<="){_ROOT}[^"\n]+(?=")"""
    # Elsewhere it starts a word, or follows file://, a compiler's flag or an escaped line break.
    rf"|(?:(?<![\w./~)\]])(?!(?<=:)//)|(?<=file://)|(?<=-[A-Za-z])|(?<=\\[nt])){_ROOT}"
    rf"(?:{_WORD}/|{_SPACED_FOLDER}/)*{_WORD}"
)
_FILE_NAME = re.compile(r".+\.[A-Za-z].*")
_SWITCH = re.compile(r"[0-9]{0,2}|true|false|on|off|yes|no", re.IGNORECASE)
_PLAIN_VALUE = re.compile(r"[-0-9.e]{1,6}|True|False|None")
_SHORTEST_SOUGHT = 6
"""The shortest private value that is sought in messages. A shorter one is in ordinary words."""
_LONGEST_SOUGHT = 10_000


@cache
def _fingerprint(digest: bytes, attempt: int) -> str:
    # Slow to compute and only 16 bits long, so that it is of little use for guessing a password.
    return hashlib.scrypt(digest, salt=b"rnnbench %d" % attempt, n=2**12, r=8, p=1, dklen=2).hex()


class _Hider:
    """Replaces private text with placeholders, and records the real values in `private`."""

    def __init__(self, private: dict[str, str]) -> None:
        self._private = private

    def value(self, real: str) -> str:
        """Returns the placeholder for a value, and records the value under it."""
        if _PLACEHOLDER.fullmatch(real):
            return real
        digest = hashlib.sha256(real.encode(errors="replace")).digest()
        candidates = (f"hidden:{_fingerprint(digest, attempt)}" for attempt in itertools.count())
        return next(x for x in candidates if self._private.setdefault(x, real) == real)

    def path(self, text: str) -> str:
        """Hides all but the last name of an absolute path, and leaves other text as it is."""
        if not text.startswith("/") or "/" not in text[1:]:
            return text
        folder, name = os.path.split(text)
        if not name or text == os.path.expanduser("~"):
            return self.value(text)
        return f"{self.value(folder)}/{name}"

    def variable(self, name: str, real: str) -> str:
        """Hides a variable's value, or only its folders if the variable affects speed.

        A plain switch, such as `1` or `off`, is not hidden.
        """
        if variables.affects_speed(name):
            return re.sub(r"(?<![^\s:=,])/[^\s:]*", lambda found: self.path(found[0]), real)
        return real if _SWITCH.fullmatch(real) else self.value(real)

    def setting(self, words: str) -> str:
        """Hides the private values in the shell words of one `--env`."""
        given = variables.environment_variables(words)
        hidden = {name: self.variable(name, real) for name, real in given.items()}
        return words if hidden == given else variables.shell_words(hidden)

    def keyword(self, word: str) -> str:
        """Hides the folders in `NAME=VALUE`, or all of a text that is named like a credential."""
        name, _, real = word.partition("=")
        if variables.is_credential(name) and not _PLAIN_VALUE.fullmatch(real):
            return f"{name}={self.value(real)}"
        if real.startswith("/"):
            return f"{name}={self.path(real)}"
        return f"{name}={_PATH.sub(lambda found: self.path(found[0]), real)}"

    def command_word(self, word: str) -> str:
        """Hides the private parts of one word of the command line."""
        if word.startswith("--env="):
            setting = word.removeprefix("--env=")
            # The API of 0.3.0 wrote a dict here as Python does, which cannot be taken apart.
            return f"--env={self.setting(setting) if _is_setting(setting) else HIDDEN}"
        if word.startswith("--cell-arg="):
            return "--cell-arg=" + self.keyword(word.removeprefix("--cell-arg="))
        if word.startswith("--cell="):
            return "--cell=" + ",".join(map(self.path, word.removeprefix("--cell=").split(",")))
        return re.sub(r"(?<![^=])/.*", lambda found: self.path(found[0]), word, count=1)

    def case(self, case: Case) -> Case:
        """Returns the case with the paths, arrays and source in its spec hidden."""
        spec = _mapped(self.path, case.spec)
        # These are the user's own values, or the paths of files that hold them.
        if isinstance(case.spec.get("arrays"), dict):
            spec["arrays"] = _mapped_values(self._array, case.spec["arrays"])
        if isinstance(case.spec.get("source"), str):
            spec["source"] = self._source(case.spec["source"])
        if case.against:
            return replace(case, spec=spec, against=self.case(case.against))
        return case if spec == case.spec else replace(case, spec=spec)

    def _source(self, text: str) -> str:
        """Returns a cell's `source` with its private parts hidden.

        It holds paths, or the code of a notebook's cell. Errors may quote the cell's folder.
        """
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            self.value(json.loads(text)["folders"][0])
        return self.value(text)

    def _array(self, text: Any) -> Any:
        if not isinstance(text, str) or _PLACEHOLDER.match(text):
            return text
        return self.path(text) if os.path.isabs(text) else self.value(text)


def _is_setting(words: str) -> bool:
    try:
        return all(re.match(r"\w+=", word) for word in shlex.split(words))
    except ValueError:
        return False


def _mapped_values(function: Callable[[Any], Any], mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {key: function(value) for key, value in mapping.items()}


def _mapped(function: Callable[[str], str], value: Any) -> Any:
    """Passes every text in plain data through `function`."""
    if isinstance(value, str):
        return function(value)
    if isinstance(value, dict):
        return {_mapped(function, key): _mapped(function, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(function, item) for item in value]
    return value


def inherited_value(name: str, real: str) -> str:
    """Returns what is recorded of a variable that rnnbench was started with.

    What it hides is not kept, since no resumed run needs it.
    """
    return HIDDEN if variables.is_credential(name) else _Hider({}).variable(name, real)


def hidden_path(path: str, private: dict[str, str]) -> str:
    """Returns the path with a placeholder for its folder, which it adds to `private`."""
    return _Hider(private).path(path)


def hidden_keyword(word: str, private: dict[str, str]) -> str:
    """Returns a cell's `NAME=VALUE` as results show it, and adds what it hides to `private`."""
    return _Hider(private).keyword(word)


def make_shareable(run: Run) -> None:
    """Moves what is private into `run.private`. Doing it again changes nothing."""
    hide, environment = _Hider(run.private), run.environment
    environment.variables = {k: inherited_value(k, x) for k, x in environment.variables.items()}
    for interpreter in environment.interpreters.values():
        interpreter.path = interpreter.path and hide.path(interpreter.path)
    run.command = list(map(hide.command_word, run.command))
    run.contenders = [replace(each, env=hide.setting(each.env)) for each in run.contenders]
    if run.tuning:
        run.tuning = replace(run.tuning, env=list(map(hide.setting, run.tuning.env)))
    run.delivery = _mapped_values(hide.path, run.delivery)
    attempts = [each for result in run.cases for each in (result, result.retry) if each]
    for attempt in attempts:
        attempt.case = hide.case(attempt.case)
    for lines in (run.overview, run.notes, run.delivered):
        lines[:] = [concealed(line, run.private) for line in lines]
    for attempt in attempts:
        attempt.notes = [without_folders(note, run.private) for note in attempt.notes]
    for measurement in (x for each in attempts for x in each.measurements if x.reason or x.note):
        measurement.reason = without_folders(measurement.reason, run.private)
        measurement.note = without_folders(measurement.note, run.private)


def concealed(text: str, private: Private) -> str:
    """Takes the private values and the home folder out of a message."""
    for placeholder, real in sorted(private.items(), key=lambda item: -len(item[1])):
        if _SHORTEST_SOUGHT <= len(real) <= _LONGEST_SOUGHT:
            text = text.replace(real, placeholder)
    home = os.path.expanduser("~")
    return text.replace(f"{home}/", "~/") if home != "/" else text


def without_folders(text: str, private: Private) -> str:
    """Takes the private values and all absolute paths' folders out of an error or a log.

    A user's code may have written the text, so it may name any folder.
    """
    text = concealed(text, private)
    return _PATH.sub(lambda x: _last_name(x[0], private), text) if "/" in text else text


def _last_name(found: str, private: Private) -> str:
    """Hides a path's folder, or all of it unless it names a file, and keeps end punctuation."""
    path = found.rstrip(".,:;)]")
    folder, _, name = path.rpartition("/")
    if not path.strip("/"):
        return found
    if not _FILE_NAME.fullmatch(name) or os.path.isdir(os.path.expanduser(revealed(path, private))):
        return HIDDEN + found[len(path) :]
    is_hidden = not folder or _PLACEHOLDER.fullmatch(folder)
    return found if is_hidden else HIDDEN + found[len(folder) :]


def revealed(value: Any, private: Private) -> Any:
    """Puts the real values in the place of their placeholders, in text or plain data."""
    if not private:
        return value
    return _mapped(lambda text: _PLACEHOLDER.sub(lambda x: private.get(x[0], x[0]), text), value)


def has_private_values(run: Run) -> bool:
    """Says whether `run.private` has every value that its workers need."""
    needed = [
        [each.path for each in run.environment.interpreters.values()],
        [each.env for each in run.contenders],
        run.tuning and run.tuning.env,
        run.delivery,
        [(x.case.spec, x.case.against and x.case.against.spec) for x in run.cases],
    ]
    return set(_PLACEHOLDER.findall(repr(needed))) <= run.private.keys()
