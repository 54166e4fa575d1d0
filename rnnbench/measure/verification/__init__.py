"""Checks that variants compute the same thing."""
