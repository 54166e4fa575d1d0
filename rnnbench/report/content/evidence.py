"""Sentences on what a run verified, and on why one variant is faster than another."""

from rnnbench.base.units import count_text
from rnnbench.report.content import reasons
from rnnbench.report.content.view import View, without_tensor_cores
from rnnbench.results.rounding import gpu_limit
from rnnbench.results.rows import Row


def lines(view: View) -> list[str]:
    """Returns the sentences on what the last run verified, and on what explains its speedups."""
    sound = [row for rows in list(view.by_run.values())[-1] for row in rows if row.status == "ok"]
    own = [row for row in sound if not row.contender.is_against]
    other = [row for row in sound if row.contender.is_against]
    verified = _verification(view, own) + _verification(view, other) + approximations(view)
    return verified + _pointwise_fusion(own) + _tensor_cores(sound) + reasons.lines(view)


def _pointwise_fusion(rows: list[Row]) -> list[str]:
    """Returns a sentence on where MXNet joined pointwise operators.

    Joining makes the unfused cells faster, and so lowers any speedup over them.
    """
    joined = [row for row in rows if row.measurement.pointwise_fusion]
    if not joined:
        return []
    row = next((each for each in joined if each.is_baseline), joined[0])
    sentence = f"MXNet joins the pointwise operators of {row.label} into generated kernels"
    if count := row.measurement.operators_per_step:
        sentence += f", so on {row.heading} it runs {count_text(count, 'operator')} a time step"
    if not any("MXNET_USE_FUSION" in each.env for each in row.run.contenders):
        sentence += ". To also measure without that, add --env MXNET_USE_FUSION=0"
    return [sentence + "."]


def _tensor_cores(rows: list[Row]) -> list[str]:
    """Returns a warning if MXNet's RNN operator ran float16 without tensor cores."""
    halves = [row for row in rows if row.case.spec.get("dtype") == "float16"]
    labels = without_tensor_cores(halves[0].run) if halves else []
    if not labels:
        return []
    return [
        f"In float16, MXNet leaves tensor cores off in its RNN operator ({', '.join(labels)}), "
        "and by default has them on for the cells' matrix products. On a card that has them, "
        "that favours the cells."
    ]


def approximations(view: View) -> list[str]:
    """Returns a sentence for each approximate variant, to go wherever its speed is given."""
    worst: dict[str, Row] = {}
    loose = (row for row in view.rows if row.error_text and row.status == "ok")
    for row in sorted(loose, key=lambda each: each.measurement.max_error or 0):
        worst[row.contender.label] = row
    return [_approximation(label, row) for label, row in worst.items()]


def _approximation(label: str, row: Row) -> str:
    if row.error_text.startswith("<"):
        # So small an error usually means that nothing was approximated, which the note says.
        note = row.measurement.note.rstrip(".")
        return f"{label} errs by {row.error_text}" + (f" ({note})." if note else ".")
    limit = 100 * (row.run.procedure.max_error or 0)
    return f"{label} is approximate: it errs by up to {row.error_text} (limit {limit:g}%)."


def _verification(view: View, sound: list[Row]) -> list[str]:
    """Words what was verified.

    Gives the error that comes nearest to its limit, which depends on the dtype.
    """
    checked = [row for row in sound if row.measurement.max_error is not None and not row.error_text]
    if not checked:
        return []
    checks = {
        key: view.workload.checks(case)
        for key, case in {x.case.id: x.network for x in checked}.items()
    }
    # A case's rows are compared with each other, so the widest limit among them holds for all.
    limits = {key: each.tolerance for key, each in checks.items()}
    for row in checked:
        limits[row.case.id] = max(limits[row.case.id], gpu_limit(row.network, row.measurement))
    errors = [(x.measurement.max_error or 0, limits[x.case.id]) for x in checked]
    error, limit = max(errors, key=lambda each: each[0] and each[0] / each[1])
    names = list(checks[checked[0].case.id].tensors)
    if any(row.case.trains for row in checked):
        names.append("gradients")
    tensors = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    is_against = checked[0].contender.is_against
    rows = (row for row in view.rows if row.contender.is_against == is_against)
    is_all = not any(row.status == "mismatch" for row in rows)
    if is_against:
        name, but = checked[0].network.spec.get("cell"), "" if is_all else ", but for mismatches"
        return [
            f"{name} is another network, and was checked on its own: its {tensors} are right "
            f"within {error:.1e} (limit {limit:.0e}){but}."
        ]
    lead = "Checked:" if is_all else "Checked: apart from the mismatches,"
    amount = f"within {error:.1e}" if error else "exactly"
    return [f"{lead} {tensors} agree {amount} (limit {limit:.0e})."]
