"""The workloads by name, as a stored run refers to them."""

from rnnbench.workloads.base import Workload
from rnnbench.workloads.metrics import MetricsWorkload
from rnnbench.workloads.ops import OpsWorkload
from rnnbench.workloads.rnn import RnnWorkload

WORKLOADS: dict[str, Workload] = {
    each.name: each for each in (RnnWorkload(), OpsWorkload(), MetricsWorkload())
}
