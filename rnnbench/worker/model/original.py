"""`original`: the graph as it was saved."""

from functools import partial

from . import variants
from .mxnet_task import ModelTask

build = partial(ModelTask, variants.original)
