"""Notes that a worker puts on a row, and that a report looks for."""

WITHOUT_STATIC_SHAPE = "a graph with a loop runs without static_shape, which would make it wrong"
