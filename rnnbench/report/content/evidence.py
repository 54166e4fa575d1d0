"""What a run proved, and what it saw of why one side is the faster. A line for each."""

from rnnbench.report.content import reasons
from rnnbench.report.content.view import View
from rnnbench.results.rows import Row


def lines(view: View) -> list[str]:
    sound = [row for rows in list(view.by_run.values())[-1] for row in rows if row.status == "ok"]
    own = [row for row in sound if not row.contender.is_against]
    other = [row for row in sound if row.contender.is_against]
    return _proof(view, own) + _proof(view, other) + approximations(view) + reasons.lines(view)


def approximations(view: View) -> list[str]:
    """A sentence for each approximate variant, to go wherever its speed is given."""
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
    limit = 100 * (row.run.settings.max_error or 0)
    return f"{label} is approximate: it errs by up to {row.error_text} (limit {limit:g}%)."


def _proof(view: View, sound: list[Row]) -> list[str]:
    """Gives the error that comes nearest to its limit, which depends on the dtype."""
    checked = [row for row in sound if row.measurement.max_error is not None and not row.error_text]
    if not checked:
        return []
    checks = {
        key: view.workload.checks(case)
        for key, case in {x.case.id: x.network for x in checked}.items()
    }
    errors = [(x.measurement.max_error or 0, checks[x.case.id].tolerance) for x in checked]
    error, limit = max(errors, key=lambda each: each[0] and each[0] / each[1])
    names = list(checks[checked[0].case.id].tensors)
    if any(row.case.trains for row in checked):
        names.append("gradients")
    what = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    is_against = checked[0].contender.is_against
    rows = (row for row in view.rows if row.contender.is_against == is_against)
    is_all = not any(row.status == "mismatch" for row in rows)
    if is_against:
        name, but = checked[0].network.spec.get("cell"), "" if is_all else ", but for mismatches"
        return [
            f"{name} is another network, and was checked on its own: its {what} are right within "
            f"{error:.1e} (limit {limit:.0e}){but}."
        ]
    lead = "Checked:" if is_all else "Checked: apart from the mismatches,"
    amount = f"within {error:.1e}" if error else "exactly"
    return [f"{lead} {what} agree {amount} (limit {limit:.0e})."]
