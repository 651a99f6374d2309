"""Probes of the dynamics near a guess, which find the scales, the stiffness and the angles."""

from collections.abc import Callable

import numpy as np

from jaxsim.optimize.trajectory.unknowns import Course

_MAGNITUDES = 10.0 ** np.arange(9)[:, None, None]  # the factors by which a scale may grow
_NOTICEABLE = 0.1  # an effect on a state, as a fraction of its scale
_POWER_ITERATIONS = 4
_NUDGE = 1e-6

Rates = Callable[[np.ndarray], np.ndarray]  # the states' rates at given nodes


def node_scales(
    rates: Rates,
    guess: np.ndarray,
    defaults: np.ndarray,
    bounds: list[Course],
    duration: np.ndarray,
) -> np.ndarray:
    """Return each variable's scale, with one node. ``defaults`` are those that need no dynamics.

    A state's scale is the range of its guess, or else how far its rate could take it.
    """
    base, (low, high) = rates(guess), (x.nodes for x in bounds)
    count, scale = len(base), defaults.copy()
    span, size, width = np.ptp(guess, axis=1), abs(guess).max(axis=1), (high - low).max(axis=1)
    most = np.minimum(np.where(size > 0, size, np.inf), width / 2)[:count]
    # A state that decays quickly doesn't gather its rate for long.
    decay = [(rates(_moved(guess, i, _NUDGE * scale[i]))[i] - base[i]) for i in range(count)]
    decay = np.nan_to_num(-np.stack(decay) / (_NUDGE * scale[:count])).mean(axis=1)
    seconds = duration / np.maximum(decay * duration, 1.0)
    signs = np.random.default_rng(0).choice([-0.3, 0.3], (*guess.shape[:2], 1))
    own, settings = scale[:count, 0], np.zeros(most.shape, int)
    own[:] = 0.0
    for _ in range(min(count, 4) + 1):  # one state's scale may set the next one's
        near = rates(np.clip(guess + signs * scale, low, high))
        reach = np.nan_to_num(abs(near), posinf=0.0).mean(axis=1) * seconds
        found = np.maximum(span[:count], np.minimum(reach, most))
        is_set = (own < 1e-4 * found) & (settings < 2)  # more could feed back without limit
        own[:], settings = np.where(is_set, found, own), settings + is_set
    own[:] = np.where(own > 0, np.maximum(own, 0.01 * size[:count]), defaults[:count, 0])

    # A variable with no guess, such as a thrust in newtons, must be large enough to matter.
    is_known = (size > 0) | (width < 100)
    for index in [*np.flatnonzero(~is_known.all(axis=1))] * min(count, 3):
        trials = np.repeat(guess[:, None], len(_MAGNITUDES), axis=1)
        trials[index] = np.clip(trials[index] + _MAGNITUDES * scale[index], low[index], high[index])
        effects = abs(rates(trials) - base[:, None]).mean(axis=2) * (seconds / own)[:, None]
        matters = ((effects > _NOTICEABLE) & is_known[:count, None]).any(axis=0) & ~is_known[index]
        scale[index] *= _MAGNITUDES.ravel()[matters.argmax(axis=0)]
        is_known[index] |= matters.any(axis=0)
    return scale


def fastest_modes(rates: Rates, nodes: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return the magnitude of the dynamics' largest eigenvalue at each node, by power iteration."""
    base = rates(nodes)
    count, growth = len(base), np.ones(nodes.shape[1:])
    mode, nudge = np.random.default_rng(0).normal(size=(count, 1, 1)), _NUDGE * scales[:count]
    for _ in range(_POWER_ITERATIONS):
        mode = (rates(_moved(nodes, np.s_[:count], nudge * mode)) - base) / nudge
        size = np.nan_to_num(abs(mode).max(axis=0))
        mode, growth = mode / size, growth * size ** (1 / _POWER_ITERATIONS)
    return growth


def is_angle(rates: Rates, nodes: np.ndarray, index: int) -> bool:
    """Return whether the dynamics repeat with each turn of a variable, in radians or degrees."""
    base = rates(nodes)

    def repeats(change: float) -> bool:
        return np.allclose(rates(_moved(nodes, index, change)), base, 1e-6, 1e-9, equal_nan=True)

    return any(repeats(turn) and not repeats(turn / 5) for turn in (2 * np.pi, 360.0))


def _moved(nodes: np.ndarray, variables: int | slice, change: np.ndarray | float) -> np.ndarray:
    moved = nodes.copy()
    moved[variables] += change
    return moved
