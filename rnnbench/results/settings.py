"""The axes along which a run compares settings, and who is compared with whom."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rnnbench.results.model import Contender, Run

Setting = dict[str, Any]


class Axis(NamedTuple):
    text: Callable[[Any], str]
    """Words a value for people."""
    in_label: bool = False
    """Whether a contender's label names it already. One baseline then serves all its values."""


# Each is a field of Contender.
AXES = {
    "interpreter": Axis(str, in_label=True),
    "threads": Axis("t={}".format),
    "instances": Axis("i={}".format),
    "hybridize": Axis("hybridize={}".format),
    "env": Axis(str),
}


def setting_of(contender: Contender) -> Setting:
    return {axis: getattr(contender, axis) for axis in AXES}


def varying(contenders: Sequence[Contender]) -> list[str]:
    """Returns the axes, such as `threads`, on which the contenders differ."""
    return [axis for axis in AXES if len({getattr(each, axis) for each in contenders}) > 1]


def setting_text(contender: Contender, axes: Sequence[str]) -> str:
    return " ".join(filter(None, (AXES[axis].text(getattr(contender, axis)) for axis in axes)))


def is_oversubscribed(contender: Contender, run: Run) -> bool:
    """Says whether it has several instances, with more threads in all than there are cores."""
    threads = contender.instances * contender.threads
    return contender.instances > 1 and threads > run.environment.host.usable_cores


class Role(NamedTuple):
    """A contender's place in its run."""

    label: str
    """The label, with whatever tells it from the same variant at other settings."""
    setting: str
    """The name of its setting; empty in a run that has only one."""
    baseline: int | None
    """The contender that its speedup is taken over."""
    first: int | None
    """The same variant at the first setting, if that variant has several."""


def roles(run: Run) -> list[Role]:
    contenders, found = run.contenders, []
    axes = varying(contenders)
    for contender in contenders:
        same_label = [each for each in contenders if each.label == contender.label]
        same_variant = [each for each in contenders if each.variant == contender.variant]
        suffix = setting_text(contender, varying(same_label))
        setting = setting_text(contender, axes) or "the unchanged environment"
        found.append(
            Role(
                label=f"{contender.label} {suffix}" if suffix else contender.label,
                setting=setting if axes else "",
                baseline=_baseline(run, contender),
                first=contenders.index(same_variant[0]) if varying(same_variant) else None,
            )
        )
    return found


def tuned_roles(run: Run) -> list[Role]:
    """Returns each contender's role in a `tune` run.

    Each variant's first contender is its default, and all others are held against that.
    """
    labels = [each.label for each in run.contenders]
    baseline = labels.index(run.procedure.baseline) if run.procedure.baseline in labels else None
    return [Role(label, "", baseline, labels.index(label)) for label in labels]


def _baseline(run: Run, contender: Contender) -> int | None:
    """Returns the index of the baseline at the contender's setting, on the axes it varies in."""
    baselines = [each for each in run.contenders if each.label == run.procedure.baseline]
    axes = varying(baselines)
    for each in baselines:
        if all(getattr(each, axis) == getattr(contender, axis) for axis in axes):
            return run.contenders.index(each)
    return None
