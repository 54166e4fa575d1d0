"""What only some workloads can do. A workload inherits from those that it offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from rnnbench.results.gap import Pair
from rnnbench.results.model import Case, Run
from rnnbench.results.profile import Traffic
from rnnbench.results.profiled import ProfileEntry
from rnnbench.results.rows import Row
from rnnbench.worker.task import OperatorTime

AskAs = Callable[[Row, str, str, dict[str, Any]], Any]
"""Calls a function in a worker like the row's own. A fault is answered as `{"problem": why}`."""


class Estimable(ABC):
    """Its long cases can be estimated from short ones."""

    @abstractmethod
    def calibration(self, cases: Sequence[Case]) -> list[Case]:
        """A few quick cases whose times seed the predicted costs of these."""

    @abstractmethod
    def length(self, case: Case) -> int:
        """A size in which the time is nearly linear; 0 if the case has none."""

    @abstractmethod
    def at_length(self, case: Case, length: int) -> Case: ...

    @abstractmethod
    def family(self, case: Case) -> str:
        """Equal for cases that differ only in length."""


class Profilable(ABC):
    """Its calls can be broken down by operator."""

    profile_categories: tuple[str, ...] = ()
    """The kinds of work into which reports divide a profiled call."""
    category_names: Mapping[str, str] = {}
    """For people, where a category is stored under another name."""
    profile_command = ""
    """The command that implies a profile, if it has one."""

    @abstractmethod
    def profiled(self, options: Any) -> bool:
        """Whether these options ask for a profile."""

    @abstractmethod
    def breakdown(
        self, case: Case, operators: list[OperatorTime], primitives: list[OperatorTime]
    ) -> list[ProfileEntry]:
        """Sorts one call's profile into categories."""

    def traffic(self, case: Case) -> Traffic | None:
        """For a roofline, if the workload has one."""
        return None

    def profile_notes(self, rows: list[Row]) -> list[str]:
        """What the profiles of one case's variants show when set side by side."""
        return []


class Divisible(Profilable):
    """The gap between two of its variants can be divided among causes."""

    @abstractmethod
    def why_not_divisible(self, row: Row) -> str:
        """Why the row's profile cannot tell the causes apart; empty if it can."""

    @abstractmethod
    def tiny(self, case: Case) -> Case:
        """The same graph, with next to no work in each operator."""

    @abstractmethod
    def gap_advice(self, pair: Pair) -> list[str]:
        """What the causes of a gap suggest doing."""


class Delivery(NamedTuple):
    lines: list[str]
    """For the user, to be shown as they are."""
    mismatches: dict[tuple[str, int], str]
    """Faults found on the way, by case id and contender."""
    problem: str = ""
    """What kept it from finishing, such as a full disk. Resuming tries again."""


class Delivering(ABC):
    """It reads the user's files, and hands back others."""

    @abstractmethod
    def deliver(self, run: Run, cases: list[list[Row]], ask: AskAs) -> Delivery:
        """Acts on `run.delivery`, once every case is measured."""


def profile_categories(workload: object) -> tuple[str, ...]:
    return workload.profile_categories if isinstance(workload, Profilable) else ()


def category_name(workload: object, category: str) -> str:
    names = workload.category_names if isinstance(workload, Profilable) else {}
    return names.get(category, category)
