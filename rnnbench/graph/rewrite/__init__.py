"""Turns cells into the RNN operator and back. Each pass is linear in the size of the graph."""
