"""The engine: it plans cases, has workers verify and time them, and saves as it goes."""
