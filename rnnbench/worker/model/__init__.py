"""A user's model as timed tasks."""

RECURRENT = "recurrent "
"""The prefix of an operator's name in a profile, for its time in the recurrent parts."""
