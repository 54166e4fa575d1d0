"""The sources of cases: options in, cases out."""

# Here, so that the command line can offer them without loading the catalog.
PRESETS = ("deepbench", "deepbench-train", "deepbench-server", "deepbench-device", "gluon", "quick")
