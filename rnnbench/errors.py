"""The error that users are meant to read."""


class UsageError(Exception):
    """Wrong usage, input or environment. The message names the cause and, where known, the fix."""
