"""The results of tuning, as the tables and sentences that the terminal and the report show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxsim import Margins
from jaxsim.optimize import Term, Tuning
from jaxsim.optimize.goals.goal import MarginGoal
from jaxsim.optimize.tuning.scoring import GoalScore
from jaxsim.verify.crosscheck import CrossCheck

PASSES, MISSES, FAILS = "passes", "misses", "FAILS"
_GOALS_NOTE = "A goal passes if its normalised value is below 1."
_LOW_GAIN_MARGIN_DB, _LOW_PHASE_MARGIN_DEG = 6.0, 30.0


@dataclass(frozen=True)
class ReportTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | float]]
    note: str = ""


def verdict(tuning: Tuning, check: CrossCheck | None = None) -> str:
    """Summarise the outcome of tuning in a sentence or two."""
    if tuning.failed:
        return f"Hard goals not met: {'; '.join(each.goal.label for each in tuning.failed)}."
    if check and check.failed:
        return f"Hard goals not met in JSBSim: {'; '.join(check.failed)}."
    met = " Every hard goal is met." * any(each.goal.hard for each in tuning.after.goals)
    if tuning.params == tuning.original:
        return f"Tuning found no improvement, so the parameters are unchanged.{met}"
    return f"The cost went from {tuning.before.cost:.4g} to {tuning.after.cost:.4g}.{met}"


def cautions(tuning: Tuning, check: CrossCheck | None) -> list[str]:
    """Return the warnings that the user should read before trusting the result."""
    cases, found = tuning.before.cases, []
    if tuning.untrimmed:
        count = f"{tuning.untrimmed} of {cases + tuning.untrimmed}"
        found.append(f"{count} cases failed to trim and were left out; `jaxsim fly` says why")
    if tuning.after.stopped:
        found.append(f"{tuning.after.stopped} of {cases} flights stop, so no goal passes")
    asks_for_margins = any(isinstance(each.goal, MarginGoal) for each in tuning.after.goals)
    for loop, margins in tuning.evidence[-1].margins.items() if tuning.evidence else ():
        if unstable := int(((margins.gain == 0) & (margins.growth > 0)).sum()):
            found.append(
                f"the loop at {loop} is unstable at the end of {unstable} of {cases} flights"
            )
        elif not asks_for_margins and np.any(
            (margins.gain < _LOW_GAIN_MARGIN_DB) | (margins.phase < _LOW_PHASE_MARGIN_DEG)
        ):
            lowest = f"{np.nanmin(margins.gain):.3g} dB and {np.nanmin(margins.phase):.3g}°"
            found.append(f"the loop at {loop} has margins as low as {lowest}; add a margin goal")
        if is_open := int(np.isnan(margins.gain).sum()):
            found.append(f"the loop at {loop} is open at the end of {is_open} of {cases} flights")
    if tuning.took_long_steps:
        found.append("problems arose only in the extended flights, so tuning switched to those")
    if check and check.is_worse_in_jsbsim:
        found.append("at nominal gain, the tuned parameters do worse in JSBSim than the originals")
    return found


def tables(tuning: Tuning, terms: Sequence[Term], check: CrossCheck | None) -> list[ReportTable]:
    """Return the report's tables in order, without any that are empty."""
    found = [_parameters(tuning), _goals(tuning), _costs(tuning, terms), _margins(tuning)]
    return [table for table in (*found, *([_in_jsbsim(check)] if check else [])) if table.rows]


def _parameters(tuning: Tuning) -> ReportTable:
    def remark(key: str) -> str:
        if key in tuning.idle:
            return "unchanged: no effect"
        if tuning.params[key] == tuning.original[key]:
            return "unchanged: no improvement"
        return "no gradient: tuned by smoothing" if key in tuning.smoothed else ""

    rows = [(key, x, tuning.params[key], remark(key)) for key, x in tuning.original.items()]
    return ReportTable("Parameters", ("parameter", "before", "after", ""), rows)


