"""The results of a study, as the tables and sentences that the terminal and the report show."""

import math
import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxsim import Status
from jaxsim.core.status import MAX_UNTRIMMED_FRACTION, is_failure
from jaxsim.montecarlo import Probability
from jaxsim.optimize import AtEvent
from jaxsim.optimize.goals.goal import MarginGoal
from jaxsim.report.findings import FAILS, MISSES, PASSES, ReportTable, scored_on, unfired_events
from jaxsim.report.study_files import statistics_of
from jaxsim.study import GoalRisk, Study
from jaxsim.study.running import FIRST_CASES, MAX_RANKED


def study_verdict(study: Study) -> str:
    if study.failed and study.untrimmed > MAX_UNTRIMMED_FRACTION * study.cases:
        return f"Hard goals not met: {_untrimmed(study)}, so they can't be evaluated."
    if study.failed:
        return f"Hard goals not met: {'; '.join(each.name for each in study.failed)}."
    if any(each.goal.hard for each in study.goals):
        return "Every hard goal is met."
    missed = sum(each.misses > 0 for each in study.goals)
    some = f" Soft goals that some case misses: {missed} of {len(study.goals)}." * bool(missed)
    return f"The scenario has no hard goal.{some}"


def study_cautions(study: Study) -> Iterator[str]:
    """Yield the warnings that the user should read before trusting the probabilities."""
    if study.untrimmed:
        yield f"{_untrimmed(study)}, and are in no probability"
    if study.stopped:
        yield (
            f"{study.stopped:,} of {study.cases:,} flights stop, and so miss every goal; they are "
            "in no Sobol index, and in no correlation but those of the misses"
        )
    flown = study.cases - study.untrimmed
    yield from unfired_events([each.score for each in study.goals], flown)
    for each in study.goals:
        found, risk = each.probability, each.goal.risk
        if isinstance(each.goal, MarginGoal) and study.cases > FIRST_CASES:
            yield f"the {each.name} is measured on the first {FIRST_CASES:,} cases only"
        elif each.counted.cases < flown:
            yield f"{flown - each.counted.cases:,} cases have nothing to measure for {each.name}"
        if risk and found.low <= risk < found.high:
            advice = "raise --level-cases" if each.rare else "fly more cases, or add --rare"
            yield f"the interval of {each.name} includes its risk of {risk:g}; {advice}"
        if each.rare and each.misses and found is each.counted:
            yield (
                f"subset simulation finds {each.name} missed less often than the batch does, so "
                "the batch's count stands; those misses come with no warning in the goal's value"
            )
        if each.goal.hard and not risk and each.passes and found is each.rare and found.estimate:
            yield f"{each.name} passes on the batch, but can be missed; set its acceptable risk"


def _untrimmed(study: Study) -> str:
    return f"{study.untrimmed:,} of {study.cases:,} cases have no trim"


def risk_table(study: Study) -> ReportTable:
    def row(each: GoalRisk) -> tuple[str | float, ...]:
        goal, found = each.goal, each.probability
        rule = f"{'hard' if goal.hard else 'soft'}, risk ≤ {goal.risk or 0:g}"
        result = FAILS if each in study.failed else PASSES if each.passes else MISSES
        return (
            each.name,
            goal.demand,
            f"{each.misses:,} of {each.counted.cases:,}",
            _probability(found.estimate) + " *" * (found is each.rare),
            interval_text(found),
            rule if goal.risk else scored_on(goal),
            result,
        )

    header = ("goal", "requirement", "missed in", "probability", "95 % interval", "scored on", "")
    note = "The probability is that one case misses the goal."
    if flights := sum(x.probability.cases for x in study.goals if x.probability is x.rare):
        note += f" Those with * are from subset simulation, which took {flights:,} more flights."
    return ReportTable("Goals", header, list(map(row, study.goals)), note)


def interval_text(found: Probability) -> str:
    return f"{_probability(found.low)} to {_probability(found.high)}"


def _probability(x: float) -> str:
    if math.isnan(x):
        return "unknown"
    return f"{x:.1e}".replace("e-0", "e-") if 0 < x < 1e-3 else f"{x:.3g}"


def outcome_table(study: Study) -> ReportTable:
    status = study.table["status"]
    rows = [
        (each.cause, f"{count:,}", str((status == each).argmax()))
        for each, count in study.outcomes.items()
    ]
    return ReportTable("Outcomes", ("outcome", "cases", "first case"), rows)


