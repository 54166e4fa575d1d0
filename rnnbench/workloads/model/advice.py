"""What a run of a model suggests doing. It rests on measurements alone."""

from enum import Enum

from rnnbench.findings.advice import Advice
from rnnbench.results.ranking import versus
from rnnbench.results.rows import Row


class ModelAdvice(Enum):
    KEEP = "Nothing was clearly faster than the original: keep the model as it is."
    SAVE = "To get the faster model as files, run again with --save DIR."
    TRAIN_FUSED = (
        "To train a Gluon block fused: from rnnbench.gluon import fuse; "
        "net = fuse(net, *example_inputs, training=True)"
    )

    def sentence(self) -> str:
        return self.value


def model_advice(cases: list[list[Row]]) -> list[Advice]:
    gains: dict[str, set[str]] = {}
    for rows in cases:
        sound = [row for row in rows if row.status == "ok" and row.at_first_setting]
        for original in [row for row in sound if row.contender.variant == "original"]:
            gains.setdefault(original.case.mode, set()).update(
                x.contender.variant for x in sound if versus(x, original).verdict == "faster"
            )
    if not gains or all(sum(row.status == "ok" for row in rows) < 2 for rows in cases):
        return []
    if not any(gains.values()):
        return [ModelAdvice.KEEP]
    found: list[Advice] = []
    if gains.get("inference", set()) - {"unfused"} and not cases[0][0].run.delivery:
        found.append(ModelAdvice.SAVE)
    if "fused" in gains.get("training", ()):
        found.append(ModelAdvice.TRAIN_FUSED)
    return found
