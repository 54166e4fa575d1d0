"""Metric benchmarks: seeded labels and predictions, MXNet's metrics, and their reference."""
