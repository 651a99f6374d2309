"""A collocation's path between its nodes, where the states are cubic and the controls linear."""

from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxsim.backends.host_function import HostFunction
from jaxsim.optimize.trajectory.traced_problem import Form
from jaxsim.optimize.trajectory.transcription import Solved, between_nodes, linear_at
from jaxsim.optimize.trajectory.unknowns import Course, times_at


def cubic(ends: Any, slopes: Any, fraction: Any) -> Any:
    """Return the cubic with these two ends, and these two slopes per interval."""
    rest = 1 - fraction
    blend, bulge = fraction**2 * (1 + 2 * rest), fraction * rest
    return ends[0] + blend * (ends[1] - ends[0]) + bulge * (rest * slopes[0] - fraction * slopes[1])


def cubic_slope(ends: Any, slopes: Any, fraction: float) -> Any:
    rest = 1 - fraction
    chord = 6 * fraction * rest * (ends[1] - ends[0])
    return chord + rest * (1 - 3 * fraction) * slopes[0] + fraction * (1 - 3 * rest) * slopes[1]


def simpson(first: Any, middle: Any, last: Any) -> Any:
    return (first + last) / 6 + 2 / 3 * middle


class CubicPath:
    """A problem's functions of points, on the host.

    Each takes the time, a node, the shared unknowns and the constants.

    Attributes:
        rates: gives the states' rates, and then the running cost.
        constraints: gives the path constraints, the states' bounds, and then each one's limit.
    """

    def __init__(self, form: Form) -> None:
        self.form, (rates, path, *_) = form, form.functions
        self._sizes = (1, len(form.names), form.shared, form.constants)
        self.rates = HostFunction(lambda *x: [rates.call(*x)], self._sizes)
        self.constraints = HostFunction(lambda *x: [path.call(*x)], self._sizes)

    @cached_property
    def _rate_tangents(self) -> HostFunction:
        rates = self.form.functions[0].call
        return HostFunction(lambda *x: [jax.jvp(rates, x[:4], x[4:])[1]], 2 * self._sizes)

    def points(self, places: np.ndarray, course: Course, constants: np.ndarray) -> list[np.ndarray]:
        """Return the functions' arguments, for a course whose nodes are at these places."""
        times = times_at(places, course.shared[: self.form.legs])
        return [times[None], course.nodes, course.shared[:, None], constants[:, None]]

    def nodes_at(
        self,
        solved: Solved,
        positions: np.ndarray,
        tangents: tuple[Course, np.ndarray] | None = None,
    ) -> np.ndarray:
        """Return the states and controls at fractional node numbers, or their derivatives."""
        count, nodes = len(self.form.states), solved.course.nodes
        points = self.points(solved.grid, solved.course, solved.program.numbers.constants)

        def slopes(times: np.ndarray, rates: np.ndarray) -> np.ndarray:
            start, end, _ = between_nodes(times, positions)
            return (end - start) * np.stack(between_nodes(rates[:count], positions)[:2])

        (rates,) = self.rates(*points)
        if tangents:  # the cubic is linear in its ends and slopes
            changes, nodes = self.points(solved.grid, *tangents), tangents[0].nodes
            (turns,) = self._rate_tangents(*points, *changes)
            both = slopes(changes[0], rates) + slopes(points[0], np.nan_to_num(turns))
        else:
            both = slopes(points[0], rates)
        *ends, fraction = between_nodes(nodes[:count], positions)
        at_nodes = np.where(fraction, ends[1], ends[0])  # exact, even where a rate is not finite
        states = np.where(fraction % 1, cubic(ends, both, fraction), at_nodes)
        return np.vstack([states, linear_at(nodes[count:], positions)])
