"""Checks findings against the CSV's records and the raw samples, with none of their code."""

import math
from collections import Counter

import numpy as np
from pytest import approx
from scipy import stats

from rnnbench.report.content.records import records
from rnnbench.workloads.rnn.repeated_shapes import RepeatedShapes


def geometric_mean(values):
    return math.exp(np.mean(np.log(values)))


def side(low, high):
    return (
        "unclear" if low is None else "faster" if low > 1 else "slower" if high < 1 else "unclear"
    )


def counted(rows):
    sides = [row["side"] for row in rows]
    return tuple(map(sides.count, ("faster", "slower", "unclear")))


def table(view):
    """Each record, with its figure, its names and each pass's time."""
    found = records(view)
    for record, row in zip(found, view.rows, strict=True):
        column = "speedup" if record["status"] == "ok" else "estimated_speedup"
        record["figure"] = record[column]
        record["side"] = record[column] and side(record[f"{column}_low"], record[f"{column}_high"])
        record["group"] = "{cell} {mode}".format(**record)
        record["case"] = "{group} {batch},{steps},{hidden}".format(**record)
        record["is_first"] = record["threads"] == 2 or bool(row.run.tuning)
        record["logs"] = np.log([each[0].median for each in row.measurement.passes])
    return found


def versus(row, other):
    """Returns the speed of one row over another of its run, and its verdict."""
    logs = other["logs"] - row["logs"]
    if stats.t.ppf(0.975, len(logs) - 1) * logs.std(ddof=1) / len(logs) ** 0.5 >= abs(logs.mean()):
        return math.exp(logs.mean()), "unclear"
    return math.exp(logs.mean()), "faster" if logs.mean() > 0 else "slower"


def by(rows, *columns):
    groups = {}
    for row in rows:
        groups.setdefault(tuple(row[column] for column in columns), []).append(row)
    return groups


def sound(rows):
    return {x["variant"]: x for x in rows if x["status"] == "ok" and x["is_first"]}


def check_mean(summary, values, cases):
    assert (len(summary.figures), summary.coverage.cases) == (len(values), cases)
    assert summary.mean == (
        approx(geometric_mean(values)) if 5 * len(values) >= 4 * cases else None
    )


def check_summary(summary, rows):
    known = [row for row in rows if row["figure"]]
    measured = sum(row["status"] == "ok" for row in known)
    assert summary.label.split()[0] == rows[0]["variant"]
    assert summary.coverage == (measured, len(known) - measured, len(rows) - len(known))
    assert summary.tally == counted(known)
    check_mean(summary, [row["figure"] for row in known], len(rows))
    for end, word, pick in (
        (summary.largest_win, "faster", max),
        (summary.largest_loss, "slower", min),
    ):
        clear = [row for row in known if row["side"] == word and _is_resolved(row)]
        assert bool(end) == bool(clear)
        if end:
            [row] = (x for x in clear if x["case"] == end.case)
            assert end.ratio.value == row["figure"] == pick(x["figure"] for x in clear)
            assert end.is_estimate == (row["status"] != "ok")


def _is_resolved(row):
    column = "speedup" if row["status"] == "ok" else "estimated_speedup"
    return row[f"{column}_high"] <= 10 * row[f"{column}_low"]


def rivals(rows):
    lists = by((x for x in rows if x["is_first"] and x["variant"] != "unfused"), "variant", "run")
    return [own for own in lists.values() if any(row["figure"] for row in own)]


def check_summaries(found, rows):
    lists = rivals(rows)
    for summary, own in zip(found.summaries, lists, strict=True):
        check_summary(summary, own)
    for parts, column in ((found.groups, "group"), (found.modes, "mode")):
        wanted = [(key[0], part) for own in lists for key, part in by(own, column).items()]
        wanted.sort(key=lambda each: each[0])
        for part, (name, own) in zip(parts, wanted if parts else [], strict=True):
            assert part.name == name
            check_summary(part.summary, own)


