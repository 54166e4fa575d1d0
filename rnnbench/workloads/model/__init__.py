"""A user's own saved model, against the same model rewritten."""
