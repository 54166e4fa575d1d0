"""From saved files or a live block to an annotated graph with its weights."""
