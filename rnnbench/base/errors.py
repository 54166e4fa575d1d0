"""The errors whose messages users are meant to read."""

import re


class UsageError(Exception):
    """Wrong usage, input or environment. The message names the cause and, where known, the fix."""


class UsageErrorWithCode(UsageError):
    """Wrong usage whose cure is code to paste, which follows the message's first line."""


class ModelError(ValueError):
    """The model cannot be used as it was given; the message says why."""


class Mismatch(ModelError):
    """A rewritten model differs from its original."""


class Unsupported(Exception):
    """A variant or a format cannot compute what it was given. The message says why."""


def summarize(error: BaseException) -> str:
    """Returns an error's type and message as one short line, without any traceback.

    MXNet puts a C++ traceback before or after what it has to say.
    """
    frames = re.compile(r"Traceback|Stack trace|File \"|\[bt\]|\d+: ")
    lines = [line.strip() for line in str(error).splitlines()]
    text = " ".join(line for line in lines if line and not frames.match(line))
    text = re.sub(r"\[\d\d:\d\d:\d\d\] \S+:\d+: ", "", text)
    name = type(error).__name__
    return (text if text.startswith(name) else f"{name}: {text}")[:400]
