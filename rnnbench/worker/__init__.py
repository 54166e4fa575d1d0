"""Everything that runs beside a framework, in a child process.

Modules here import only the standard library, NumPy and a framework, and keep to Python 3.8, so
that they run under any interpreter with nothing of ours installed. The driver shares `protocol`,
`task` and the `spec` modules, which need the standard library alone.
"""
