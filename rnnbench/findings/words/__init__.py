"""The one wording of each finding. Nothing here reads a row."""
