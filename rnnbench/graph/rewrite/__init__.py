"""Graph rewrites, such as those that turn cells into the RNN operator and back.

Each pass is about linear in the size of the graph.
"""
