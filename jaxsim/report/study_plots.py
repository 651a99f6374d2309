"""A study's figures: distributions, drivers, footprints, envelopes and the worst cases' traces."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from jaxsim import Flight
from jaxsim.core.status import is_trim_failure
from jaxsim.optimize import AtEvent, Limit
from jaxsim.optimize.costs import error_from_target
from jaxsim.optimize.goals.goal import Goal, SignalGoal
from jaxsim.parsers.events import event_name
from jaxsim.parsers.names import canonical
from jaxsim.report.batches import trimmed_traces
from jaxsim.report.study_findings import driver_of, strongest
from jaxsim.report.style import AFTER, BEFORE, percentiles, style
from jaxsim.simulation.dataframes import sample_times
from jaxsim.study import GoalRisk, Study

_MAX_POINTS = 20_000  # a larger batch is drawn as a density
_MAX_LINEAR = 4096  # cases in a histogram with a linear scale
_MAX_DRIVERS = 7
_DENSITY = LinearSegmentedColormap.from_list("density", ["#a9c9e6", AFTER, "#06213b"])
_WORST_COLOURS = ("#b3261e", "#d9822b", "#7b3fa0")
_LIMIT: dict[str, Any] = {"color": "0.1", "ls": "--", "lw": 1}
_LEGEND: dict[str, Any] = {"frameon": False, "fontsize": "small"}


def goal_figure(study: Study, risk: GoalRisk) -> bytes:
    """Draw a goal's distribution, what drives it, and its worst cases."""
    goal, figure = risk.goal, Figure(figsize=(11, 5.8), layout="constrained")
    (histogram, drivers), (scatter, traces) = figure.subplots(2, 2)
    is_signed = isinstance(goal, AtEvent)
    values = risk.response if is_signed else study.table[risk.name]
    _draw_distribution(study, risk.name, values, risk, histogram, drivers, scatter)
    if isinstance(goal, SignalGoal) and canonical(goal.signal) in study.first_flights.records:
        _draw_worst(traces, study, risk, goal)
    else:
        traces.remove()
    return _png(figure)


def measure_figure(study: Study, names: list[str]) -> bytes:
    figure = Figure(figsize=(11, 2.7 * len(names)), layout="constrained")
    for name, row in zip(names, figure.subplots(len(names), 3, squeeze=False), strict=True):
        _draw_distribution(study, name, study.table[name], None, *row)
    return _png(figure)


def footprints(study: Study) -> Iterator[tuple[str, bytes]]:
    """Yield the name and a scatter plot of each event that records at least two values."""
    for rule in study.scenario.aircraft.model.options.events:
        names = [
            n for n in study.statistics if n.startswith(f"{rule.prefix}/") and n.count("/") > 2
        ]
        # Two distances make a footprint on the ground, so they go first.
        names = sorted(names, key=lambda name: not name.endswith(("-ft", "-meters")))[:2]
        if len(names) == 2 and np.isfinite(study.table[names[0]]).any():
            yield rule.name, _footprint(study, names, rule.prefix)


