"""A workload that sorts an array: its worker module, and its command line."""

import os
from dataclasses import dataclass


def build(job):
    import numpy

    from rnnbench.worker.frameworks.numpy_adapter import NumpyTask

    class Sort(NumpyTask):
        values = numpy.random.RandomState(job.seed).rand(job.spec["length"])

        def call(self):
            self.result = numpy.sort(self.values, kind=os.environ["KIND"])

        def tensors(self):
            yield "sorted", self.result

    return Sort()


def main():
    import click

    from rnnbench.base import values
    from rnnbench.base.options import option
    from rnnbench.cli import main, options
    from rnnbench.cli.benchmark import run_benchmark
    from rnnbench.results.model import Case
    from rnnbench.workloads import base
    from rnnbench.workloads.charts import Curve
    from rnnbench.workloads.measuring import Measuring
    from rnnbench.workloads.presentation import Presentation
    from rnnbench.workloads.registry import WORKLOADS
    from rnnbench.workloads.variant import Variant

    @dataclass(frozen=True)
    class SortOptions:
        length: list[int] = option((8,), values.wholes, "N[,N...]")

    class Sorting(base.Workload):
        name, options, baseline = "sort", SortOptions, "heap"
        default_variants = ("heap", "quick")
        variants = (
            Variant("heap", "numpy", "toy", frozenset({"long arrays"}), {"KIND": "heapsort"}),
            Variant("quick", "numpy", "toy", environment={"KIND": "quicksort"}),
        )
        measuring = Measuring(sampling_s=0.001)
        presentation = Presentation(extra_columns=("length",), charts=(Curve("length"),))

        def cases(self, options, request):
            cases = [Case(f"n{n}", f"sort {n}", "sort", {"length": n}) for n in options.length]
            return base.CaseList(cases)

        def features(self, case):
            return ["long arrays"] * (case.spec["length"] > 1000)

        def check_spec(self, spec):
            if "length" not in spec:
                raise ValueError("it has no length")

        def guess(self, case, variant):
            return base.Cost(1e-4, 0.01)

        def position(self, case):
            return [0]

        def memory(self, case, variant):
            return 16 * case.spec["length"]

        def checks(self, case):
            return base.Checks(0, case.spec)

        def columns(self, case):
            return case.spec

        dimensions = columns

    @click.command()
    @options.measuring(SortOptions, Sorting.variants)
    def sort(**values):
        return run_benchmark("sort", values)

    WORKLOADS["sort"] = Sorting()
    main.rnnbench.add_command(sort)
    os.environ["PYTHONPATH"] = os.path.dirname(__file__)
    main.main()


if __name__ == "__main__":
    main()
