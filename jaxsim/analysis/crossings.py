"""The points of an open-loop response L that set its margins, and those margins' derivatives."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_DECIBELS, _DEGREES = 20 / math.log(10), 180 / math.pi
# A near miss counts as a margin that is larger by this much for each unit of its distance: dB for
# each radian, and degrees for each neper. The sum is continuous as the miss becomes a crossover.
_DECIBELS_PER_MISS, _DEGREES_PER_MISS = 80.0, 400.0


class Crossing(NamedTuple):
    """One margin of one loop, at one frequency."""

    kind: str  # gain, phase, delay or disk
    margin: float
    frequency: float
    sensitivity: complex  # the margin changes by the real part of this times the change in log L
    is_miss: bool = False  # L comes close to a crossover here, but turns back


def is_open(loop: np.ndarray) -> bool:
    return not abs(loop).max() > 1e-9


def crossings(loop: np.ndarray, frequencies: np.ndarray) -> Iterator[Crossing]:
    """Yield every crossover of a closed loop's response, its near misses, and its disk margin."""
    level, angle = np.log(abs(loop) + 1e-300), np.unwrap(np.angle(-loop))
    logs, half_sine = np.log(frequencies), np.sin(angle / 2)

    def zeros(signal: np.ndarray) -> Iterator[tuple[complex, complex, float]]:
        """Yield log(−L), its slope over the logarithm of frequency, and the frequency."""
        for i in np.flatnonzero((signal[:-1] > 0) != (signal[1:] > 0)).tolist():
            fraction, step = signal[i] / (signal[i] - signal[i + 1]), logs[i + 1] - logs[i]
            change = complex(level[i + 1] - level[i], angle[i + 1] - angle[i])
            found = complex(level[i], angle[i]) + fraction * change
            yield found, change / step, math.exp(logs[i] + fraction * step)

    def misses(signal: np.ndarray) -> list[int]:
        before, at, after = signal[:-2], signal[1:-1], signal[2:]
        turns_back = ((before - at) * at > 0) & ((after - at) * at >= 0) & (abs(at) < 0.3)
        return (np.flatnonzero(turns_back) + 1).tolist()

    for found, slope, frequency in zeros(half_sine):
        yield _gain(found.real, frequency, 1 + 1j * slope.real / slope.imag)
    # At both ends of the frequency range the response is real: it can reach -180° but not cross.
    for end in (0, -1):
        if math.cos(angle[end]) > 0.995:
            yield _gain(level[end], frequencies[end], 1.0)
    for found, slope, frequency in zeros(level):
        lag, turning = found.imag % (2 * math.pi), -1j - slope.imag / slope.real
        yield _phase(found.imag, frequency, turning)
        yield Crossing(
            "delay", lag / frequency, frequency, (turning + lag / slope.real) / frequency
        )

    for i in misses(half_sine):
        gain, miss = _gain(level[i], frequencies[i], 1.0), _phase(angle[i], frequencies[i], -1j)
        yield _missed(gain, miss, _DECIBELS_PER_MISS / _DEGREES)
    for i in misses(level):
        phase, miss = _phase(angle[i], frequencies[i], -1j), _gain(level[i], frequencies[i], 1.0)
        yield _missed(phase, miss, _DEGREES_PER_MISS / _DECIBELS)

    # The balanced disk margin is 1/max|S − ½|, where S = 1/(1 + L) (Seiler, Packard and Gahinet).
    disks = 2 * abs(1 + loop) / (abs(1 - loop) + 1e-300)
    padded = np.pad(disks, 1, constant_values=np.inf)
    is_dip = (disks < padded[:-2]) & (disks <= padded[2:]) & (disks < 1.5 * disks.min() + 1e-9)
    for i in np.flatnonzero(is_dip).tolist():
        yield Crossing(
            "disk", disks[i], frequencies[i], disks[i] * 2 * loop[i] / (1 - loop[i] ** 2)
        )


def _gain(level: float, frequency: float, sensitivity: complex) -> Crossing:
    factor = math.copysign(_DECIBELS, level)
    return Crossing("gain", factor * level, frequency, factor * sensitivity)


def _phase(angle: float, frequency: float, sensitivity: complex) -> Crossing:
    angle = math.remainder(angle, 2 * math.pi)
    factor = math.copysign(_DEGREES, angle)
    return Crossing("phase", factor * angle, frequency, factor * sensitivity)


def _missed(crossing: Crossing, distance: Crossing, weight: float) -> Crossing:
    margin = crossing.margin + weight * distance.margin
    sensitivity = crossing.sensitivity + weight * distance.sensitivity
    return crossing._replace(margin=margin, sensitivity=sensitivity, is_miss=True)
