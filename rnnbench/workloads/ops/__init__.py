"""MXNet's operators."""
