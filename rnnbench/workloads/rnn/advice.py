"""What a run of RNN layers suggests doing. It rests on measurements alone."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from rnnbench.base.units import figure
from rnnbench.findings.advice import Advice
from rnnbench.findings.summaries import Summary, summarize
from rnnbench.findings.words.speedups import speed_text
from rnnbench.results.gap import Pair
from rnnbench.results.profile import shares
from rnnbench.results.ranking import versus
from rnnbench.results.rows import Row
from rnnbench.results.settings import setting_of
from rnnbench.workloads.rnn.cases import USUAL_TRAITS
from rnnbench.workloads.rnn.profile import CATEGORIES, MATRIX, PREPARATION

_SLOW_PRODUCTS = 1.5
"""The ratio of the cells' products' time to oneDNN's recurrence, from which they count as slow."""
_LEAST_SHARE_OF_GAP = 0.25

HOW_TO_GET = {
    "fused": "use Gluon's layer, such as mx.gluon.rnn.LSTM, in place of the cells.",
    "packed": "from rnnbench.gluon import pack; net.layer = pack(net.layer)",
    "layerwise": "from rnnbench.gluon import layerwise; net.layer = layerwise(net.layer)",
    "hoisted": "from rnnbench.gluon import hoist; layer = hoist(cell)",
    "compiled": "from rnnbench.gluon import compile_cell; layer = compile_cell(cell)",
    "native": "use Gluon's layer, with MXNET_USE_MKLDNN_RNN=0 and MXNET_USE_ONEDNN_RNN=0 set.",
    **{
        variant: "from MXNet, export the model and run `rnnbench convert MODEL-symbol.json "
        f"--input NAME=SHAPE --to {target} --output DIR`."
        for variant, target in (
            ("onnxruntime", "onnx"),
            ("onnxruntime-int8", "onnx-int8"),
            ("torch", "torch"),
        )
    },
}

_LOSES = "Fusion loses on {where}"
_WRONG = "The stock layer is wrong on {where}"


class Outcome(Enum):
    """What was seen of the stock layer, and of the variant that could take its place."""

    NEEDS_ONEDNN = (
        "On {where}, fused gains only through the oneDNN library: without it, fusion loses."
    )
    LOSES = _LOSES + "."
    TRY_PACKED = _LOSES + ". Try --variants fused,unfused,packed."
    TRY_PACKED_AND_EXPLAIN = (
        _LOSES + ". Try --variants fused,unfused,packed, and `rnnbench explain` for the cause."
    )
    PACKED_WINS = _LOSES + ", but packed runs at {speed}: " + HOW_TO_GET["packed"]
    PACKED_TIES = _LOSES + ", and packed does not clearly beat the cells: keep them unrolled."
    PACKED_LOSES = _LOSES + ", and so does packed, at {speed}: keep the cells unrolled."
    TRY_LAYERWISE = _WRONG + ". Try --variants layerwise,unfused."
    LAYERWISE_IS_RIGHT = _WRONG + ", and layerwise is right: " + HOW_TO_GET["layerwise"]
    LAYERWISE_LOSES = _WRONG + ". layerwise is right, but runs at {speed}: keep the cells unrolled."


@dataclass(frozen=True)
class LayerAdvice:
    outcome: Outcome
    cases: tuple[str, ...]
    remedy: Summary | None
    """The speed of packed or layerwise over the cells in those cases."""

    def sentence(self) -> str:
        where = self.cases[0] if len(self.cases) == 1 else f"{len(self.cases)} measured cases"
        return self.outcome.value.format(where=where, speed=self.remedy and speed_text(self.remedy))


def _siblings(row: Row, rows: Sequence[Row]) -> dict[str, Row]:
    """Returns the rows with status ok at the row's setting, itself included, by variant."""
    alike = (each for each in rows if setting_of(each.contender) == setting_of(row.contender))
    return {each.contender.variant: each for each in alike if each.status == "ok"}


