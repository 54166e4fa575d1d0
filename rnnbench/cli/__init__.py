"""One small module per command: parse, call, print. The rest loads only when a command runs."""
