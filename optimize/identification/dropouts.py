"""Finds the readings of a log that a logger wrote in place of a real one."""

import re

import numpy as np

_LONGEST_SPIKE = 3  # rows
_FAR = 3.0  # times the range of the rest of the signal
_ABRUPT = 20.0  # times its largest change from one row to the next
_LEAST_JUMP = 2.0  # in a signal that steps, as a command or a flag does; a stick moves no further
_LIMITS_OF_TYPES = (2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1)


def is_filler(value: float) -> bool:
    """Whether it is such a number as −9999, which loggers write for no reading."""
    size = abs(value)
    return (
        size in _LIMITS_OF_TYPES or size > 1e20 or bool(re.fullmatch(r"999+(\.9*0?)?", repr(size)))
    )


def dropouts(values: np.ndarray, is_command: bool) -> np.ndarray:
    """Which rows hold a filler, or a spike, far outside the rest of the signal."""
    is_out = np.zeros(len(values), bool)
    (rows,) = np.nonzero(np.isfinite(values))
    if len(rows) <= 2 * _LONGEST_SPIKE:
        return is_out
    x = values[rows]
    is_filled = np.isin(x, [value for value in np.unique(x).tolist() if is_filler(value)])
    # A sensor may also read zero for a while; a command may well be zero.
    for suspects in (is_filled, (x == 0) & (not is_command)):
        rest = x[~suspects & ~is_filled]
        if len(rest) > suspects.sum():
            gaps = np.maximum(rest.min() - x, x - rest.max())
            is_far = gaps > max(_reach(rest), _LEAST_JUMP)
            is_out[rows] |= suspects & is_far & (np.ptp(rest) > 0 or suspects is is_filled)

    rows, x = rows[~is_out[rows]], x[~is_out[rows]]
    padded = np.pad(x, _LONGEST_SPIKE, "reflect")
    smooth = np.median(np.lib.stride_tricks.sliding_window_view(padded, 2 * _LONGEST_SPIKE + 1), -1)
    noise = np.percentile(abs(np.diff(x)), 75)
    far = max(_reach(smooth) + 10 * noise, _LEAST_JUMP * (is_command or noise == 0))
    is_out[rows] = abs(x - smooth) > far
    return is_out


def _reach(signal: np.ndarray) -> float:
    """How far a true reading may stand off: less for a signal that only changes slowly."""
    span = np.ptp(signal)
    return np.clip(_ABRUPT * abs(np.diff(signal)).max(initial=0), span / 2, _FAR * span)


def timed_rows(time: np.ndarray) -> np.ndarray:
    """Which rows have a time: one that isn't blank, or a filler out of order."""
    has_time = np.isfinite(time)
    fillers = np.isin(time, [t for t in np.unique(time[has_time]).tolist() if is_filler(t)])
    others = time[has_time & ~fillers]
    if len(others) > 1:
        span = np.ptp(others)
        has_time &= ~(fillers & ((time < others.min() - span) | (time > others.max() + span)))
    return has_time
