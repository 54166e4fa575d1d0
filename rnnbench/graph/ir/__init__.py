"""A graph as plain objects: its nodes, operators, shapes and sizes."""