def check_thresholds(found, rows):
    stated = {each.label: each for each in found.thresholds}
    for summary, own in zip(found.summaries, rivals(rows), strict=True):
        sized = [(row["batch"] * row["steps"], row) for row in own if row["figure"]]
        if not (threshold := stated.pop(summary.label, None)):
            # Five losses below five wins in one group, with nothing else, must be pointed out.
            losses, wins = ([n for n, x in sized if x["side"] == y] for y in ("slower", "faster"))
            is_plain = min(len(losses), len(wins)) >= 5 and len(losses + wins) == len(sized)
            assert not (is_plain and len(by(own, "group")) == 1 and max(losses) < min(wins))
            continue
        small = [row for size, row in sized if size <= threshold.limit]
        large = [row for size, row in sized if size > threshold.limit]
        assert (threshold.below, threshold.above) == (counted(small), counted(large))
        assert (threshold.limit, "slower") in [(size, row["side"]) for size, row in sized]
        assert threshold.next_size == min(size for size, _ in sized if size > threshold.limit)
        (_, lost, _), (won, strays, _) = counted(small), counted(large)
        assert 2 * lost >= len(small) and 2 * won > len(large) and 4 * strays <= lost
        counts = [[lost, len(small) - lost], [strays, len(large) - strays]]
        assert stats.fisher_exact(counts, alternative="greater").pvalue <= 0.02 + 1e-9
        losing = {x["group"] for x in small if x["side"] == "slower"}
        assert losing & {x["group"] for x in large if x["side"] == "faster"}
    assert not stated


def check_choices(found, rows):
    last = [x for x in rows if (x["run"] or "") == found.source]
    for choice in found.choices:
        every = by((x for x in last if x["mode"] == choice.mode), "case").values()
        ran = [{k: x for k, x in sound(y).items() if x["speedup"] and "/" not in k} for y in every]
        left_out = {label.split()[0] for label in choice.left_out}
        names = {name for case in ran if len(case) > 1 for name in case} - left_out
        cases = [case for case in ran if names <= set(case)]
        means = {x: geometric_mean([case[x]["speedup"] for case in cases]) for x in names}
        assert choice.variant == max(means, key=means.get) and choice.asked == len(every)
        assert choice.is_baseline == (choice.variant == "unfused")
        assert choice.best.coverage == (len(cases), 0, 0), "advice rests on measurements"
        assert choice.best.mean == approx(means[choice.variant])
        others = names - {choice.variant}
        sides = [{x: versus(case[choice.variant], case[x])[1] for x in others} for case in cases]
        unbeaten = [each for each in sides if "slower" not in each.values()]
        assert choice.losses == len(cases) - len(unbeaten)
        assert choice.wins == sum(set(each.values()) == {"faster"} for each in sides)
        ties = Counter(name for each in unbeaten for name in each if each[name] == "unclear")
        assert {tie.label.split()[0]: tie.cases for tie in choice.ties} == ties


def check_winners(found, rows):
    if not found.winners or found.source:
        return
    wins, ties = Counter(), 0
    for case in by((x for x in rows if x["status"] == "ok"), "case").values():
        best, *rest = sorted(case, key=lambda row: row["time_ms"])
        if rest and all(versus(best, row)[1] == "faster" for row in rest):
            wins[best["variant"]] += 1
        else:
            ties += bool(rest)
    names = [label.split()[0] for label, count in found.winners.wins for _ in range(count)]
    assert (Counter(names), found.winners.ties) == (wins, ties)


def check_advice(found, rows, whole):
    shown = {x["case"] for x in rows if (x["run"] or "") == found.source}
    cases = by(
        (x for x in whole if (x["run"] or "") == found.source and x["case"] in shown), "case"
    )
    peers = {case: sound(own) for (case,), own in cases.items()}
    if any(x["setting_speedup"] and x["threads"] == 1 and x["is_first"] for x in whole):
        # Tuned rows are compared only where they share a setting.
        peers = {k: x for k, x in peers.items() if len({y["threads"] for y in x.values()}) == 1}
    pairs = {k: x for k, x in peers.items() if {"fused", "unfused"} <= set(x)}
    losses = {k for k, x in pairs.items() if versus(x["fused"], x["unfused"])[1] == "slower"}
    said = [x for x in found.advice if x.sentence().startswith("Fusion loses")]
    assert {case for each in said for case in each.cases if case in peers} == losses
    packed = {"PACKED_WINS": "faster", "PACKED_LOSES": "slower", "PACKED_TIES": "unclear"}
    caveats = [x for x in found.advice if isinstance(x, RepeatedShapes)]
    verified = {row["variant"] for row in whole if row["status"] == "ok"}
    assert len(caveats) <= 1 and all(set(x.variants) <= verified for x in caveats)
    on_layers = [x for x in found.advice if x not in caveats]
    assert caveats or not any(x.outcome.name == "PACKED_WINS" for x in on_layers)
    for each in (x for x in on_layers if set(x.cases) <= set(peers)):
        name, its = each.outcome.name, [peers[case] for case in each.cases]
        if name in packed:
            speeds, sides = zip(*(versus(x["packed"], x["unfused"]) for x in its), strict=True)
            assert set(sides) == {packed[name]}
            if each.remedy:
                check_mean(each.remedy, speeds, len(its))
        elif name == "NEEDS_ONEDNN":
            assert {versus(x["native"], x["unfused"])[1] for x in its} == {"slower"}
            assert {versus(x["fused"], x["unfused"])[1] for x in its} == {"faster"}
        elif name.startswith("TRY_PACKED"):
            assert "packed" not in {row["variant"] for row in whole}
        elif name == "TRY_LAYERWISE":
            fused = [x for case in each.cases for x in cases[case,] if x["variant"] == "fused"]
            assert {row["status"] for row in fused if row["is_first"]} == {"mismatch"}


