"""Plots of a flight, or of a batch."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxsim import Flight
from jaxsim.core.status import is_trim_failure
from jaxsim.report.files import TRACK
from jaxsim.report.style import AFTER, TRACES, draw_traces, save, style
from jaxsim.simulation.dataframes import sample_times

_MOST_TRACKS = 60


def plot_flights(
    path: str | PathLike[str],
    flights: Flight | Sequence[Flight],
    title: str = "",
    *,
    overwrite: bool = False,
) -> None:
    """Each recorded property over time: some aircraft, and percentiles if there are many."""
    parts = [flights] if isinstance(flights, Flight) else flights
    record, time = list(parts[0].records), sample_times(parts[0])[0]
    figure = Figure(figsize=(9, 0.9 + 2.1 * len(record)), layout="constrained")
    rows = figure.subplots(len(record), sharex=True, squeeze=False)[:, 0]
    for axes, name in zip(rows, record, strict=True):
        if len(values := _flown(parts, name)) > TRACES:
            low, median, high = np.percentile(values, [5, 50, 95], axis=0)
            axes.fill_between(time, low, high, color=AFTER, alpha=0.18, lw=0, label="5 to 95 %")
            axes.plot(time, median, color=AFTER, lw=2, label="median")
        draw_traces(axes, time, values, "0.35", "single aircraft")
        style(axes, name)
    rows[0].legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, fontsize="small"
    )
    rows[-1].set_xlabel("time, s")
    save(figure, title, Path(path), overwrite)


def plot_tracks(
    path: str | PathLike[str],
    flights: Flight | Sequence[Flight],
    title: str = "",
    *,
    overwrite: bool = False,
) -> None:
    """The first paths in three dimensions, over their shadows. Record ``TRACK``."""
    parts = [flights] if isinstance(flights, Flight) else flights
    east, north, height = (_flown(parts, name)[:_MOST_TRACKS] for name in TRACK)
    figure = Figure(figsize=(9, 7), layout="constrained")
    axes: Any = figure.add_subplot(projection="3d")
    for x, y, z in zip(east, north, height, strict=True):
        axes.plot(x, y, np.nanmin(height), color="0.8", lw=0.6)
        axes.plot(x, y, z, color=AFTER, lw=0.9, alpha=0.8)
    axes.set(xlabel="east, ft", ylabel="north, ft", zlabel="height, ft")
    for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
        axis.labelpad = 14
    axes.set_box_aspect(None, zoom=0.9)
    save(figure, title, Path(path), overwrite)


def _flown(parts: Sequence[Flight], name: str) -> np.ndarray:
    """Without the cases that had no trim."""
    rows = ((np.reshape(f[name], (-1, f.samples)), np.ravel(f.status)) for f in parts)
    return np.concatenate([x[~is_trim_failure(status)] for x, status in rows])
