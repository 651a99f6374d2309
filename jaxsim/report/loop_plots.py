"""Bode plots and Nichols charts of the tuned loops, over the envelope, before and after tuning."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from jaxsim import FrequencyResponse
from jaxsim.optimize import Tuning
from jaxsim.report.style import AFTER, BEFORE, style

_MAX_LOOPS = 12
_GAINS, _PHASES = (-50, 50), (-360, 90)  # the ranges shown, in dB and in degrees


def loops_picture(tuning: Tuning) -> bytes | None:
    """Return a PNG with a row for each loop that is closed in any case, or None if none is."""
    loops = [
        loop
        for loop in tuning.evidence[-1].responses
        if not all(np.isnan(each.margins[loop].gain).all() for each in tuning.evidence)
    ][:_MAX_LOOPS]
    if not loops:
        return None
    figure = Figure(figsize=(11, height := 0.6 + 1.9 * len(loops)))
    margins = {"left": 0.05, "right": 0.98, "top": 1 - 0.65 / height, "bottom": 0.45 / height}
    rows = figure.subplots(len(loops), 3, squeeze=False, gridspec_kw=margins | {"hspace": 0.45})
    for (gain, phase, nichols), loop in zip(rows, loops, strict=True):
        for evidence, colour in zip(tuning.evidence, (BEFORE, AFTER), strict=True):
            found = evidence.responses[loop]
            decades, degrees = np.log10(found.frequencies), _lagging(found)
            degrees[np.isnan(evidence.margins[loop].gain)] = np.nan  # an open loop has no phase
            _draw(gain, decades, found.gain, colour)
            _draw(phase, decades, degrees, colour)
            _draw(nichols, degrees, found.gain, colour)
        nichols.plot([-225, -135, np.nan, -180, -180], [0, 0, np.nan, -6, 6], color="0.1", lw=1.2)
        ticks = {"xticks": range(-2, 3), "xticklabels": ["0.01", "0.1", "1", "10", "100"]}
        gain.set(**ticks, xlim=decades[[0, -1]], ylim=_GAINS, yticks=(-40, 0, 40))
        phase.set(**ticks, xlim=decades[[0, -1]], ylim=_PHASES, yticks=(-360, -180, 0))
        nichols.set(xlim=_PHASES, ylim=_GAINS, xticks=(-360, -180, 0), yticks=(-40, 0, 40))
        for axes, title in ((gain, f"{loop}: gain, dB"), (phase, "phase, °"), (nichols, "Nichols")):
            style(axes, title)
    for axes, label in zip(rows[-1], ("frequency, rad/s",) * 2 + ("phase, °",), strict=True):
        axes.set_xlabel(label, labelpad=0)
    handles = [Line2D([], [], color=colour) for colour in (BEFORE, AFTER)]
    figure.legend(handles, ("before", "after"), loc="upper center", ncols=2, frameon=False)
    figure.savefig(png := io.BytesIO(), format="png", dpi=100)
    return png.getvalue()


def _lagging(found: FrequencyResponse) -> np.ndarray:
    """Return the phase, in the turn that puts the highest crossover between −360° and 0°."""
    phase, nearest = found.phase, abs(np.nan_to_num(found.gain).clip(max=0)[:, ::-1]).argmin(axis=1)
    at_crossover = phase[np.arange(len(phase)), -1 - nearest]
    return phase - 360 * np.ceil(at_crossover / 360 - 0.125)[:, None]


def _draw(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str) -> None:
    lines = np.stack(np.broadcast_arrays(x, y), axis=-1)
    axes.add_collection(LineCollection(list(lines), colors=colour, lw=0.6, alpha=0.4), False)
