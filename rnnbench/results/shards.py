"""Splitting a run's cases among machines, and joining what they measured."""

import hashlib
from collections.abc import Callable, Sequence

import msgspec

from rnnbench.errors import UsageError
from rnnbench.results.differences import run_differences
from rnnbench.results.model import Case, CaseResult, Run, Shard

MAX_SHARDS = 10_000


def take_share(
    cases: Sequence[Case], index: int, count: int, weight: Callable[[Case], float]
) -> tuple[list[Case], Shard]:
    """Deal cases, heaviest first, each to the lightest shard. Aliases follow their case."""
    loads = [0.0] * count
    mine = set()
    originals = (case for case in cases if not case.alias_of)
    for case in sorted(originals, key=lambda case: (-weight(case), case.id)):
        lightest = loads.index(min(loads))
        loads[lightest] += weight(case)
        if lightest == index - 1:
            mine.add(case.id)
    digest = hashlib.sha256("\n".join(sorted(case.id for case in cases)).encode()).hexdigest()
    share = [case for case in cases if (case.alias_of or case.id) in mine]
    return share, Shard(index, count, digest[:16])


def merge(runs: Sequence[tuple[str, Run]]) -> Run:
    """Join runs, given with their names. Of a repeated case, the first finished one is kept."""
    first_name, first = runs[0]
    for name, run in runs[1:]:
        if differences := run_differences(first, run):
            raise UsageError(f"cannot merge {name} with {first_name}: " + "; ".join(differences))
    splits = {(run.shard.count, run.shard.digest) for _, run in runs if run.shard}
    if len(splits) > 1:
        raise UsageError("cannot merge: the shards were cut from different cases or counts")
    cases: dict[str, CaseResult] = {}
    for _, run in runs:
        for result in run.cases:
            kept = cases.get(result.case.id)
            if kept is None or (kept.pending and not result.pending):
                cases[result.case.id] = result
    notes = [note for _, run in runs for note in run.notes] + _shard_notes(runs)
    if repeated := sum(len(run.cases) for _, run in runs) - len(cases):
        notes.append(f"Repeated cases: {repeated}. The first finished one of each was kept.")
    return msgspec.structs.replace(
        first,
        command=_without_shard(first.command),
        shard=None,
        elapsed_s=sum(run.elapsed_s for _, run in runs),
        notes=list(dict.fromkeys(notes)),
        cases=list(cases.values()),
    )


def _without_shard(command: list[str]) -> list[str]:
    return [word for word in command if not word.startswith("--shard=")]


def _shard_notes(runs: Sequence[tuple[str, Run]]) -> list[str]:
    shards = [run.shard for _, run in runs if run.shard]
    given = [shard.index for shard in shards]
    count = min(shards[0].count, MAX_SHARDS) if shards else 0
    found = {
        "Missing": [index for index in range(1, count + 1) if index not in given],
        "Repeated": sorted({index for index in given if given.count(index) > 1}),
    }
    return [
        f"{kind} shards: {', '.join(f'{index}/{count}' for index in indices)}."
        for kind, indices in found.items()
        if indices
    ]
