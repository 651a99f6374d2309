"""Detection of dropouts: values that a logger wrote in place of a real reading."""

import re

import numpy as np

_MAX_SPIKE_ROWS = 3
_FAR = 3.0  # times the range of the rest of the signal
_ABRUPT = 20.0  # times the signal's largest change from one row to the next
_MIN_JUMP = 2.0  # for a signal that steps, such as a command or a flag: a stick's full travel
_INTEGER_LIMITS = (2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1)


def is_filler(value: float) -> bool:
    """Return whether the value is a placeholder for no reading, such as −9999."""
    size = abs(value)
    return (
        size in _INTEGER_LIMITS or size > 1e20 or bool(re.fullmatch(r"999+(\.9*0?)?", repr(size)))
    )


def dropouts(values: np.ndarray, is_command: bool) -> np.ndarray:
    """Return a mask of the rows that hold a filler or a spike far from the rest of the signal."""
    is_dropout = np.zeros(len(values), bool)
    (rows,) = np.nonzero(np.isfinite(values))
    if len(rows) <= 2 * _MAX_SPIKE_ROWS:
        return is_dropout
    x = values[rows]
    is_filled = np.isin(x, [value for value in np.unique(x).tolist() if is_filler(value)])
    # A failed sensor may also read zero for a while, but zero is a normal value for a command.
    for suspects in (is_filled, (x == 0) & (not is_command)):
        rest = x[~suspects & ~is_filled]
        if len(rest) > suspects.sum():
            gaps = np.maximum(rest.min() - x, x - rest.max())
            is_far = gaps > max(_outlier_threshold(rest), _MIN_JUMP)
            is_dropout[rows] |= suspects & is_far & (np.ptp(rest) > 0 or suspects is is_filled)

    rows, x = rows[~is_dropout[rows]], x[~is_dropout[rows]]
    padded = np.pad(x, _MAX_SPIKE_ROWS, "reflect")
    smooth = np.median(
        np.lib.stride_tricks.sliding_window_view(padded, 2 * _MAX_SPIKE_ROWS + 1), -1
    )
    noise = np.percentile(abs(np.diff(x)), 75)
    far = max(_outlier_threshold(smooth) + 10 * noise, _MIN_JUMP * (is_command or noise == 0))
    is_dropout[rows] = abs(x - smooth) > far
    return is_dropout


def _outlier_threshold(signal: np.ndarray) -> float:
    """Return how far from the rest a real reading may lie. It is less for a slow signal."""
    span = np.ptp(signal)
    return np.clip(_ABRUPT * abs(np.diff(signal)).max(initial=0), span / 2, _FAR * span)


def timed_rows(time: np.ndarray) -> np.ndarray:
    """Return a mask of the rows whose time is neither blank nor a filler far out of range."""
    has_time = np.isfinite(time)
    fillers = np.isin(time, [t for t in np.unique(time[has_time]).tolist() if is_filler(t)])
    others = time[has_time & ~fillers]
    if len(others) > 1:
        span = np.ptp(others)
        has_time &= ~(fillers & ((time < others.min() - span) | (time > others.max() + span)))
    return has_time
