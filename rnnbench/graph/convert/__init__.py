"""The steps of one conversion, in order."""
