"""Plots of planned paths."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from jaxsim.report.style import AFTER, BEFORE, save, style
from jaxsim.scenario.route.planner import ALTITUDE, EAST, NORTH, SPEED, Route


def plot_path(
    columns: Mapping[str, Any],
    across: str,
    up: str,
    title: str,
    path: str | PathLike[str],
    *,
    overwrite: bool = False,
) -> None:
    """Plot one column against another on the left, and the others against time on the right.

    Args:
        columns: arrays of equal length, by name. ``"t"`` is the time in seconds.
        across: the column on the horizontal axis of the left plot.
        up: the column on its vertical axis.
        title: the figure's title.
        path: the image file to write. Its suffix selects the format, such as ``.png``, ``.svg`` or
            ``.pdf``.
        overwrite: replace the file even if jaxsim didn't write it, or it has changed since.

    Raises:
        ModelError: if the file can't be written, or may not be replaced.
    """
    figure, track = _figure_with_histories(
        columns, [n for n in columns if n not in ("t", across, up)]
    )
    track.plot(columns[across], columns[up], color=AFTER)
    style(track, f"{up} against {across}")
    track.margins(0.05)
    save(figure, title, Path(path), overwrite)


def plot_route(route: Route, title: str, path: Path, overwrite: bool) -> None:
    """Plot a route's ground track, zones and waypoints, beside its time histories."""
    columns = route.solution.path
    shown = [ALTITUDE, SPEED, "attitude/phi-deg", *route.problem.controls]
    figure, track = _figure_with_histories(columns, shown)
    for number, zone in enumerate(route.plan.avoid, start=1):
        track.add_patch(Circle((zone.east, zone.north), zone.radius, color=BEFORE, alpha=0.3, lw=0))
        track.annotate(f"zone {number}", (zone.east, zone.north), ha="center", va="center")
    track.plot(np.transpose(columns[EAST]), np.transpose(columns[NORTH]), color=AFTER, lw=1.2)
    track.plot(0, 0, "o", color=AFTER)
    for number, point in enumerate(route.plan.waypoints, start=1):
        position = (point.east, point.north)
        track.plot(*position, "D", color="0.2", ms=5)
        track.add_patch(Circle(position, point.within, color="0.2", fill=False, ls=":"))
        track.annotate(str(number), position, (6, 6), textcoords="offset points")
    style(track, "ground track")
    track.set(xlabel="east, ft", ylabel="north, ft")
    track.margins(0.08)
    track.set_aspect("equal", adjustable="datalim")
    save(figure, title, path, overwrite)


def _figure_with_histories(columns: Mapping[str, Any], names: list[str]) -> tuple[Figure, Axes]:
    """Plot ``names`` against time on the right. Return the figure and the empty left axes."""
    figure = Figure(figsize=(12, max(5.5, 1.3 * len(names))), layout="constrained")
    grid = figure.add_gridspec(max(len(names), 1), 2)
    for row, name in enumerate(names):
        axes = figure.add_subplot(grid[row, 1])
        axes.plot(columns["t"], np.transpose(columns[name]), color=AFTER, lw=1.2)
        axes.ticklabel_format(useOffset=False)
        style(axes, name)
        axes.set_xlabel("time, s" if name == names[-1] else "")
    return figure, figure.add_subplot(grid[:, 0])
