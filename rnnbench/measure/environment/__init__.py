"""The machine, its interpreters and their frameworks."""
