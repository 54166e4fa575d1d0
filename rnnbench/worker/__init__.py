"""What is timed, in a child process beside a framework.

Modules here import only the standard library, NumPy, a framework, and rnnbench's `base`, `graph`,
`kernel` and `gluon`. They keep to Python 3.8, so any interpreter runs them, with nothing installed.
"""
