"""Operator benchmarks: the rules for valid inputs, and the `nd`, `np` and `npx` variants."""
