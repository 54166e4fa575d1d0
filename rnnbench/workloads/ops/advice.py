"""The operators on which MXNet is furthest behind another library."""

from dataclasses import dataclass
from typing import NamedTuple

from rnnbench.base.units import ratio_text
from rnnbench.findings.advice import Advice
from rnnbench.results.ranking import versus
from rnnbench.results.rows import Row

_LIBRARIES = {"numpy": "NumPy", "torch": "PyTorch"}
_LISTED = 3


class Lead(NamedTuple):
    speedup: float
    """The library's speed over MXNet's fastest variant."""
    case: str
    is_mxnet_on_one_thread: bool


@dataclass(frozen=True)
class Behind:
    library: str
    leads: tuple[Lead, ...]
    """The few cases on which the library is furthest ahead of MXNet, the largest lead first."""

    def sentence(self) -> str:
        if not self.leads:
            return f"MXNet is not clearly slower than {self.library} in any case."
        listed = "; ".join(
            f"{case} ({ratio_text(speedup)}x{', with MXNet on one thread' * is_on_one_thread})"
            for speedup, case, is_on_one_thread in self.leads
        )
        return f"MXNet is furthest behind {self.library} on {listed}."


def furthest_behind(cases: list[list[Row]]) -> list[Advice]:
    leads: dict[str, list[Lead]] = {}
    for rows in (each for each in cases if not each[0].case.alias_of):
        sound = [row for row in rows if row.status == "ok" and row.at_first_setting]
        ours = [row for row in sound if row.contender.variant not in _LIBRARIES]
        for row in (each for each in sound if ours and each.contender.variant in _LIBRARIES):
            lead = min(versus(row, each) for each in ours)
            found = leads.setdefault(_LIBRARIES[row.contender.variant], [])
            if lead.verdict == "faster":
                is_on_one_thread = all(each.measurement.note for each in ours)
                found.append(Lead(lead.value, row.case.title, is_on_one_thread))
    return [Behind(name, tuple(sorted(x, reverse=True)[:_LISTED])) for name, x in leads.items()]
