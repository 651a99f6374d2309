"""Probes of the dynamics near a guess, which find the stiffness and the angles."""

from collections.abc import Callable

import numpy as np

_POWER_ITERATIONS = 4
NUDGE = 1e-6

Rates = Callable[[np.ndarray], np.ndarray]  # the rates at given nodes


def fastest_modes(rates: Rates, nodes: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return the magnitude of the dynamics' largest eigenvalue at each node, by power iteration."""
    base = rates(nodes)
    count, growth = len(base), np.ones(nodes.shape[1:])
    mode, nudge = np.random.default_rng(0).normal(size=(count, 1, 1)), NUDGE * scales[:count]
    for _ in range(_POWER_ITERATIONS):
        mode = (rates(moved(nodes, np.s_[:count], nudge * mode)) - base) / nudge
        size = np.nan_to_num(abs(mode).max(axis=0))
        mode, growth = mode / size, growth * size ** (1 / _POWER_ITERATIONS)
    return growth


def is_angle(rates: Rates, nodes: np.ndarray, index: int) -> bool:
    """Return whether the dynamics repeat with each turn of a variable, in radians or degrees."""
    base = rates(nodes)

    def repeats(change: float) -> bool:
        return np.allclose(rates(moved(nodes, index, change)), base, 1e-6, 1e-9, equal_nan=True)

    return any(repeats(turn) and not repeats(turn / 5) for turn in (2 * np.pi, 360.0))


def moved(nodes: np.ndarray, variables: int | slice, change: np.ndarray | float) -> np.ndarray:
    moved = nodes.copy()
    moved[variables] += change
    return moved
