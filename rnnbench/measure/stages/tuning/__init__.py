"""Finds the best setting of each variant."""
