"""The model library: reads a graph, rewrites it, proves the result and writes it out.

It imports only NumPy and frameworks, and keeps to Python 3.8. The driver shares `errors`, `layout`,
`checks.compare` and the table in `writers`, so those must load no framework.
"""
