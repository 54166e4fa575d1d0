"""A user's model as timed tasks."""

RECURRENT = "recurrent "
"""In a profile, stands before the name of an operator for its time in the recurrent parts."""
