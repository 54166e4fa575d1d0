"""Estimates the cases that a budget leaves out, from short ones."""
