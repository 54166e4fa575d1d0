"""The real command line, with the planted variants registered, short passes and no charts."""

import os
import resource
import sys
from dataclasses import replace
from types import SimpleNamespace

from rnnbench.workloads.registry import WORKLOADS
from rnnbench.workloads.rnn.variants import USUAL, VARIANTS
from rnnbench.workloads.variant import Variant

IN_NUMPY = ["sound", "twin", "crash", "killed", "error", "hang", "slow-build", "runaway", "nan"]
for name in [
    *IN_NUMPY,
    "bad-alloc",
    "one-dies",
    "corrupting",
    "wide-gradient",
    "wrong-weight",
    "wrong-gradient",
]:
    framework = "mxnet" if name.startswith("wrong") else "numpy"
    fault = "" if name in ("sound", "twin") else name
    VARIANTS.append(Variant(name, framework, "planted", USUAL, {"PLANTED": fault} if fault else {}))
for workload in WORKLOADS.values():
    workload.measuring = replace(workload.measuring, sampling_s=0.001)

if __name__ == "__main__":
    from quick_runs import shorten

    from rnnbench.cli.main import main
    from rnnbench.measure.stages import profiling

    shorten(fresh_workers=bool(os.environ.get("FRESH_WORKERS")))
    profiling._PRODUCT_SIDE, profiling._MATRIX_BYTES = 256, profiling._MATRIX_BYTES[:3]
    sys.modules["rnnbench.report.charts"] = SimpleNamespace(rendered_charts=lambda view: [])
    paths = os.path.dirname(__file__), os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    if limit := os.environ.get("LARGEST_FILE"):
        # Writes past it fail as they do on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(limit), int(limit)))
    main()
