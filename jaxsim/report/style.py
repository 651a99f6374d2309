"""The colours, axis style and saving that every plot shares."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxsim.parsers.writing import writing

BEFORE, AFTER = "#d1603d", "#1f6fb2"
MAX_TRACES = 12


def style(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", fontsize="medium", parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.margins(x=0)


def save(figure: Figure, title: str, path: Path, overwrite: bool) -> None:
    figure.suptitle(title, parse_math=False)
    with writing(path, overwrite) as partial:
        figure.savefig(partial, dpi=100, metadata={"Creator": "jaxsim"})


def percentiles(traces: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """Return a row for each level, over the traces that aren't NaN at each time."""
    # np.nanpercentile would loop over the times in Python.
    ordered, counts = np.sort(traces, axis=0), (~np.isnan(traces)).sum(axis=0)
    ranks = np.rint(np.outer(levels, counts - 1) / 100).astype(int).clip(0)
    return np.take_along_axis(ordered, ranks, axis=0)


def draw_traces(axes: Axes, time: np.ndarray, values: np.ndarray, colour: str, label: str) -> None:
    for i, trace in enumerate(values[:MAX_TRACES]):
        axes.plot(time, trace, color=colour, lw=0.8, alpha=0.7, label=None if i else label)
