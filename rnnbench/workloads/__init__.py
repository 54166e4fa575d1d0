"""One package for each kind of case, holding all that the driver knows about it."""
