"""MXNet's evaluation metrics."""
