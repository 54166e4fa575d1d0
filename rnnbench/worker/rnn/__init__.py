"""The RNN variants, their shared data and their reference."""
