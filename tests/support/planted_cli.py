"""The real command line, with the planted variants registered and short passes."""

import os
import resource

from rnnbench.worker.variants import VARIANTS, Variant
from rnnbench.workloads.registry import WORKLOADS

IN_NUMPY = ["sound", "twin", "crash", "killed", "error", "hang", "slow-build", "runaway", "nan"]
for name in [*IN_NUMPY, "bad-alloc", "wide-gradient", "wrong-weight", "wrong-gradient"]:
    framework = "mxnet" if name.startswith("wrong") else "numpy"
    fault = "" if name in ("sound", "twin") else name
    VARIANTS["rnn"].append(Variant(name, framework, "planted", {"PLANTED": fault}))
for workload in WORKLOADS.values():
    workload.sampling_s = 0.001

if __name__ == "__main__":
    from rnnbench.cli.main import main
    from rnnbench.measure import schedule
    from rnnbench.report import charts

    schedule.PASSES = 3
    charts._CHARTS.clear()
    os.environ["PYTHONPATH"] = os.path.dirname(__file__)
    if limit := os.environ.get("LARGEST_FILE"):
        # Writes past it fail as they do on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(limit), int(limit)))
    main()
