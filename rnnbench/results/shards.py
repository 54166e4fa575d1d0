"""Splitting a run's cases among machines, and joining what they measured."""

import hashlib
import itertools
from collections.abc import Callable, Sequence

import msgspec

from rnnbench.base.errors import UsageError
from rnnbench.base.values import MAX_SHARDS
from rnnbench.results.differences import code_of, run_differences
from rnnbench.results.model import Case, CaseResult, Family, Module, Run, Shard


def take_share(
    cases: Sequence[Case], index: int, count: int, weight: Callable[[Case], float]
) -> tuple[list[Case], Shard]:
    """Returns the cases of shard `index` of `count`, and the record of that shard.

    Cases are dealt heaviest first, each to the lightest shard. Aliases follow their case.
    """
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


def _worth(result: CaseResult) -> tuple[int, int, int]:
    """Returns a sort key that is higher for a result that holds more.

    Finished measurements count first, then any samples, then a fault over a refusal.
    """
    timed = [each for each in result.measurements if each.is_timed and each.passes]
    finished = 0 if result.pending else sum(not each.problem for each in timed)
    samples = 0 if finished else sum(len(each.passes) for each in timed)
    return finished, samples, sum(x.problem not in (None, "not-run") for x in result.measurements)


def _facts(run: Run) -> bytes:
    """Encodes what must agree between merged runs, so that like runs are checked only once."""
    return msgspec.json.encode([run.procedure, run.environment, run.contenders, code_of(run)])


def merge(runs: Sequence[tuple[str, Run]]) -> Run:
    """Joins runs, given with their names. Of a repeated case, the best measured one is kept."""
    first = runs[0][1]
    # Every pair, since a run that lacks a fact agrees with two that differ in it.
    unlike = {_facts(run): (name, run) for name, run in runs}
    for (one_name, one), (name, run) in itertools.combinations(unlike.values(), 2):
        if differences := run_differences(one, run):
            raise UsageError(f"cannot merge {name} with {one_name}: " + "; ".join(differences))
    splits = {(run.shard.count, run.shard.digest) for _, run in runs if run.shard}
    if len(splits) > 1:
        raise UsageError(
            "cannot merge: the shards come from different lists of cases, or different N in "
            "--shard K/N"
        )
    cases: dict[str, CaseResult] = {}
    for _, run in runs:
        for result in run.cases:
            kept = cases.get(result.case.id)
            if kept is None or _worth(result) > _worth(kept):
                cases[result.case.id] = result
    notes = [note for _, run in runs for note in run.notes] + _shard_notes(runs)
    if repeated := sum(len(run.cases) for _, run in runs) - len(cases):
        notes.append(f"Repeated cases: {repeated}. The best measured one of each was kept.")
    return msgspec.structs.replace(
        first,
        command=_without_shard(first.command),
        shard=None,
        delivery={},
        private={key: real for _, run in runs for key, real in run.private.items()},
        # The fullest record, so that a later merge or resume is checked against all that is known.
        environment=max((run.environment for _, run in runs), key=lambda x: bool(x.rnnbench)),
        peaks=list({(x.threads, x.dtype): x for _, run in runs[::-1] for x in run.peaks}.values()),
        elapsed_s=sum(run.elapsed_s for _, run in runs),
        notes=list(dict.fromkeys(notes)),
        families=_merged_families([run for _, run in runs]),
        modules=_merged_modules([run for _, run in runs]),
        cases=list(cases.values()),
    )


def _merged_modules(runs: Sequence[Run]) -> dict[str, dict[str, Module]]:
    merged: dict[str, dict[str, Module]] = {}
    for cell, modules in (each for run in runs for each in run.modules.items()):
        merged[cell] = modules | merged.get(cell, {})
    return merged


def _merged_families(runs: Sequence[Run]) -> dict[str, Family]:
    merged: dict[str, Family] = {}
    for name, family in (each for run in runs for each in run.families.items()):
        known = merged.get(name, Family({}))
        probes = {each.case.id: each for each in sorted(known.probes + family.probes, key=_worth)}
        merged[name] = Family(known.lengths | family.lengths, list(probes.values()))
    return merged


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