def _goals(tuning: Tuning) -> ReportTable:
    rows = []
    for before, after in zip(tuning.before.goals, tuning.after.goals, strict=True):
        old, new = _goal_row(before), _goal_row(after)
        rows.append((*new[:3], old[3], new[3], old[4], *new[4:]))
    header = (
        "goal",
        "requirement",
        "scored on",
        "before",
        "after",
        "value before",
        "value after",
        "",
    )
    return ReportTable("Goals", header, rows, _GOALS_NOTE)


def goal_table(scores: Sequence[GoalScore]) -> ReportTable:
    """Return the table of goals for one batch, as ``jaxsim fly`` prints it."""
    header = ("goal", "requirement", "scored on", "measured", "value", "")
    return ReportTable("Goals", header, list(map(_goal_row, scores)), _GOALS_NOTE)


def _goal_row(score: GoalScore) -> tuple[str, str, str, str, float, str]:
    goal = score.goal
    over = f"worst {100 * goal.tail:g} %" if goal.judged_over == "tail" else goal.judged_over
    kind = f"{'hard' if goal.hard else 'soft'}, {over}"
    reading = "open in most cases" if math.isnan(score.value) else f"{score.reading:.4g}{goal.unit}"
    result = PASSES if score.passes else FAILS if goal.hard else MISSES
    return goal.label, goal.demand, kind, reading, round(score.value, 3), result


def _costs(tuning: Tuning, terms: Sequence[Term]) -> ReportTable:
    before, after = tuning.before, tuning.after
    rows = list(zip((term.label for term in terms), before.terms, after.terms, strict=False))
    others = [
        ("extension of the flights", before.later, after.later),
        ("flights that stopped", before.stopped, after.stopped),
    ]
    total = "total, with the soft goals" if after.goals else "total"
    rows += [*(row for row in others if any(row[1:])), (total, before.cost, after.cost)]
    spread = ", ".join(tuning.spread_loops)
    note = (
        f"Goals and costs are measured on {before.cases} validation cases, not used for gradients"
    )
    note += f", with random gain changes and delays at {spread}." if spread else "."
    return ReportTable("Cost", ("cost", "before", "after"), rows, note)


def _margins(tuning: Tuning) -> ReportTable:
    def spread(margins: Margins, kind: str) -> str:
        known = np.sort(getattr(margins, kind)[~np.isnan(getattr(margins, kind))])
        if not len(known):
            return "open" if np.isnan(margins.gain).all() else "none"
        return f"{known[0]:.3g} ({known[len(known) // 2]:.3g})".replace("inf", "∞")

    rows = [
        (loop, when, *(spread(e.margins[loop], k) for k in ("gain", "phase", "delay", "crossover")))
        for loop in (tuning.evidence[0].margins if tuning.evidence else ())
        for when, e in zip(("before", "after"), tuning.evidence, strict=True)
        if loop in e.margins
    ]
    why = next((e.why_no_margins for e in tuning.evidence if e.why_no_margins), None)
    header = (
        "loop",
        "",
        "gain margin, dB",
        "phase margin, °",
        "delay margin, s",
        "crossover, rad/s",
    )
    note = "Each cell is the minimum (and the median) over the flights' final states."
    note += " Zero means that the loop is unstable, or that the flight stopped."
    note += " A loop that rolls or yaws the aircraft is always measured on the rigid body."
    return (
        ReportTable("Margins", ("margins",), [(why,)])
        if why
        else ReportTable("Margins", header, rows, note)
    )


def _in_jsbsim(check: CrossCheck) -> ReportTable:
    header = ("cross-check", "before: jaxsim", "JSBSim", "after: jaxsim", "JSBSim")
    notes = [
        f"These are the goals' values and the cost on {check.cases} other cases, at nominal gain",
        *check.notes,
    ]
    return ReportTable(
        "In JSBSim", header, [(n, *row) for n, row in check.rows], f"{'; '.join(notes)}."
    )
