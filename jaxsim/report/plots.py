"""Comparison plots: before and after tuning or fitting, and jaxsim against JSBSim."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxsim.graph.ops import wrapped
from jaxsim.optimize import AtEvent, Fit, Limit, Score, Term, Tuning
from jaxsim.optimize.costs import error_from_target
from jaxsim.optimize.goals.goal import SignalGoal, Traces
from jaxsim.parsers.names import period_of
from jaxsim.report.style import AFTER, BEFORE, MAX_TRACES, draw_traces, percentiles, save, style
from jaxsim.verify import Comparison

_WHEN = ("before", "after")


def plot_tuning(
    tuning: Tuning, terms: Sequence[Term], title: str, path: Path, overwrite: bool
) -> None:
    """Plot the responses and the values at events, before and after, and the cost at each step."""
    goals = [each.goal for each in tuning.after.goals if isinstance(each.goal, SignalGoal)]
    at_events: dict[str, list[AtEvent]] = {}
    for goal in (goal for goal in goals if isinstance(goal, AtEvent)):
        at_events.setdefault(goal.reads[-1], []).append(goal)
    objectives: list[Term | SignalGoal] = [
        *terms,
        *(g for g in goals if not isinstance(g, AtEvent)),
    ]
    shown = {_response(each, tuning.evidence[0].traces)[0]: each for each in objectives}
    rows = len(shown) + (len(at_events) + 1) // 2
    figure = Figure(figsize=(11, 2.9 + 1.8 * rows))
    height = figure.get_figheight()
    # A fixed layout draws in half the time of a constrained one.
    margins = {"left": 0.07, "right": 0.98, "top": 1 - 0.8 / height, "bottom": 0.5 / height}
    grid = figure.add_gridspec(rows + 1, 2, hspace=0.62, wspace=0.14, **margins)
    for row, (label, each) in enumerate(shown.items()):
        left = figure.add_subplot(grid[row, 0])
        right = figure.add_subplot(grid[row, 1], sharex=left, sharey=left)
        limits = [g for g in goals if isinstance(g, Limit) and g.signal == label]
        sides = zip((left, right), tuning.evidence, (BEFORE, AFTER), _WHEN, strict=True)
        for (axes, evidence, colour, when), score in zip(
            sides, (tuning.before, tuning.after), strict=True
        ):
            values = _response(each, evidence.traces)[1]
            values = np.where(evidence.traces.is_flown, values, np.nan)
            _draw_envelope(axes, evidence.traces, values, colour)
            _draw_worst_cases(axes, evidence.traces, label, values, score)
            for limit in limits:
                bounds = [x for x in (limit.at_least, limit.at_most) if x is not None]
                end = min(limit.until or np.inf, evidence.traces.time[-1])
                axes.hlines(bounds, limit.after, end, color="0.1", ls="--", lw=0.9)
            style(axes, f"{when}: {label}")
            axes.set_xlabel("time, s" if row == len(shown) - 1 else "", labelpad=0)
    for index, own in enumerate(at_events.values()):
        _draw_at_event(figure.add_subplot(grid[len(shown) + index // 2, index % 2]), own, tuning)
    _draw_convergence(figure.add_subplot(grid[-1, :]), tuning)
    save(figure, title, path, overwrite)


def _draw_envelope(axes: Axes, traces: Traces, values: np.ndarray, colour: str) -> None:
    time, values = traces.time, values[traces.counts]
    lowest, low, high, highest = percentiles(values, [0, 5, 95, 100])
    axes.fill_between(time, lowest, highest, color=colour, alpha=0.12, lw=0)
    axes.fill_between(time, low, high, color=colour, alpha=0.25, lw=0)
    axes.plot(time, values[:5].T, color=colour, lw=0.7)
    if np.max(traces.ends) > traces.seconds and time[-1] > traces.seconds + traces.interval:
        axes.axvline(traces.seconds, color="0.35", ls=":")


def _draw_worst_cases(
    axes: Axes, traces: Traces, label: str, values: np.ndarray, score: Score
) -> None:
    """Draw the worst case of each goal that this response shows."""
    own = (
        each.worst_case
        for each in score.goals
        if isinstance(each.goal, SignalGoal)
        and not isinstance(each.goal, AtEvent)
        and _response(each.goal, traces)[0] == label
    )
    cases = [case for case in dict.fromkeys(own) if case is not None]
    for case, dashes in zip(cases, cycle(("-", "--", "-."))):
        axes.plot(traces.time, values[case], dashes, color="0.1", lw=0.9, label=f"case {case}")
    if cases:
        axes.legend(
            loc="lower right", bbox_to_anchor=(1, 0.95), ncols=3, frameon=False, fontsize="small"
        )


def _draw_at_event(axes: Axes, goals: Sequence[AtEvent], tuning: Tuning) -> None:
    """Draw the histograms of one value at an event, with the bounds of the goals that read it."""
    samples = []
    for evidence in tuning.evidence:
        values, has_fired = map(np.asarray, goals[0].sampled(evidence.traces))
        samples.append(values[has_fired & evidence.traces.counts & np.isfinite(values)])
    bins = np.histogram_bin_edges(np.concatenate(samples), 40).tolist()
    for values, colour, when in zip(samples, (BEFORE, AFTER), _WHEN, strict=True):
        spread = f"{values.mean():.4g} ± {values.std():.3g}" if len(values) else "no event"
        axes.hist(values, bins, color=colour, alpha=0.6, label=f"{when}: {spread}")
    for bound in (x for goal in goals for x in goal.bounds if x is not None):
        axes.axvline(bound, ymax=0.72, color="0.1", ls="--", lw=0.9)
    style(axes, goals[0].subject)
    axes.margins(x=0.03, y=0.35)  # the legend goes above the bars
    axes.set_ylabel("cases")
    axes.legend(loc="upper center", ncols=2, frameon=False, fontsize="small")


def _draw_convergence(axes: Axes, tuning: Tuning) -> None:
    steps, costs = zip((0, tuning.before.cost), *tuning.checks, strict=True)
    axes.plot(np.arange(len(tuning.history)), tuning.history, color="0.6", label="training cases")
    axes.plot(steps, costs, "o-", color="0.2", ms=4, label="validation cases")
    for score, colour, when in zip(
        (tuning.before, tuning.after), (BEFORE, AFTER), _WHEN, strict=True
    ):
        axes.axhline(score.cost, color=colour, ls="--", label=f"{when}: {score.cost:.4g}")
    finite = [x for x in (*tuning.history, *costs) if np.isfinite(x)]
    if 0 < 20 * min(finite, default=0) < max(finite, default=0):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
    style(axes, "cost")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.set_xlabel("step", labelpad=0)
    axes.legend(
        loc="lower right", bbox_to_anchor=(1, 0.97), ncols=4, frameon=False, fontsize="small"
    )


def plot_fit(fit: Fit, title: str, path: Path, overwrite: bool) -> None:
    """Plot the log and the model's response on the left, and the residuals on the right."""
    time, signals = fit.log.time, fit.log.outputs
    figure = Figure(figsize=(11, 1 + 1.6 * len(signals)), layout="constrained")
    rows = figure.subplots(len(signals), 2, sharex=True, squeeze=False, width_ratios=(3, 2))
    for (left, right), (name, logged) in zip(rows, signals.items(), strict=True):
        left.plot(time, logged, ".", color="0.6", ms=2.5, label="log")
        for model, colour, when in zip(
            (fit.before, fit.after), (BEFORE, AFTER), _WHEN, strict=True
        ):
            left.plot(time, model[name], color=colour, lw=1, label=when)
        right.plot(time, wrapped(logged - fit.after[name], period_of(name)), color="0.35", lw=0.6)
        style(left, name)
        style(right, "residual (log − fitted model)")
    handles = rows[0, 0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=3, frameon=False, markerscale=3)
    for axes in rows[-1]:
        axes.set_xlabel("time, s")
    save(figure, title, path, overwrite)


