"""Hermite-Simpson collocation, for dynamics that are a function.

This is multiple shooting with one implicit Runge-Kutta step, of order four, from each node to the
next (Hargraves and Paris, 1987). It is stable at any step, so a long interval may span fast modes
that have died out. Within an interval, the states are cubic and the controls are linear.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import ModelError
from jaxsim.optimize.trajectory import constraints as named
from jaxsim.optimize.trajectory.collocation_errors import (
    drifts,
    fine_constraints,
    local_errors,
    state_sizes,
)
from jaxsim.optimize.trajectory.constraints import MINIMAX, ConstraintRows, Row, worst_violations
from jaxsim.optimize.trajectory.cubic_path import CubicPath, cubic, simpson
from jaxsim.optimize.trajectory.nlp.elements import SmoothElement
from jaxsim.optimize.trajectory.nlp.nonlinear_program import ElementFamily
from jaxsim.optimize.trajectory.probing import Rates, fastest_modes, is_angle
from jaxsim.optimize.trajectory.problem import TIME
from jaxsim.optimize.trajectory.scaling import Scaling
from jaxsim.optimize.trajectory.traced_problem import Form, ProblemTracer
from jaxsim.optimize.trajectory.transcription import (
    REFINEMENT,
    GridErrors,
    Solved,
    Transcription,
    even_positions,
    linear_at,
)
from jaxsim.optimize.trajectory.unknowns import Course, leg_weights, times_at

_BOUNDS = "bounds of "
_LIMITS_IN_SCALE = 10.0  # a path constraint is judged against at most this multiple of its bound
_TOKEN_LIMIT = 1e-4  # a bound below this fraction of its constraint's scale stands for zero


def trace_dynamics(tracer: ProblemTracer) -> Form:
    """Trace the functions that ``Collocation`` needs."""
    problem, count = tracer.problem, len(tracer.problem.states)

    def rates(time: Any, node: Any, shared: Any) -> tuple[ConstraintRows, list]:
        point = named.point_of(problem, time[0], node, shared)
        found = problem.dynamics(point)  # type: ignore[operator]
        if not isinstance(found, Mapping) or found.keys() != problem.states.keys():
            names = ", ".join(problem.states)
            raise ModelError(f"the dynamics must give a dict with a rate for each of {names}")
        running = problem.running_cost(point) if problem.running_cost else 0.0
        return ConstraintRows(), [jnp.array([*map(found.get, problem.states), running], float)]

    def path(time: Any, node: Any, shared: Any) -> tuple[ConstraintRows, list]:
        point = named.point_of(problem, time[0], node, shared)
        rows = ConstraintRows(named.on_path(problem, point, shared))
        for name, state in problem.states.items():
            rows.add(_BOUNDS + name, point[name], state.bounds)
        return rows, rows.limits

    def waypoints(w: Any) -> tuple[ConstraintRows, list]:
        shared, points, time = w[len(w) - len(tracer.shared) :], [], jnp.zeros(())
        for leg in range(problem.legs + 1):
            points.append(named.point_of(problem, time, w[leg * len(node) :], shared))
            time += shared[min(leg, problem.legs - 1)]
        first, *via, last = points
        found = [*named.at_ends(problem, first, last), *named.on_path(problem, last, shared)]
        for number, point in enumerate(via):
            found += named.at_waypoint(problem, number, point)
        return ConstraintRows(found), [jnp.reshape(named.end_cost(problem, last, shared), ())]

    node = np.zeros(count + len(problem.controls))
    for function in (rates, path):
        tracer.trace(function, np.zeros(1), node, tracer.shared)
    tracer.trace(lambda rates: (ConstraintRows(named.on_rates(problem, rates)), []), node[count:])
    tracer.trace(waypoints, np.zeros((problem.legs + 1) * len(node) + len(tracer.shared)))
    return tracer.form()


class Collocation(Transcription):
    def __init__(self, form: Form, substeps: int) -> None:
        super().__init__(form, substeps)
        self._rates, self._path, self._slopes, self._waypoints = form.functions
        self._states, names = len(form.states), len(form.names)
        # At a node, the solver itself keeps the states within their bounds.
        bounds = {_BOUNDS + name for name in form.states}
        self._on_node = sum(row.name not in bounds for row in self._path.rows)
        # Linear controls can't meet an equality between the nodes too.
        self._between = [i for i, row in enumerate(self._path.rows) if not row.is_equality]
        self._host = CubicPath(form)
        sizes = (2 * names + form.shared, 2 * form.legs + 1, form.constants)
        self._intervals = {
            x: SmoothElement(partial(self._interval, x), sizes) for x in (False, True)
        }
        self._ends = SmoothElement(
            lambda w, _, constants: self._waypoints.call(w, constants),
            ((form.legs + 1) * names + form.shared, 0, form.constants),
        )

    @property
    def rows(self) -> list[tuple[Row, ...]]:
        defects, path = [Row(f"dynamics of {x}", True) for x in self.form.states], self._path.rows
        within = (*path[: self._on_node], *[path[i] for i in self._between] * (self.substeps - 1))
        return [(*defects, *within, *self._slopes.rows), self._waypoints.rows]

    @property
    def flown_names(self) -> list[str]:
        names = [row.name for row in (*self._waypoints.rows, *self._path.rows)]
        return [*names, *(f"final {name}" for name in self.form.fixed_ends)]

    def families(
        self, grid: np.ndarray, is_straight: np.ndarray
    ) -> tuple[list[ElementFamily], list[np.ndarray]]:
        form, count = self.form, len(grid) - 1
        numbers = np.arange(len(grid) * len(form.names) + form.shared)
        nodes, shared = Course.of(numbers, grid, len(form.names))
        intervals = np.vstack([nodes[:, :-1], nodes[:, 1:], shared[:, None].repeat(count, axis=1)])
        waypoints = np.append(nodes[:, :: count // form.legs].T, shared)[:, None]
        families = [
            ElementFamily(element, indices, np.array([row.is_equality for row in rows], bool))
            for element, indices, rows in zip(
                (self._intervals[bool(is_straight.any())], self._ends),
                (intervals, waypoints),
                self.rows,
                strict=True,
            )
        ]
        flown = leg_weights(grid, form.legs)
        data = np.vstack([flown[:, :-1], np.diff(flown, axis=1), ~is_straight[None]])
        return families, [data, np.zeros((0, 1, grid.shape[1]))]

    def _interval(
        self, may_be_straight: bool, w: jax.Array, data: jax.Array, constants: jax.Array
    ) -> jax.Array:
        """Return an interval's defects, its other constraints, and its running cost.

        ``data`` holds each leg's share of the start time, and of the length. Its last entry is zero
        if the states are straight.
        """
        count, names, legs = self._states, len(self.form.names), self.form.legs
        before, after, shared = w[:names], w[names : 2 * names], w[2 * names :]
        start, seconds = (data[:-1].reshape(2, legs) * shared[:legs]).sum(axis=1)
        chord = after[:count] - before[:count]

        def call(function: Any, fraction: float, node: jax.Array) -> jax.Array:
            return function.call((start + fraction * seconds)[None], node, shared, constants)

        def node_at(fraction: float) -> jax.Array:
            states = cubic((before[:count], after[:count]), slopes, fraction)
            controls = (1 - fraction) * before[count:] + fraction * after[count:]
            return jnp.concatenate([states, controls])

        first, last = (seconds * call(self._rates, *end) for end in ((0.0, before), (1.0, after)))
        slopes = [first[:-1], last[:-1]]
        if may_be_straight:
            slopes = [chord + data[-1] * (slope - chord) for slope in slopes]
        nodes = {x: node_at(x) for x in (0.5, *np.arange(1, self.substeps) / self.substeps)}
        change = simpson(first, seconds * call(self._rates, 0.5, nodes[0.5]), last)
        rows = [change[:-1] - chord]
        if self._path.rows:
            rows.append(call(self._path, 0.0, before)[: self._on_node])
            fractions = np.arange(1, self.substeps) / self.substeps
            found = (call(self._path, x, nodes[x]) for x in fractions)
            rows += [values[i : i + 1] for values in found for i in self._between]
        if self._slopes.rows:
            rows.append(self._slopes.call((after - before)[count:] / seconds, constants))
        return jnp.concatenate([*rows, change[-1:]])

    def scales(
        self,
        guess: Course,
        defaults: Course,
        bounds: list[Course],
        grid: np.ndarray,
        constants: np.ndarray,
    ) -> Course:
        names, legs = len(guess.nodes), self.form.legs
        times, _, _, constants = self._host.points(grid, guess, constants)

        def stacked(course: Course) -> np.ndarray:  # a parameter is probed as a constant control
            return np.vstack(
                [course.nodes, course.shared[legs:, None].repeat(course.nodes.shape[1], 1)]
            )

        def rates(values: np.ndarray) -> np.ndarray:
            shared = [*np.broadcast_arrays(values[0], *guess.shared[:legs])[1:], *values[names:]]
            return self._host.rates(times, values[:names], np.stack(shared), constants)[0]

        low, high = map(stacked, bounds)
        duration = guess.shared[:legs].sum(axis=0)
        found = Scaling(rates, stacked(guess), stacked(defaults), (low, high), duration).scales
        return Course(found[:names], np.vstack([defaults.shared[:legs], found[names:, 0]]))

    def _rates_along(self, guess: Course, grid: np.ndarray, constants: np.ndarray) -> Rates:
        times, _, *shared = self._host.points(grid, guess, constants)
        return lambda nodes: self._host.rates(times, nodes, *shared)[0][:-1]

    def stiffness(
        self, guess: Course, scales: Course, grid: np.ndarray, constants: np.ndarray
    ) -> np.ndarray:
        modes = fastest_modes(self._rates_along(guess, grid, constants), guess.nodes, scales.nodes)
        times = times_at(grid, guess.shared[: self.form.legs])
        return np.diff(times, axis=0) * np.maximum(modes[:-1], modes[1:])

    def smoothed_controls(
        self, guess: Course, grid: np.ndarray, constants: np.ndarray
    ) -> list[int]:
        """Return the angles, whose neighbouring nodes could settle whole revolutions apart."""
        rates = self._rates_along(guess, grid, constants)
        controls = range(self._states, len(guess.nodes))
        return [index for index in controls if is_angle(rates, guess.nodes, index)]

    def peak(self, guess: Course, grid: np.ndarray, constants: np.ndarray) -> np.ndarray:
        (values,) = self._host.constraints(*self._host.points(grid, guess, constants))
        own = [i for i, row in enumerate(self._path.rows) if row.name == MINIMAX]
        return values[own].max(axis=(0, 1))

    def nodes_at(self, solved: Solved, positions: np.ndarray) -> np.ndarray:
        return self._host.nodes_at(solved, positions)

    def samples(
        self, solved: Solved, count: int, tangents: tuple[Course, np.ndarray] | None = None
    ) -> dict[str, np.ndarray]:
        positions = even_positions(solved.grid, count)
        legs = (tangents[0] if tangents else solved.course).shared[: self.form.legs]
        nodes = zip(self.form.names, self._host.nodes_at(solved, positions, tangents), strict=True)
        return {TIME: times_at(linear_at(solved.grid, positions), legs)} | dict(nodes)

    def errors(self, solved: Solved) -> GridErrors:
        program, count, samples = solved.program, self._states, REFINEMENT * self.substeps
        cost_size = solved.optimum.cost_size * program.cost_scale
        sizes = np.vstack([state_sizes(solved, count), cost_size[None, None]])
        worst = np.zeros_like(solved.grid[1:])
        found, limits = np.split(fine_constraints(self._host, solved, samples)[:, :-1], 2)
        for index, (row, values) in enumerate(zip(self._path.rows, found, strict=True)):
            if index < self._on_node:
                scale = program.numbers.value_scales[0][count + index]
                # The scale of a distance from a small obstacle is that of the whole route.
                limit = abs(limits[index, 0])
                is_real = limit > _TOKEN_LIMIT * scale
                scale = np.where(is_real, np.minimum(scale, _LIMITS_IN_SCALE * limit), scale)
            else:
                scale = sizes[self.form.states.index(row.name.removeprefix(_BOUNDS))]
            excess = (abs(values) if row.is_equality else values).reshape(len(worst), samples, -1)
            worst = np.maximum(worst, excess.max(axis=1) / scale)
        return GridErrors(abs(local_errors(self._host, solved)) / sizes, worst)

    def flown(self, solved: Solved) -> tuple[dict[str, np.ndarray], np.ndarray]:
        program, _, grid, (nodes, shared) = solved
        drift, numbers, count = drifts(self._host, solved), program.numbers, self._states
        moved = Course(np.vstack([nodes[:count] + drift, nodes[count:]]), shared)
        _, (ends, at, _) = program.families_at(moved.vector / numbers.scales)
        parts = [
            (self._waypoints.rows, ends.element.values(at)),
            (
                self._path.rows,
                fine_constraints(self._host, solved, REFINEMENT * self.substeps, drift),
            ),
        ]
        low, high = (Course.of(x, grid, len(nodes)).nodes for x in (numbers.low, numbers.high))
        beyond = np.maximum(low - moved.nodes, moved.nodes - high)[:, -1]
        for name in self.form.fixed_ends:
            parts.append(((Row(f"final {name}", False),), beyond[[self.form.states.index(name)]]))
        return worst_violations(parts), (abs(drift) / state_sizes(solved, count)).max(axis=(0, 1))
