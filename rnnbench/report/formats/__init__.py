"""A report's formats: the terminal, CSV, JSON, Markdown, LaTeX and HTML."""
