"""`fused`: cells as the RNN operator, and weights prepared once in inference."""

from functools import partial

from . import variants
from .mxnet_task import ModelTask

build = partial(ModelTask, variants.fused)