def driver_table(study: Study) -> ReportTable:
    """Return the strongest driver of each goal, of its misses, and of each measure."""
    rows: list[tuple[str | float, ...]] = []
    for name, correlations in study.correlations.items():
        if driver := driver_of(study, name):
            rows.append((name, driver, f"{correlations[driver]:+.2f}"))
        elif strongest(correlations):
            rows.append((name, "no draw stands out", ""))
    return ReportTable("Drivers", ("result", "moves most with", "rank correlation"), rows)


def strongest(correlations: dict[str, float]) -> list[tuple[str, float]]:
    known = (item for item in correlations.items() if not math.isnan(item[1]))
    return sorted(known, key=lambda item: -abs(item[1]))


def driver_of(study: Study, name: str) -> str | None:
    """Return the draw that a column is most correlated with, unless chance could explain that."""
    cases = min(int(np.isfinite(study.table[name]).sum()), MAX_RANKED)
    clear = (n for n, x in strongest(study.correlations[name]) if abs(x) * math.sqrt(cases) > 3.3)
    return next(clear, None)


def sobol_table(study: Study) -> ReportTable:
    rows: list[tuple[str | float, ...]] = []
    for name, indices in study.sobol.items():
        ordered = sorted(indices.items(), key=lambda item: -np.nan_to_num(item[1].total))
        for group, index in (item for item in ordered if item[1].total >= 0.01):
            first = group == ordered[0][0]
            rows.append((name * first, group, *(round(float(x), 2) + 0.0 for x in index)))
    note = "These are shares of the result's variance: alone, and with all interactions."
    note += " Totals under 0.01 are left out."
    return ReportTable("Sobol indices", ("result", "dispersion", "first", "total"), rows, note)


def worst_case_table(study: Study, risk: GoalRisk) -> ReportTable:
    """Return what the worst cases drew, beside a typical case and what the searches found."""
    scenario, goal, table = study.scenario, risk.goal, study.table
    names = [risk.name, *scenario.dispersions.distributions]
    columns: dict[str, list[Any]] = {"median": [*(_median(table[name]) for name in names), ""]}
    for case in risk.worst:
        status = Status(int(table["status"][case])).name
        columns[f"case {case}"] = [*(table[name][case] for name in names), status]
    command = shlex.join(["jaxsim", "fly", scenario.text.path.name, "--case", str(risk.worst[0])])
    note = f"To fly one again: {command}."
    if risk.rare and risk.rare.estimate:
        medians = map(_median, scenario.drawn(risk.rare.misses).values())
        columns["median rare miss"] = [math.nan, *medians, ""]
    if searched := risk.searched:
        drawn = scenario.drawn(searched.sample).values()
        columns["search"] = [searched.reading, *drawn, searched.status.name]
        note += f" The search began at case {searched.start}, and keeps any choices and noise."
    if isinstance(goal, AtEvent) and goal.target is not None:
        names[0] += f": distance from {goal.target:g}"
    rows: list[Any] = list(zip([*names, "status"], *columns.values(), strict=True))
    return ReportTable("", ("", *columns), rows, note)


def worst_table(study: Study) -> ReportTable:
    """Return each goal's worst cases, and what the worst of them measures."""

    def measured(reading: float, status: Status) -> str:
        if is_failure(status):
            return f"stops ({status.name})"
        return "no event" if math.isnan(reading) else f"{reading:.5g}"

    rows = []
    for each in (each for each in study.goals if each.worst):
        reading, status = (study.table[name][each.worst[0]] for name in (each.name, "status"))
        found = measured(each.searched.reading, each.searched.status) if each.searched else ""
        cases = ", ".join(map(str, each.worst))
        rows.append((each.name, cases, measured(reading, Status(int(status))), found))
    searched = "by search" * any(each.searched for each in study.goals)
    return ReportTable("Worst cases", ("goal", "worst cases", "the worst", searched), rows)


def _median(values: object) -> float:
    return statistics_of(np.asarray(values))["median"]


def statistics_table(study: Study) -> ReportTable:
    found = {name: statistics_of(study.table[name]) for name in study.statistics}
    rows: list[Any] = [(name, f"{x.pop('cases'):,}", *x.values()) for name, x in found.items()]
    levels = ("minimum", "1 %", "median", "99 %", "maximum", "mean", "deviation")
    return ReportTable("Events and measures", ("", "cases", *levels), rows)
