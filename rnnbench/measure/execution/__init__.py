"""Worker processes, and the passes and rounds that they run."""
