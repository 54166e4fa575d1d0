"""Describes the workloads whose calls can be broken down by operator."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from rnnbench.results.model import Case
from rnnbench.results.profile import Traffic
from rnnbench.results.profiled import ProfileEntry
from rnnbench.results.rows import Row
from rnnbench.worker.task import OperatorTime


class Profilable(ABC):
    """A workload whose calls can be broken down by operator."""

    profile_categories: tuple[str, ...] = ()
    """The kinds of work into which reports divide a profiled call."""
    category_names: Mapping[str, str] = {}
    """The names that people see, where a category is stored under another."""
    profile_command = ""
    """The command that implies a profile, if it has one."""

    @abstractmethod
    def profiled(self, options: Any) -> bool:
        """Says whether these options ask for a profile."""

    @abstractmethod
    def breakdown(
        self, case: Case, operators: list[OperatorTime], primitives: list[OperatorTime]
    ) -> list[ProfileEntry]:
        """Sorts one call's profile into categories."""

    def traffic(self, case: Case) -> Traffic | None:
        """Gives the memory traffic for a roofline, if the workload has one."""
        return None

    def profile_notes(self, rows: list[Row]) -> list[str]:
        """Says what the profiles of one case's variants show when set side by side."""
        return []


def profile_categories(workload: object) -> tuple[str, ...]:
    return workload.profile_categories if isinstance(workload, Profilable) else ()


def category_name(workload: object, category: str) -> str:
    names = workload.category_names if isinstance(workload, Profilable) else {}
    return names.get(category, category)
