"""Spells a command for MXNet's `benchmark_gluon_rnn.py` with rnnbench's options."""

import shlex
from collections.abc import Container, Sequence

_WITH_A_VALUE = {"--specify-shape": "--shape", "--cell-type": "--cell", "--num-layer": "--layers"}
_SWITCHES = {
    "--unfuse": ["--variants", "unfused"],
    "--train": ["--mode", "training", "--full-step"],
    "--gpu": ["--ctx", "gpu"],
    "--no-hybridize": ["--hybridize", "off"],
    "--bidirection": ["--bidirectional"],
}
_SOURCES_OF_SHAPES = {"--shape", "--shapes", "--preset"}


def advice(flag: str, arguments: Sequence[str], known: Container[str]) -> str:
    """Returns a message with the rnnbench command that matches one for the original script.

    It is empty unless `flag` is the script's and has a counterpart among the `known` options.
    """
    ours = [_WITH_A_VALUE[flag]] if flag in _WITH_A_VALUE else _SWITCHES.get(flag, [])
    if not ours or not all(word in known for word in ours if word.startswith("--")):
        return ""
    if flag == "--unfuse" and "--cell" not in known:
        return ""
    words = _translated(arguments)
    flags = {word.partition("=")[0] for word in words}
    if "--resume" in flags:
        return ""
    if "--cell" in known:
        words += _its_defaults(flags)
    command = shlex.join(["rnnbench", *words])
    return f"{flag} is an option of benchmark_gluon_rnn.py; here, type: {command}"


def _translated(arguments: Sequence[str]) -> list[str]:
    """Replaces the original script's options with rnnbench's, and keeps all other arguments."""
    words: list[str] = []
    previous = ""
    for argument in arguments:
        flag, _, value = argument.partition("=")
        if flag in _WITH_A_VALUE:
            words.append(_WITH_A_VALUE[flag])
            if value:
                words.append(_value(flag, value))
        else:
            words += _SWITCHES.get(argument, [_value(previous, argument)])
        previous = argument
    return words


def _value(flag: str, text: str) -> str:
    """Translates the value of one of the original script's options."""
    # The script has only these two cells, and our `all` has four.
    return "lstm,gru" if (flag, text) == ("--cell-type", "all") else text


def _its_defaults(flags: set[str]) -> list[str]:
    """Lists the options that stand for the original script's defaults.

    Left alone, the script measures an LSTM's inference at each shape of its own list.
    """
    words = []
    if not flags & _SOURCES_OF_SHAPES:
        words += ["--preset", "gluon"]
        if "--cell" not in flags:
            words += ["--cell", "lstm"]
    if "--full-step" in flags and "--classes" not in flags:
        words += ["--classes", "input"]
    if "--mode" not in flags:
        words += ["--mode", "inference"]
    return words
