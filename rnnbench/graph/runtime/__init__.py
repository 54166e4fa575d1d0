"""Running a graph in MXNet."""