def envelope_figure(study: Study) -> bytes:
    flights, names = study.first_flights, study.scenario.record
    figure = Figure(figsize=(11, 2.2 * -(-len(names) // 2) + 0.3), layout="constrained")
    panels = figure.subplots(-(-len(names) // 2), min(len(names), 2), squeeze=False).ravel()
    for axes, name in zip(panels, names, strict=False):
        _draw_band(axes, flights, _flown(flights, name))
        for goal in (x for x in study.scenario.goals if isinstance(x, Limit)):
            if canonical(goal.signal) == name:
                _draw_limit_in_time(axes, goal, study)
        style(axes, name)
        axes.set_xlabel("time, s", labelpad=0)
    for axes in panels[len(names) :]:
        axes.remove()
    return _png(figure)


def _footprint(study: Study, names: list[str], prefix: str) -> bytes:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    axes, (x, y) = figure.subplots(), (study.table[name] for name in names)
    if density := _draw_points(axes, x, y, bins=(220, 90)):
        figure.colorbar(density, label="cases in a cell", pad=0.01)
    is_failing = np.zeros(study.cases, bool)
    for risk in study.goals:
        if isinstance(goal := risk.goal, AtEvent) and goal.reads[1] in names:
            draw = axes.axvline if goal.reads[1] == names[0] else axes.axhline
            for limit in _limits(goal):
                draw(limit, **_LIMIT)
        is_failing |= goal.hard and risk.excess > 0
    if 0 < (count := int((is_failing := is_failing & np.isfinite(x + y)).sum())) <= _MAX_POINTS:
        label = f"{count:,} miss a hard goal"
        axes.plot(
            x[is_failing], y[is_failing], ".", color=BEFORE, ms=7 if count < 100 else 3, label=label
        )
        axes.legend(loc="upper right", **_LEGEND)
    style(axes, f"{int(np.isfinite(x + y).sum()):,} cases")
    axes.use_sticky_edges = False
    axes.margins(0.03)
    axes.set_xlabel(names[0].removeprefix(f"{prefix}/"), parse_math=False)
    axes.set_ylabel(names[1].removeprefix(f"{prefix}/"), parse_math=False)
    return _png(figure)


def _limits(goal: Goal) -> list[float]:
    bounds = getattr(goal, "bounds", [getattr(goal, x, None) for x in ("at_least", "at_most")])
    return [x for x in bounds if x is not None]


def _draw_distribution(
    study: Study,
    name: str,
    values: np.ndarray,
    risk: GoalRisk | None,
    histogram: Axes,
    drivers: Axes,
    scatter: Axes,
) -> None:
    known = values[np.isfinite(values)].astype(float)
    histogram.stairs(*np.histogram(known, 60, _span(known)), fill=True, color=AFTER, alpha=0.75)
    if len(known) > _MAX_LINEAR:  # the tails matter most, and would not show
        histogram.set_yscale("log")
        histogram.set_ylim(bottom=0.5)
        histogram.yaxis.set_minor_formatter(NullFormatter())
    histogram.set_ylabel("cases")
    style(histogram, name if len(known) else f"{name}: no case has a value")
    histogram.margins(x=0.03)

    ranked = strongest(study.correlations[name])[:_MAX_DRIVERS]
    bars = [x for _, x in ranked]
    drivers.barh(range(len(bars)), bars, 0.3, color=[AFTER if x > 0 else BEFORE for x in bars])
    for row, (driver, correlation) in enumerate(ranked):
        drivers.text(-0.98, row - 0.2, f"{correlation:+.2f}  {driver}", size=8, parse_math=False)
    drivers.set(xlim=(-1, 1), ylim=(max(len(bars), 4) - 0.5, -0.8), yticks=[])
    style(drivers, "rank correlation with each draw" + ": none is defined" * (not ranked))

    of_misses = driver_of(study, risk.missed) if risk else None
    if ranked or of_misses:
        driver = of_misses or ranked[0][0]
        _draw_points(scatter, study.samples[driver], values, bins=(90, 60))
        if risk and risk.misses <= _MAX_LINEAR:
            points = (x[risk.excess > 0] for x in (study.samples[driver], values))
            scatter.plot(*points, ".", color=BEFORE, ms=_point_size(len(known)) + 1, mew=0)
        is_added = not np.array_equal(study.samples[driver], study.table[driver])
        scatter.set_xlabel(driver + ", as drawn before adding from" * is_added, parse_math=False)
        style(
            scatter,
            f"against the draw that is most correlated with {'a miss' if of_misses else 'it'}",
        )
        scatter.use_sticky_edges = False
        scatter.margins(0.03)
    else:
        scatter.set_visible(False)
    for limit in _limits(risk.goal) if risk else ():
        histogram.axvline(limit, **_LIMIT)
        scatter.axhline(limit, **_LIMIT)


def _point_size(count: int) -> float:
    return 8 if count < 300 else 5 if count < 2000 else 3


def _span(known: np.ndarray) -> tuple[float, float]:
    """Return the values' range, widened if float32 can hardly tell them apart."""
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    slack = max(1e-4 * max(abs(low), abs(high), 1e-6) - (high - low), 0.0)
    return low - slack, high + slack


def _draw_points(axes: Axes, x: np.ndarray, y: np.ndarray, bins: tuple[int, int]) -> Any:
    """Draw a point for each case or, for a large batch, their density, which is then returned."""
    is_known = np.isfinite(x) & np.isfinite(y)
    x, y = x[is_known], y[is_known]
    if len(x) <= _MAX_POINTS:
        axes.plot(x, y, ".", color=AFTER, ms=_point_size(len(x)), alpha=0.6, mew=0)
        return None
    counts, x_edges, y_edges = np.histogram2d(x, y, bins, [_span(x), _span(y)])
    return axes.pcolormesh(x_edges, y_edges, counts.T, cmap=_DENSITY, norm=LogNorm(1))


def _draw_band(axes: Axes, flights: Flight, traces: np.ndarray, colour: str = AFTER) -> None:
    time = sample_times(flights)[0]
    if len(traces):
        lowest, low, median, high, highest = percentiles(traces, [0, 5, 50, 95, 100])
        axes.fill_between(time, lowest, highest, color=colour, alpha=0.14, lw=0)
        axes.fill_between(time, low, high, color=colour, alpha=0.28, lw=0)
        axes.plot(time, median, color=colour, lw=1.2)


def _draw_limit_in_time(axes: Axes, goal: Limit, study: Study) -> None:
    end = min(goal.until or np.inf, study.scenario.file.seconds)
    axes.hlines(_limits(goal), goal.after, end, **_LIMIT)


def _draw_worst(axes: Axes, study: Study, risk: GoalRisk, goal: SignalGoal) -> None:
    target = None if isinstance(goal, AtEvent) else getattr(goal, "target", None)

    def traces(flights: Flight) -> np.ndarray:
        if not target:
            return _flown(flights, goal.signal)
        records = {name: _flown(flights, name) for name in goal.reads}
        return error_from_target(records, goal.signal, target, goal.wrap)

    shown = [
        (risk.worst_flights, row, f"case {case}", _WORST_COLOURS[row])
        for row, case in enumerate(risk.worst)
    ]
    shown += [(risk.rare_flights, 0, "a rare miss", AFTER)]
    shown += [(risk.searched.flight, 0, "search", "k")] if risk.searched else []
    _draw_band(axes, study.first_flights, traces(study.first_flights), "0.55")
    for flights, row, label, colour in shown:
        if not flights:
            continue
        axes.plot(sample_times(flights)[0], traces(flights)[row], color=colour, lw=1, label=label)
        if isinstance(goal, AtEvent):
            fired = flights.events[event_name(goal.event)]
            value = fired[canonical(goal.signal) or goal.signal][row]
            axes.plot(fired["time-sec"][row], value, "o", color=colour, ms=5, mec="w", zorder=3)
    if isinstance(goal, Limit):
        _draw_limit_in_time(axes, goal, study)
    style(axes, f"the worst cases: {goal.signal}" + f" − {target}" * bool(target))
    axes.set_xlabel("time, s" + "; a dot marks the event" * isinstance(goal, AtEvent))
    if risk.worst:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=5, **_LEGEND)


def _flown(flights: Flight, name: str) -> np.ndarray:
    """Return the traces of the cases that have a trim, each as far as it flew."""
    stops = np.asarray(flights.stop_time)[~is_trim_failure(flights.status), None]
    is_flown = sample_times(flights)[0] < stops + flights.every * flights.dt
    return np.where(is_flown, trimmed_traces([flights], name), np.nan)


def _png(figure: Figure) -> bytes:
    figure.savefig(content := io.BytesIO(), format="png", dpi=100, metadata={"Software": None})
    return content.getvalue()
