"""A user's saved graph: reading, running, rewriting, exporting and saving it."""
