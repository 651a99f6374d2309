"""Plots of a flight, or of a batch."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxsim import Flight
from jaxsim.core.status import is_trim_failure
from jaxsim.graph.ops import wrapped
from jaxsim.parsers.names import period_of
from jaxsim.report.files import TRACK
from jaxsim.report.style import AFTER, MAX_TRACES, draw_traces, percentiles, save, style
from jaxsim.simulation.dataframes import sample_times

_MAX_TRACKS = 60


def plot_flights(
    path: str | PathLike[str],
    flights: Flight | Sequence[Flight],
    title: str = "",
    *,
    overwrite: bool = False,
) -> None:
    """Plot each recorded property against time.

    The first 12 aircraft are drawn as lines. A larger batch also gets its median, and a band from
    the 5th to the 95th percentile. Cases that failed to trim are left out, and so is each flight
    once an event has ended it.

    Args:
        path: the image file to write. Its suffix selects the format, such as ``.png``, ``.svg`` or
            ``.pdf``.
        flights: a flight, a batch, or a sequence of the parts of a batch.
        title: the figure's title.
        overwrite: replace the file even if jaxsim didn't write it, or it has changed since.

    Raises:
        ModelError: if the file can't be written, or may not be replaced.
    """
    parts = [flights] if isinstance(flights, Flight) else flights
    record, time = list(parts[0].records), sample_times(parts[0])[0]
    figure = Figure(figsize=(9, 0.9 + 2.1 * len(record)), layout="constrained")
    rows = figure.subplots(len(record), sharex=True, squeeze=False)[:, 0]
    for axes, name in zip(rows, record, strict=True):
        if len(values := trimmed_traces(parts, name)) > MAX_TRACES:
            low, median, high = percentiles(values, [5, 50, 95])
            axes.fill_between(time, low, high, color=AFTER, alpha=0.18, lw=0, label="5 to 95 %")
            axes.plot(time, median, color=AFTER, lw=2, label="median")
        draw_traces(axes, time, values, "0.35", "individual aircraft")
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
    """Plot the first 60 flight paths in three dimensions, above their ground tracks.

    Args:
        path: the image file to write. Its suffix selects the format, such as ``.png``, ``.svg`` or
            ``.pdf``.
        flights: a flight, a batch, or a sequence of the parts of a batch. They must have recorded
            the properties in ``TRACK``. Cases that failed to trim are left out.
        title: the figure's title.
        overwrite: replace the file even if jaxsim didn't write it, or it has changed since.

    Raises:
        ModelError: if the file can't be written, or may not be replaced.
    """
    parts = [flights] if isinstance(flights, Flight) else flights
    east, north, height = (trimmed_traces(parts, name)[:_MAX_TRACKS] for name in TRACK)
    figure = Figure(figsize=(9, 7), layout="constrained")
    axes: Any = figure.add_subplot(projection="3d")
    for x, y, z in zip(east, north, height, strict=True):
        axes.plot(x, y, np.nanmin(height), color="0.8", lw=0.6)
        axes.plot(x, y, z, color=AFTER, lw=0.9, alpha=0.8)
    axes.set(xlabel="east, ft", ylabel="north, ft", zlabel="altitude, ft")
    for axis in (axes.xaxis, axes.yaxis, axes.zaxis):
        axis.labelpad = 14
    axes.set_box_aspect(None, zoom=0.9)
    save(figure, title, Path(path), overwrite)


def trimmed_traces(parts: Sequence[Flight], name: str) -> np.ndarray:
    """Return a property's trace for each case, except those that failed to trim.

    A trace is NaN after the first sample that shows its flight as ended. An angle is unwrapped, so
    that a batch that flies north doesn't span the whole compass.
    """
    found = []
    for flights in parts:
        ends = np.where(flights.ended, flights.stop_time, np.inf).reshape(-1, 1)
        is_flown = sample_times(flights) < ends + flights.every * flights.dt
        traces = np.where(is_flown, np.reshape(flights[name], is_flown.shape), np.nan)
        found.append(traces[~is_trim_failure(np.ravel(flights.status))])
    traces = np.concatenate(found)
    if (period := period_of(name)) and traces.size:
        first = traces[:, :1]
        centre = np.angle(np.nansum(np.exp(2j * np.pi * first / period))) * period / (2 * np.pi)
        centre = first[0] + wrapped(centre - first[0], period)
        start = centre + wrapped(first - centre, period)
        traces = np.unwrap(traces, period=period) + (start - first)
    return traces
