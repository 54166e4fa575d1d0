"""The proof that variants compute the same thing."""
