"""How it is said: on a terminal, and as CSV, JSON, Markdown or a page."""
