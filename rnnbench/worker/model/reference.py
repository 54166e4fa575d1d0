"""What every variant is held to: the graph as it was saved, whatever `--hybridize` says."""

from dataclasses import replace

from ..protocol import Job
from . import variants
from .mxnet_task import ModelTask


def build(job: Job) -> ModelTask:
    return ModelTask(variants.original, replace(job, hybridize="dynamic"))
