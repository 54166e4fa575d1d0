"""The inputs to try, and the checks of all that is handed over."""
