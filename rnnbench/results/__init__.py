"""What a run holds, how it is stored, and what follows from its samples."""
