"""`unfused`: the RNN operator as unrolled cells."""

from functools import partial

from . import variants
from .mxnet_task import ModelTask

build = partial(ModelTask, variants.unfused)
