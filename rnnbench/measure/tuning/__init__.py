"""The search for each variant's best setting."""