def check_reasons(reasons, whole):
    times = {(x["case"], x["variant"], x["time_ms"]) for x in whole if x["status"] == "ok"}
    for reason in reasons:
        assert (reason.case, reason.label.split()[0], reason.ms) in times
        assert (reason.case, "unfused", reason.baseline_ms) in times
        if changes := [ms for _, ms in reason.changes]:
            assert sum(changes) == approx(reason.ms - reason.baseline_ms, rel=0.02)
            assert -sum(ms for ms in changes if ms < 0) <= reason.baseline_ms


def check_changes(found, rows):
    for change in found.changes:
        for summary in change.variants:
            own = [row for row in rows if row["variant"] == summary.label]
            if change.is_of_run:
                pairs = [case for case in by(own, "case").values() if len(case) == 2]
                timed = [case for case in pairs if {row["status"] for row in case} == {"ok"}]
                check_mean(summary, [a["time_ms"] / b["time_ms"] for a, b in timed], len(pairs))
            else:
                later = [row["setting_speedup"] for row in own if not row["is_first"]]
                check_mean(summary, list(filter(None, later)), len(later))
    for tuned in found.tuned:
        case = sound(row for row in rows if row["case"] == tuned.case)
        gains = {k: x["setting_speedup"] if x["threads"] == 1 else None for k, x in case.items()}
        assert {label: gain and gain.value for label, gain in tuned.gains} == gains
        assert all(x.tuned.value == case[x.label]["speedup"] for x in tuned.contrasts)


def check_costs(found, rows):
    for cost in found.answers:
        cell = cost.cell.split()[-2 if cost.cell.startswith("the fused") else -1]
        variant = "fused" if cost.cell.startswith("the fused") else "unfused"
        cases = by((x for x in rows if (x["cell"], x["mode"]) == (cell, cost.mode)), "case")
        ratios = []
        for case in cases.values():
            times = {x["variant"]: x["estimated_time_ms"] for x in case}
            times |= {name: row["time_ms"] for name, row in sound(case).items()}
            is_as_run = variant == "fused" or not times.get("fused")
            if is_as_run and times.get(variant) and times.get("rnn-tanh/fused"):
                ratios.append(times[variant] / times["rnn-tanh/fused"])
        assert (len(cost.cost.figures), cost.cost.coverage.cases) == (len(ratios), len(cases))
        # An estimated speedup is fitted to the cases that both sides have, and a time to its own.
        slack = 0.5 if cost.cost.coverage.estimated else 1e-6
        wanted = approx(geometric_mean(ratios), rel=slack)
        assert cost.cost.mean == (wanted if 5 * len(ratios) >= 4 * len(cases) else None)


def check_deployments(found, whole):
    for each in found.deployments:
        [row] = (x for x in whole if (x["case"], x["variant"]) == (each.case, each.contender))
        network = by(whole, "group", "steps", "hidden")[row["group"], row["steps"], row["hidden"]]
        timed = [x for x in network if x["status"] == "ok" and x["p99_high_ms"]]
        within = [x["samples_per_s"] for x in timed if x["p99_high_ms"] <= 1000 * each.limit_s]
        assert each.meets_limit == bool(within)
        assert not within or each.per_second == row["samples_per_s"] == max(within)


def check_all(view, found, reasons):
    rows, whole = table(view), table(view.whole)
    for check in (check_summaries, check_thresholds, check_choices, check_winners):
        check(found, rows)
    check_changes(found, rows)
    check_costs(found, rows)
    check_advice(found, rows, whole)
    check_deployments(found, whole)
    check_reasons(reasons, whole)
