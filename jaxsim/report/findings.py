"""The results of tuning, as the tables and sentences that the terminal and the report show."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from jaxsim import Margins
from jaxsim.optimize import Oscillation, Term, Tuning
from jaxsim.optimize.goals.goal import Goal, MarginGoal
from jaxsim.optimize.goals.oscillation import lasting_oscillations
from jaxsim.optimize.tuning.scoring import GoalScore
from jaxsim.verify.crosscheck import CrossCheck

PASSES, MISSES, FAILS = "passes", "misses", "FAILS"
_MARGINS = ("gain", "phase", "delay", "disk", "crossover")
_GOALS_NOTE = "A goal passes if its normalised value is below 1."


@dataclass(frozen=True)
class ReportTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | float]]
    note: str = ""


def verdict(tuning: Tuning, check: CrossCheck | None = None) -> str:
    """Summarise the outcome of tuning in a few sentences."""
    change = f"The cost went from {tuning.before.cost:.4g} to {tuning.after.cost:.4g}."
    if tuning.params == tuning.original:
        change = "Tuning found no improvement, so the parameters are unchanged."
    if is_rejected(tuning, check):
        return (
            "JSBSim finds the tuned parameters worse than the originals, so no aircraft is saved."
        )
    if tuning.failed:
        labels = "; ".join(each.goal.label for each in tuning.failed)
        return " ".join([f"Hard goals not met: {labels}.", *_binding(tuning), change])
    if check and check.failed:
        return f"Hard goals not met in JSBSim: {'; '.join(check.failed)}."
    return change + " Every hard goal is met." * any(each.goal.hard for each in tuning.after.goals)


def is_rejected(tuning: Tuning, check: CrossCheck | None) -> bool:
    return bool(check and check.is_worse_in_jsbsim and tuning.params != tuning.original)


def _binding(tuning: Tuning) -> Iterator[str]:
    """Yield a sentence on each hard goal that no parameters met, with the best value reached."""
    closest = tuning.closest or tuning.after
    for each in (each for each in closest.failed if each.excess and each.worst_case is not None):
        if each.unfired:
            continue  # a caution says so
        reached = f"{each.reading:.4g}{each.goal.unit}, at a cost of {closest.cost:.4g}"
        yield (
            f"The {each.goal.label} binds in case {each.worst_case}: it needs "
            f"{each.goal.demand}, and the best reached was {reached}."
        )


def _oscillations(tuning: Tuning, terms: Sequence[Term]) -> list[str]:
    """Return a warning on the oscillations that last to the end of the tuned flights, if any do."""
    if not tuning.evidence:
        return []
    found = lasting_oscillations(tuning.evidence[-1].traces, tuning.is_turbulent)
    named = [
        getattr(each, "signal", "") for each in (*terms, *(e.goal for e in tuning.after.goals))
    ]
    found.sort(key=lambda each: each.signal not in named)
    judged = {e.goal.signal for e in tuning.after.goals if isinstance(e.goal, Oscillation)}
    sizes = [
        f"{each.signal} by {each.size:.2g} peak to peak, "
        f"every {each.period:.2g} s in case {each.case}"
        for each in found
        if each.signal not in judged
    ]
    count = f"{max((each.cases for each in found), default=0)} of {tuning.after.cases} cases"
    advice = 'a goal of the kind "oscillation" can limit that'
    return [f"{count} end in an oscillation: {'; '.join(sizes[:4])}; {advice}"] if sizes else []


def cautions(tuning: Tuning, terms: Sequence[Term], check: CrossCheck | None) -> list[str]:
    """Return the warnings that the user should read before trusting the result."""
    cases, found = tuning.before.cases, _oscillations(tuning, terms)
    if tuning.untrimmed:
        count = f"{tuning.untrimmed} of {cases + tuning.untrimmed}"
        found.append(f"{count} cases failed to trim and were left out; `jaxsim fly` says why")
    if tuning.after.stopped:
        found.append(f"{tuning.after.stopped} of {cases} flights stop, so no goal passes")
    found += unfired_events(tuning.after.goals, cases)
    if (cheap := tuning.cheapest) and cheap.lost and cheap.cost < 0.95 * tuning.after.cost:
        found.append(
            f"other parameters cost only {cheap.cost:.4g}, but they lose case {cheap.lost[0]}, "
            "which then stops, misses an event or ends with a control at its limit; check that it "
            "can be flown, or tune that control's limit too"
        )
    loops = tuning.evidence[-1].margins if tuning.evidence else {}
    if never_closed := [loop for loop, margins in loops.items() if np.isnan(margins.gain).all()]:
        names = ", ".join(never_closed)
        found.append(f"no margins guard these loops, which are open at the starts' trims: {names}")
    for loop, margins in (item for item in loops.items() if item[0] not in never_closed):
        measured = f"of the {len(margins.gain)} trims measured"
        if unstable := int(((margins.gain == 0) & (margins.growth > 0)).sum()):
            found.append(f"the loop at {loop} is unstable in {unstable} {measured}")
        if is_open := int(np.isnan(margins.gain).sum()):
            found.append(f"the loop at {loop} is open in {is_open} {measured}")
    for each in (each for each in tuning.default_margins if 1.2 < each.value < 2):
        lowest = f"{each.reading:.3g}{each.goal.unit} in case {each.worst_case}"
        found.append(f"the {each.goal.label} is as low as {lowest}; add a margin goal")
    return found


def unfired_events(scores: Sequence[GoalScore], cases: int) -> list[str]:
    """Return a warning on each event that a goal reads, and that some flights went without."""
    counts = {getattr(each.goal, "event", ""): each.unfired for each in scores if each.unfired}
    return [
        f"the event {event} doesn't fire in {count:,} of {cases:,} flights, which misses its goals"
        for event, count in counts.items()
    ]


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
        return "no gradient: tuned by wide differences" if key in tuning.smoothed else ""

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
        "worst case",
        "",
    )
    return ReportTable("Goals", header, rows, _GOALS_NOTE)


def goal_table(scores: Sequence[GoalScore]) -> ReportTable:
    """Return the table of goals for one batch, as ``jaxsim fly`` prints it."""
    header = ("goal", "requirement", "scored on", "measured", "value", "worst case", "")
    return ReportTable("Goals", header, list(map(_goal_row, scores)), _GOALS_NOTE)


def scored_on(goal: Goal) -> str:
    over = f"worst {100 * goal.tail:g} %" if goal.judged_over == "tail" else goal.judged_over
    return f"{'hard' if goal.hard else 'soft'}, {over}"


def _goal_row(score: GoalScore) -> tuple[str, str, str, str, float, str, str]:
    goal = score.goal
    reading = f"{score.reading:.4g}{goal.unit}"
    if math.isnan(score.reading):
        lack = "open" if isinstance(goal, MarginGoal) else "nothing"
        reading = "no event" if score.unfired else f"{lack} in most cases"
    result = PASSES if score.passes else FAILS if goal.hard else MISSES
    worst = "" if score.worst_case is None else str(score.worst_case)
    return goal.label, goal.demand, scored_on(goal), reading, round(score.value, 3), worst, result


def _costs(tuning: Tuning, terms: Sequence[Term]) -> ReportTable:
    before, after = tuning.before, tuning.after
    rows = list(zip((term.label for term in terms), before.terms, after.terms, strict=False))
    others = [
        ("extension of the flights", before.later, after.later),
        ("flights that stopped", before.stopped, after.stopped),
    ]
    total = "total, with the soft goals" if after.goals else "total"
    rows += [*(row for row in others if any(row[1:])), (total, before.cost, after.cost)]
    note = f"Goals and costs are measured at the parameters as written, on {before.cases} cases."
    if spread := ", ".join(tuning.spread_loops):
        note += f" The search also changed the gain and the delay at {spread}."
    if kept := " and ".join(each.goal.demand for each in tuning.default_margins):
        note += f" With no margin goal, it aimed at margins {kept}, or no worse than they were."
    return ReportTable("Cost", ("cost", "before", "after"), rows, note)


def _margins(tuning: Tuning) -> ReportTable:
    def spread(margins: Margins, kind: str) -> str:
        known = np.sort(getattr(margins, kind)[~np.isnan(getattr(margins, kind))])
        if not len(known):
            return "open" if np.isnan(margins.gain).all() else "none"
        return f"{known[0]:.3g} ({known[len(known) // 2]:.3g})".replace("inf", "∞")

    rows = [
        (loop, when, *(spread(e.margins[loop], k) for k in _MARGINS))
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
        "disk margin",
        "crossover, rad/s",
    )
    note = "Each cell is the minimum (and the median) over the cases' trims, with the loops on."
    note += " Zero means that the loop is unstable."
    note += " If any loop rolls or yaws the aircraft, all are measured on the rigid body."
    return (
        ReportTable("Margins", ("margins",), [(why,)])
        if why
        else ReportTable("Margins", header, rows, note)
    )


def _in_jsbsim(check: CrossCheck) -> ReportTable:
    header = ("cross-check", "before: jaxsim", "JSBSim", "after: jaxsim", "JSBSim")
    notes = [
        f"These are the goals' values and the cost on {check.cases} typical cases",
        *check.notes,
    ]
    return ReportTable(
        "In JSBSim", header, [(n, *row) for n, row in check.rows], f"{'; '.join(notes)}."
    )