def fusion_advice(cases: list[list[Row]]) -> list[Advice]:
    """Returns advice on which layer to use in the place of the stock one.

    Advice is grouped by what it says, with the cases that it holds for.
    """
    found: dict[Outcome, dict[str, dict[str, Row]]] = {}
    for rows in cases:
        tried = {row.contender.variant for row in rows}
        for row in (x for x in rows if x.contender.variant == "fused" and x.at_first_setting):
            peers, outcome = _siblings(row, rows), None
            if row.status == "mismatch":
                outcome = _instead_of_wrong(peers, tried)
            elif row.status == "ok" and "unfused" in peers:
                outcome = _against_cells(peers, tried)
            if outcome:
                found.setdefault(outcome, {})[row.heading] = peers
    return [
        LayerAdvice(outcome, tuple(where), _remedy(outcome, list(where.values())))
        for outcome, where in found.items()
    ]


def _remedy(outcome: Outcome, cases: list[dict[str, Row]]) -> Summary | None:
    """Summarizes the speed of packed or layerwise over the cells, if the outcome quotes it."""
    if outcome not in (Outcome.PACKED_WINS, Outcome.PACKED_LOSES, Outcome.LAYERWISE_LOSES):
        return None
    name = "layerwise" if outcome is Outcome.LAYERWISE_LOSES else "packed"
    cells = {peers[name].case.id: peers["unfused"] for peers in cases}
    rows = [peers[name] for peers in cases]
    return summarize(rows, lambda row: versus(row, cells[row.case.id]), "the cells")


def _instead_of_wrong(peers: dict[str, Row], tried: set[str]) -> Outcome | None:
    """Returns the outcome for a case in which the stock layer is wrong, or None."""
    if "unfused" in tried and "unfused" not in peers:
        return None  # the cells failed too, so nothing singles out the layer
    if "layerwise" not in tried:
        return Outcome.TRY_LAYERWISE
    if "layerwise" not in peers:
        return None
    if "unfused" in peers and versus(peers["layerwise"], peers["unfused"]).verdict == "slower":
        return Outcome.LAYERWISE_LOSES
    return Outcome.LAYERWISE_IS_RIGHT


def _against_cells(peers: dict[str, Row], tried: set[str]) -> Outcome | None:
    """Returns the outcome of the stock layer against the cells, or None if it needs no advice."""
    fused, cells = peers["fused"], peers["unfused"]
    verdict = versus(fused, cells).verdict
    if verdict == "faster" and "native" in peers and fused.measurement.kernel == "onednn":
        return Outcome.NEEDS_ONEDNN if versus(peers["native"], cells).verdict == "slower" else None
    if verdict != "slower":
        return None
    if "packed" in peers:
        outcomes = {"faster": Outcome.PACKED_WINS, "slower": Outcome.PACKED_LOSES}
        return outcomes.get(versus(peers["packed"], cells).verdict, Outcome.PACKED_TIES)
    # packed takes no padded batch.
    if "packed" in tried or fused.case.spec.get("min_steps"):
        return Outcome.LOSES
    is_explained = fused.measurement.explanation or fused.run.seeks_reasons
    if is_explained or fused.case.is_mixed:  # `explain` takes no mixed case
        return Outcome.TRY_PACKED
    return Outcome.TRY_PACKED_AND_EXPLAIN


class Hint(Enum):
    """What to do next with a cell of one's own."""

    IS_STOCK = (
        "{cell} is a stock cell written by hand: rnnbench.gluon.fuse(net, x, training=True) gives "
        "it the fused kernel."
    )
    HOIST = "To keep hoisted's gain: " + HOW_TO_GET["hoisted"]
    COMPILE = "To keep compiled's gain: " + HOW_TO_GET["compiled"]
    ADD_AGAINST = "For what your cell costs against the fused layer, add --against lstm."
    ADD_LAYERWISE = (
        "The stock {cell} layer is wrong here. For one that is right, add {cell}/layerwise to "
        "--variants."
    )


@dataclass(frozen=True)
class CellAdvice:
    hint: Hint
    cell: str = ""

    def sentence(self) -> str:
        return self.hint.value.format(cell=self.cell)


def _best_layer(rows: list[Row]) -> Row | None:
    """Returns the faster of an own cell's hoisted and compiled rows, among those that gain."""
    layers = (row for row in rows if row.contender.variant in ("hoisted", "compiled"))
    gaining = (row for row in layers if row.verdict == "faster" and "source" in row.case.spec)
    return max(gaining, key=lambda row: row.speedup.value if row.speedup else 0, default=None)


