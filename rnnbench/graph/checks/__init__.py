"""The inputs to try, the comparison of tensors, and the proof of what is handed over."""
