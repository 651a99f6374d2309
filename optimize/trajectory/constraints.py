"""A problem's constraints, as named rows of the form c = 0 or c ≤ 0."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.optimize.trajectory.problem import TIME, Constraints, Point, Problem, Span, ends

MINIMAX = "minimax"
Named = list[tuple[str, Any, Span]]  # each constraint's name, value and span


class Row(NamedTuple):
    name: str
    is_equality: bool


class ConstraintRows:
    """Constraints in their own units. A span with two ends makes two rows."""

    def __init__(self, constraints: Iterable[tuple[str, Any, Span]] = ()) -> None:
        self.rows: list[Row] = []
        self._values: list[jax.Array] = []
        self.limits: list[jax.Array] = []  # each row's bound
        for constraint in constraints:
            self.add(*constraint)

    def add(self, name: str, value: Any, span: Span) -> None:
        low, high = ends(span)
        if low is high and low is not None:
            self._append(Row(name, True), value - low, low)
            return
        for side, end in ((-1, low), (1, high)):
            if end is not None:
                excess = side * (value - end)
                if not (isinstance(end, int | float) and np.isfinite(end)):
                    excess = jnp.where(abs(end) == np.inf, -1.0, excess)  # always met
                self._append(Row(name, False), excess, end)

    def _append(self, row: Row, value: Any, limit: Any) -> None:
        self._values.append(jnp.ravel(jnp.asarray(value, float)))
        self.limits.append(jnp.broadcast_to(jnp.asarray(limit, float), jnp.shape(value)))
        self.rows += [row] * self._values[-1].size

    def array(self) -> jax.Array:
        return jnp.concatenate(self._values) if self._values else jnp.zeros(0)


def point_of(problem: Problem, time: Any, node: Any, shared: Any) -> Point:
    """Name a node's states and controls, and the parameters in ``shared``."""
    named = {name: node[i] for i, name in enumerate((*problem.states, *problem.controls))}
    return Point({TIME: time} | named | parameters_of(problem, shared))


def parameters_of(problem: Problem, shared: Any) -> dict[str, Any]:
    return {name: shared[problem.legs + i] for i, name in enumerate(problem.parameters)}


def on_path(problem: Problem, point: Point, shared: Any) -> Named:
    """Return the path constraints. The minimax cost is bounded by the last of ``shared``."""
    found = _evaluated(problem.path, point)
    if problem.minimax_cost:
        found.append((MINIMAX, problem.minimax_cost(point) - shared[-1], (None, 0.0)))
    return found


def at_ends(problem: Problem, first: Point, last: Point) -> Named:
    """Return the boundary, periodicity and duration constraints."""
    found = _evaluated(problem.boundary, first, last)
    for name, variable in (*problem.states.items(), *problem.controls.items()):
        if variable.periodic is not None:
            found.append((f"periodic {name}", last[name] - first[name], variable.periodic))
    if problem.via:
        span = getattr(problem.duration, "bounds", problem.duration)
        found.append(("duration", last[TIME], span))
    return found


def at_waypoint(problem: Problem, number: int, point: Point) -> Named:
    found = _evaluated(problem.via[number], point)
    return [(f"waypoint {number + 1}: {name}", value, span) for name, value, span in found]


def on_rates(problem: Problem, rates: Any) -> Named:
    """Return the controls' rate limits. ``rates`` has the controls on its first axis."""
    return [
        (f"rate of {name}", rates[i], span if isinstance(span, tuple | list) else (-span, span))
        for i, (name, control) in enumerate(problem.controls.items())
        if (span := control.rate) is not None
    ]


def end_cost(problem: Problem, last: Point, shared: Any) -> Any:
    cost = problem.terminal_cost(last) if problem.terminal_cost else 0.0
    return cost + (shared[-1] if problem.minimax_cost else 0.0)


def worst_violations(parts: Iterable[tuple[Sequence[Row], np.ndarray]]) -> dict[str, np.ndarray]:
    """Return each name's largest violation. The values have a row first, and the batch last."""
    worst: dict[str, np.ndarray] = {}
    for rows, values in parts:
        labels = np.array([row.name for row in rows])
        for name, is_equality in dict.fromkeys(rows):
            own = values[: len(rows)][labels == name].reshape(-1, values.shape[-1])
            excess = (abs(own) if is_equality else own).max(axis=0, initial=0.0)
            worst[name] = np.maximum(worst.get(name, 0.0), excess)
    return worst


def _evaluated(constraints: Constraints, *points: Point) -> Named:
    return [
        (name, given[0](*points), given[1])
        if isinstance(given, tuple | list) and callable(given[0])
        else (name, points[-1][name], given)
        for name, given in constraints.items()
    ]