def for_own_cells(cases: list[list[Row]]) -> list[Advice]:
    """Returns advice on what to do next with a user's cells."""
    own = [row for rows in cases for row in rows if row.case.spec.get("source")]
    winners = [(x.case.spec["cell"], x.contender.variant) for x in own if x.verdict == "faster"]
    stock = dict.fromkeys(cell for cell, variant in winners if variant == "fused")
    found: list[Advice] = [CellAdvice(Hint.IS_STOCK, cell) for cell in stock]
    best = {x.contender.variant for rows in cases if (x := _best_layer(rows))}
    hoisting = (cell for cell, variant in winners if variant == "hoisted")
    if "compiled" in best:
        found.append(CellAdvice(Hint.COMPILE))
    if "hoisted" in best and any(cell not in stock for cell in hoisting):
        found.append(CellAdvice(Hint.HOIST))
    if any(row.status == "ok" and not row.case.against for row in own):
        found.append(CellAdvice(Hint.ADD_AGAINST))
    others = [x for x in own if x.contender.is_against and not x.network.spec.get("source")]
    wrong = [x for x in others if (x.contender.plain_variant, x.status) == ("fused", "mismatch")]
    if wrong and not any(row.contender.plain_variant == "layerwise" for row in others):
        found.append(CellAdvice(Hint.ADD_LAYERWISE, wrong[0].network.spec["cell"]))
    return found


def per_call_contrast(rows: list[Row]) -> list[str]:
    """Returns a sentence for each variant that spends most of its time preparing weights.

    The sentence also says how long the other variants spend on that.
    """
    costs = [
        (row.label, share, share * row.time.value)
        for row in rows
        # Where a profile shows none, the work may be hidden inside one operator.
        if row.time and row.status == "ok" and (share := shares(row, CATEGORIES).get(PREPARATION))
        # In layerwise's training, a profile cannot tell joining weights from joining outputs.
        if (row.contender.variant, row.case.spec["mode"]) != ("layerwise", "training")
    ]
    return [
        f"Most of {label}'s time ({share:.0%}, {figure(ms)} ms) is a per-call cost: it prepares "
        "its weights anew on every call"
        + "".join(f"; {name} pays {figure(paid)} ms" for name, _, paid in costs if name != label)
        + "."
        for label, share, ms in costs
        if share > 0.5
    ]


@dataclass(frozen=True)
class SlowProducts:
    factor: float
    """The time of the cells' matrix products, over that of the whole fused kernel."""
    command: str

    def sentence(self) -> str:
        return (
            f"The cells' matrix products take {self.factor:.1f} times as long as the whole "
            "fused kernel. On a CPU with AVX-512, that often comes from defaults that suit cells "
            f"badly. To see what remains of the gain: {self.command}"
        )


def slow_products(pair: Pair) -> list[Advice]:
    """Returns advice where the cells' matrix products are unusually slow.

    oneDNN's AVX-512 code is slow on the cells' small products, which inflates fusion's gain.
    """
    cells, (own, other) = pair.baseline, pair.sides()
    work = cells.measurement.work
    if not (work and work.has_avx512 and cells.contender.variant == "unfused"):
        return []
    # The sentence is about a stock cell and its own fused kernel.
    is_other = pair.row.contender.is_against or cells.case.spec.get("source")
    if is_other or pair.row.contender.variant == "hoisted":
        return []
    fused_ms, cells_ms = own.get(MATRIX, 0), other.get(MATRIX, 0)
    is_large = cells_ms - fused_ms >= _LEAST_SHARE_OF_GAP * pair.saved_ms > 0
    if not (is_large and cells_ms >= _SLOW_PRODUCTS * fused_ms > 0):
        return []
    return [SlowProducts(cells_ms / fused_ms, _tune_command(cells))]


def _tune_command(row: Row) -> str:
    spec = row.case.spec
    sizes = ",".join(str(spec[name]) for name in ("batch", "steps", "input", "hidden"))
    return shlex.join(["rnnbench", "tune", "--cell", spec["cell"], *case_words(row, sizes)])


def case_words(row: Row, sizes: str) -> list[str]:
    """Returns the options, after the cell, that measure the row's case at these sizes."""
    spec = row.case.spec
    words = ["--shape", sizes, "--mode", spec["mode"]]
    for name, usual in USUAL_TRAITS.items():
        if (value := spec.get(name, usual)) != usual:
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return words
