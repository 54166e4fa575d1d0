"""How to get the setting that was tuned or recommended, as lines to paste."""

import shlex

from rnnbench.base.notes import WITHOUT_STATIC_SHAPE
from rnnbench.measure.execution.config import WorkerConfig
from rnnbench.report.content.view import View
from rnnbench.results.rows import Row
from rnnbench.worker.frameworks import FRAMEWORKS

_LISTED = 8
_HYBRIDIZE = {
    "static": "net.hybridize(static_alloc=True, static_shape=True)",
    "dynamic": "net.hybridize(static_alloc=False, static_shape=False)",
    "off": "net.hybridize(False)",
}


def settings_to_paste(view: View, for_owner: bool) -> list[str]:
    """Returns the lines that set up the recommended rows as they were measured.

    Where no row is recommended, it takes the rows that tuning changed.
    """
    rows = view.recommended or [row for row in view.rows if row.is_tuned and row.status == "ok"]
    recipes: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        recipes.setdefault((row.contender.label, *_recipe(view, row, for_owner)), []).append(row)
    lines = []
    for (label, *recipe), alike in list(recipes.items())[:_LISTED]:
        where = alike[0].heading if len(alike) == 1 else f"{len(alike)} cases"
        lines += [
            f"To run {label} as measured on {where} (the first line is for the shell, the rest for "
            "Python):"
        ]
        lines += [f"  {line}" for line in recipe]
    if len(recipes) > _LISTED:
        lines.append("results.csv has the other settings.")
    return lines


def _recipe(view: View, row: Row, for_owner: bool) -> list[str]:
    """Returns the shell line and the Python lines that reproduce the row's settings."""
    run, contender = row.run, row.contender
    private = run.private if for_owner else {}
    config = WorkerConfig(
        run.procedure, run.environment, run.contenders, view.workload.variants, private=private
    )
    if view.workload.variant(contender.plain_variant) is None:
        return []
    variant, variables = config.variant(contender), config.variables(contender)
    lines = ["export " + " ".join(f"{k}={shlex.quote(v)}" for k, v in variables.items())]
    if contender.instances > 1:
        lines[0] += f"  # in each of {contender.instances} processes"
    if row.measurement.note == WITHOUT_STATIC_SHAPE:
        lines.append(f"net.hybridize(static_alloc=True)  # {WITHOUT_STATIC_SHAPE}")
    elif variant.hybridizes:
        lines.append(_HYBRIDIZE.get(contender.hybridize, ""))
    frameworks = run.environment.interpreters[contender.interpreter].frameworks
    if line := FRAMEWORKS[variant.framework].set_threads:
        lines.append(line.format(contender.threads))
    elif contender.threads > 1 and getattr(
        frameworks.get(variant.framework), "releases_openmp", False
    ):
        lines.append("mx.base._LIB.omp_pause_resource_all(1)  # once, when the weights are loaded")
    return lines
