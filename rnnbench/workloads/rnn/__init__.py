"""RNN layers, by cell and shape."""
