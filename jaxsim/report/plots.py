"""Plots of a batch, and of what tuning did."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxsim import Flight, Status
from jaxsim.optimize import Term, Tuning
from jaxsim.parsers.saving import replacing
from jaxsim.verify import Comparison

_BEFORE, _AFTER = "#d1603d", "#1f6fb2"
_TRACES = 12


def plot_batch(parts: Sequence[Flight], record: Sequence[str], title: str, path: Path) -> None:
    figure = Figure(figsize=(9, 0.9 + 2.1 * len(record)), layout="constrained")
    rows = figure.subplots(len(record), sharex=True, squeeze=False)[:, 0]
    for axes, name in zip(rows, record, strict=True):
        values = np.concatenate([_flown(flights, flights[name]) for flights in parts])
        time = np.asarray(parts[0].time[0])
        if len(values) > _TRACES:
            low, median, high = np.percentile(values, [5, 50, 95], axis=0)
            axes.fill_between(time, low, high, color=_AFTER, alpha=0.18, lw=0, label="5 to 95 %")
            axes.plot(time, median, color=_AFTER, lw=2, label="median")
        _draw_traces(axes, time, values, "0.35", "single aircraft")
        _style(axes, name)
    rows[0].legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, fontsize="small"
    )
    rows[-1].set_xlabel("time, s")
    _save(figure, title, path)


def plot_tuning(
    tuning: Tuning, before: Flight, after: Flight, terms: Sequence[Term], title: str, path: Path
) -> None:
    """The same few cases on the original gains and on the tuned ones, and the cost on the way."""
    figure = Figure(figsize=(11, 2.6 + 1.8 * len(terms)), layout="constrained")
    grid = figure.add_gridspec(len(terms) + 1, 2)
    for row, term in enumerate(terms):
        left = figure.add_subplot(grid[row, 0])
        right = figure.add_subplot(grid[row, 1], sharex=left, sharey=left)
        sides = ((left, before, _BEFORE, "before"), (right, after, _AFTER, "after"))
        for axes, flights, colour, when in sides:
            label, values = _response(term, flights)
            _draw_traces(axes, np.asarray(flights.time[0]), _flown(flights, values), colour, when)
            _style(axes, f"{when}: {label}")
            axes.set_xlabel("time, s" if row == len(terms) - 1 else "")
    axes = figure.add_subplot(grid[-1, :])
    axes.plot(
        np.arange(1, len(tuning.history) + 1),
        tuning.history,
        color="0.35",
        label="each step's cases",
    )
    for score, colour, when in (
        (tuning.before, _BEFORE, "before"),
        (tuning.after, _AFTER, "after"),
    ):
        axes.axhline(score.cost, color=colour, ls="--", label=f"{when}: {score.cost:.4g}")
    if min(*tuning.history, tuning.after.cost) > 0:
        axes.set_yscale("log")
    _style(axes, "cost")
    axes.set_xlabel("step")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, fontsize="small")
    _save(figure, title, path)


def plot_comparison(comparison: Comparison, title: str, path: Path) -> None:
    """On the left the traces of both, and on the right their differences."""
    time, names = comparison.time, list(comparison.theirs)
    figure = Figure(figsize=(11, 1 + 1.7 * len(names)), layout="constrained")
    rows = figure.subplots(len(names), 2, sharex=True, squeeze=False, width_ratios=(3, 2))
    for (left, right), name in zip(rows, names, strict=True):
        ours, theirs = comparison.ours[name][:_TRACES], comparison.theirs[name][:_TRACES]
        under = left.plot(time, theirs.T, color=_BEFORE, lw=3, alpha=0.45)
        over = left.plot(time, ours.T, color=_AFTER, lw=0.9)
        _draw_traces(right, time, ours - theirs, "0.35", "difference")
        _style(left, name)
        _style(right, "jaxsim − JSBSim")
    figure.legend(
        [over[0], under[0]],
        ["jaxsim", "JSBSim"],
        loc="outside lower center",
        ncols=2,
        frameon=False,
    )
    for axes in rows[-1]:
        axes.set_xlabel("time, s")
    _save(figure, title, path)


def _response(term: Term, flights: Flight) -> tuple[str, np.ndarray]:
    values = np.asarray(flights[term.signal])
    if term.rate or (not isinstance(term.target, str) and term.target == 0):
        return term.signal, values
    error = values - np.asarray(
        flights[term.target] if isinstance(term.target, str) else term.target
    )
    if term.wrap:
        error = (error + term.wrap / 2) % term.wrap - term.wrap / 2
    return f"{term.signal} − {term.target}", error


def _flown(flights: Flight, values: object) -> np.ndarray:
    """Without the cases that had no trim."""
    return np.asarray(values)[np.asarray(flights.status) < Status.TRIM_CONDITIONS]


def _draw_traces(axes: Axes, time: np.ndarray, values: np.ndarray, colour: str, label: str) -> None:
    for i, trace in enumerate(values[:_TRACES]):
        axes.plot(time, trace, color=colour, lw=0.8, alpha=0.7, label=None if i else label)


def _style(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", fontsize="medium", parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.margins(x=0)


def _save(figure: Figure, title: str, path: Path) -> None:
    figure.suptitle(title, parse_math=False)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=100)
