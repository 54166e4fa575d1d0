"""The error that users are meant to read."""


class UsageError(Exception):
    """Wrong usage, input or environment. The message names the cause and, where known, the fix."""


class UsageErrorWithCode(UsageError):
    """Wrong usage whose cure is code to paste, which follows the message's first line."""
