"""One adapter per framework. Each loads it, has `describe()` and gives a base for its tasks."""