def plot_comparison(comparison: Comparison, title: str, path: Path, overwrite: bool) -> None:
    """Plot both simulators' traces on the left, and their differences on the right."""
    time, names = comparison.time, list(comparison.theirs)
    names = [name for name in names if not name.startswith("event/")] or names
    figure = Figure(figsize=(11, 1 + 1.7 * len(names)), layout="constrained")
    rows = figure.subplots(len(names), 2, sharex=True, squeeze=False, width_ratios=(3, 2))
    for (left, right), name in zip(rows, names, strict=True):
        ours, theirs = comparison.ours[name][:MAX_TRACES], comparison.theirs[name][:MAX_TRACES]
        under = left.plot(time, theirs.T, color=BEFORE, lw=3, alpha=0.45)
        over = left.plot(time, ours.T, color=AFTER, lw=0.9)
        draw_traces(right, time, ours - theirs, "0.35", "difference")
        style(left, name)
        style(right, "jaxsim − JSBSim")
    figure.legend(
        [over[0], under[0]],
        ["jaxsim", "JSBSim"],
        loc="outside lower center",
        ncols=2,
        frameon=False,
    )
    for axes in rows[-1]:
        axes.set_xlabel("time, s")
    save(figure, title, path, overwrite)


def _response(objective: Term | SignalGoal, traces: Traces) -> tuple[str, np.ndarray]:
    """Return the label and the traces to plot: the signal, or its error if it has a target."""
    values, target = traces[objective.signal], getattr(objective, "target", None)
    if getattr(objective, "rate", False) or not target:
        return objective.signal, values
    error = error_from_target(traces, objective.signal, target, objective.wrap)
    return f"{objective.signal} − {target}", error
