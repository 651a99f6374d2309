"""Hermite-Simpson collocation, for dynamics that are a function.

This is multiple shooting with one implicit Runge-Kutta step, of order four, from each node to the
next (Hargraves and Paris, 1987). It is stable at any step, so a long interval may span fast modes
that have died out. Within an interval, the states are cubic and the controls are linear.
"""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import ModelError
from jaxsim.backends.host_function import HostFunction
from jaxsim.optimize.trajectory import constraints as named
from jaxsim.optimize.trajectory.constraints import MINIMAX, ConstraintRows, Row, worst_violations
from jaxsim.optimize.trajectory.nlp.elements import SmoothElement
from jaxsim.optimize.trajectory.nlp.nonlinear_program import ElementFamily
from jaxsim.optimize.trajectory.probing import Rates, fastest_modes, is_angle, node_scales
from jaxsim.optimize.trajectory.problem import TIME
from jaxsim.optimize.trajectory.traced_problem import Form, ProblemTracer
from jaxsim.optimize.trajectory.transcription import (
    REFINEMENT,
    GridErrors,
    Solved,
    Transcription,
    between_nodes,
    even_positions,
    linear_at,
)
from jaxsim.optimize.trajectory.unknowns import Course, leg_weights, times_at

_RK4_STAGES = ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6))  # the time and the weight
_WORST_FRACTIONS = (0.2113, 0.7887)  # where in an interval the cubic's slope is furthest off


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
            rows.add(f"bounds of {name}", point[name], state.bounds)
        return rows, []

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


def _cubic(before: Any, after: Any, slope_before: Any, slope_after: Any, fraction: Any) -> Any:
    """Return the cubic with these ends, and these slopes per interval."""
    rest = 1 - fraction
    blend, bulge = fraction**2 * (1 + 2 * rest), fraction * rest
    return (
        before + blend * (after - before) + bulge * (rest * slope_before - fraction * slope_after)
    )


class Collocation(Transcription):
    def __init__(self, form: Form, substeps: int) -> None:
        super().__init__(form, substeps)
        self._rates, self._path, self._slopes, self._waypoints = form.functions
        self._states, names = len(form.states), len(form.names)
        # At a node, the solver itself keeps the states within their bounds.
        bounds = {f"bounds of {name}" for name in form.states}
        self._on_node = sum(row.name not in bounds for row in self._path.rows)
        # Linear controls can't meet an equality between the nodes too.
        self._between = [i for i, row in enumerate(self._path.rows) if not row.is_equality]
        self._point_sizes = (1, names, form.shared, form.constants)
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
        """Return an interval's defects, its other constraints, and its running cost."""
        count, names, legs = self._states, len(self.form.names), self.form.legs
        before, after, shared = w[:names], w[names : 2 * names], w[2 * names :]
        start, seconds = (data[:-1].reshape(2, legs) * shared[:legs]).sum(axis=1)
        chord = after[:count] - before[:count]

        def call(function: Any, fraction: float, node: jax.Array) -> jax.Array:
            return function.call((start + fraction * seconds)[None], node, shared, constants)

        def node_at(fraction: float) -> jax.Array:
            states = _cubic(before[:count], after[:count], slopes[0], slopes[1], fraction)
            controls = (1 - fraction) * before[count:] + fraction * after[count:]
            return jnp.concatenate([states, controls])

        first, last = (seconds * call(self._rates, *end) for end in ((0.0, before), (1.0, after)))
        slopes = [first[:-1], last[:-1]]
        if may_be_straight:
            slopes = [chord + data[-1] * (slope - chord) for slope in slopes]
        nodes = {x: node_at(x) for x in (0.5, *np.arange(1, self.substeps) / self.substeps)}
        change = (first + last) / 6 + (2 / 3 * seconds) * call(self._rates, 0.5, nodes[0.5])
        rows = [change[:-1] - chord]
        if self._path.rows:
            rows.append(call(self._path, 0.0, before)[: self._on_node])
            fractions = np.arange(1, self.substeps) / self.substeps
            found = (call(self._path, x, nodes[x]) for x in fractions)
            rows += [values[i : i + 1] for values in found for i in self._between]
        if self._slopes.rows:
            rows.append(self._slopes.call((after - before)[count:] / seconds, constants))
        return jnp.concatenate([*rows, change[-1:]])

    @cached_property
    def _host_rates(self) -> HostFunction:
        return HostFunction(lambda *x: [self._rates.call(*x)], self._point_sizes)

    @cached_property
    def _host_path(self) -> HostFunction:
        return HostFunction(lambda *x: [self._path.call(*x)], self._point_sizes)

    @cached_property
    def _host_tangent(self) -> HostFunction:
        def tangent(*x: Any) -> list[Any]:
            return [jax.jvp(self._rates.call, x[:4], x[4:])[1]]

        return HostFunction(tangent, 2 * self._point_sizes)

    def _points(self, places: np.ndarray, course: Course, constants: np.ndarray) -> list:
        """Return the arguments of a function of points, for nodes at these places."""
        times = times_at(places, course.shared[: self.form.legs])
        return [times[None], course.nodes, course.shared[:, None], constants[:, None]]

    def node_scales(
        self,
        guess: Course,
        scales: Course,
        bounds: list[Course],
        grid: np.ndarray,
        constants: np.ndarray,
    ) -> np.ndarray:
        duration = guess.shared[: self.form.legs].sum(axis=0)
        rates = self._rates_along(guess, grid, constants)
        return node_scales(rates, guess.nodes, scales.nodes, bounds, duration)

    def _rates_along(self, guess: Course, grid: np.ndarray, constants: np.ndarray) -> Rates:
        times, _, *shared = self._points(grid, guess, constants)
        return lambda nodes: self._host_rates(times, nodes, *shared)[0][:-1]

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
        rates, controls = (
            self._rates_along(guess, grid, constants),
            range(self._states, len(guess.nodes)),
        )
        return [index for index in controls if is_angle(rates, guess.nodes, index)]

    def peak(self, guess: Course, grid: np.ndarray, constants: np.ndarray) -> np.ndarray:
        (values,) = self._host_path(*self._points(grid, guess, constants))
        return values[[row.name == MINIMAX for row in self._path.rows]].max(axis=(0, 1))

    def nodes_at(
        self,
        solved: Solved,
        positions: np.ndarray,
        tangents: tuple[Course, np.ndarray] | None = None,
    ) -> np.ndarray:
        count, nodes = self._states, solved.course.nodes
        points = self._points(solved.grid, solved.course, solved.program.numbers.constants)

        def slopes(times: np.ndarray, rates: np.ndarray) -> np.ndarray:
            start, end, _ = between_nodes(times, positions)
            return (end - start) * np.stack(between_nodes(rates[:count], positions)[:2])

        (rates,) = self._host_rates(*points)
        if tangents:  # the cubic is linear in its ends and slopes
            changes, nodes = self._points(solved.grid, *tangents), tangents[0].nodes
            (turns,) = self._host_tangent(*points, *changes)
            both = slopes(changes[0], rates) + slopes(points[0], np.nan_to_num(turns))
        else:
            both = slopes(points[0], rates)
        before, after, fraction = between_nodes(nodes[:count], positions)
        states = np.where(
            fraction % 1,
            _cubic(before, after, both[0], both[1], fraction),
            linear_at(nodes[:count], positions),
        )
        return np.vstack([states, linear_at(nodes[count:], positions)])

    def samples(
        self, solved: Solved, count: int, tangents: tuple[Course, np.ndarray] | None = None
    ) -> dict[str, np.ndarray]:
        positions = even_positions(solved.grid, count)
        legs = (tangents[0] if tangents else solved.course).shared[: self.form.legs]
        nodes = zip(self.form.names, self.nodes_at(solved, positions, tangents), strict=True)
        return {TIME: times_at(linear_at(solved.grid, positions), legs)} | dict(nodes)

    def _local_errors(self, solved: Solved) -> np.ndarray:
        """Return how far each interval's end is from where finer steps of RK4 take its start.

        RK4 diverges on a stiff interval, so the cubic's own residual caps each error.
        """
        (nodes, _), count, numbers = solved.course, self._states, solved.program.numbers
        times, _, *shared = self._points(solved.grid, solved.course, numbers.constants)
        seconds, controls = np.diff(times, axis=1), nodes[count:]

        def slope(states: np.ndarray, fraction: float) -> np.ndarray:
            between = (1 - fraction) * controls[:, :-1] + fraction * controls[:, 1:]
            point = times[:, :-1] + fraction * seconds, np.vstack([states[:count], between])
            return seconds * self._host_rates(*point, *shared)[0]

        start, end = nodes[:count, :-1], nodes[:count, 1:]
        first, last = slope(start, 0.0), slope(end, 1.0)
        cubic = start, end, first[:count], last[:count]
        cost = (first[-1] + 4 * slope(_cubic(*cubic, 0.5), 0.5)[-1] + last[-1]) / 6
        residual, gauss = np.zeros_like(start), 0.0
        for x in _WORST_FRACTIONS:
            own = 6 * x * (1 - x) * (end - start) + (1 - x) * (1 - 3 * x) * cubic[2]
            found = slope(_cubic(*cubic, x), x)
            residual += abs(own + x * (3 * x - 2) * cubic[3] - found[:count])
            gauss += found[-1] / 2
        states = start
        for step in range(REFINEMENT):
            rate, total = first, states
            for offset, weight in _RK4_STAGES:
                if step or offset:
                    rate = slope(
                        states + offset / REFINEMENT * rate[:count], (step + offset) / REFINEMENT
                    )
                total = total + weight / REFINEMENT * rate[:count]
            states = total
        scales = self._state_sizes(solved)
        cap = 2 * scales * np.nan_to_num(residual / scales, nan=1.0).max(axis=0)
        return np.vstack([np.fmax(np.fmin(states - end, cap), -cap), (gauss - cost)[None]])

    def _state_sizes(self, solved: Solved) -> np.ndarray:
        """Return the range of each state, against which its error is judged."""
        scales, states = solved.program.numbers.scales, solved.course.nodes[: self._states]
        return np.fmax(np.ptp(states, axis=1), 1e-2 * scales[: self._states])[:, None]

    def _fine_path(self, solved: Solved, drift: np.ndarray | None = None) -> np.ndarray:
        """Return the path constraints at finer samples, with the nodes moved by ``drift``."""
        positions = even_positions(solved.grid, REFINEMENT * self.substeps * (len(solved.grid) - 1))
        if not self._path.rows:
            return np.zeros((0, len(positions), solved.grid.shape[1]))
        nodes = self.nodes_at(solved, positions)
        if drift is not None:
            nodes[: self._states] += linear_at(drift, positions)
        course, constants = solved.course._replace(nodes=nodes), solved.program.numbers.constants
        return self._host_path(*self._points(linear_at(solved.grid, positions), course, constants))[
            0
        ]

    def errors(self, solved: Solved) -> GridErrors:
        program, count, rows = solved.program, self._states, self._path.rows
        cost_size = solved.optimum.cost_size * program.cost_scale
        sizes = np.vstack([self._state_sizes(solved), cost_size[None, None]])
        excess = self._fine_path(solved)[:, :-1]
        excess[[row.is_equality for row in rows]] = abs(excess[[row.is_equality for row in rows]])
        shape = len(rows), len(solved.grid) - 1, REFINEMENT * self.substeps, len(cost_size)
        scales = [*program.numbers.value_scales[0][count : count + self._on_node]]
        for row in rows[self._on_node :]:
            state = self.form.states.index(row.name.removeprefix("bounds of "))
            scales.append(sizes[state].repeat(shape[1], axis=0))
        excess = excess.reshape(shape).max(axis=2) / np.reshape(scales, (*shape[:2], shape[3]))
        return GridErrors(abs(self._local_errors(solved)) / sizes, excess.max(axis=0, initial=0.0))

    def flown(self, solved: Solved) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Carry each interval's error forward through the linearised dynamics."""
        form, count, program, (nodes, shared) = (
            self.form,
            self._states,
            solved.program,
            solved.course,
        )
        zeros = np.zeros_like(solved.optimum.multipliers)
        defects = program.linearize(solved.optimum.point.z, zeros, zeros, 0.0).jacobians[0][:count]
        defects = np.nan_to_num(np.moveaxis(defects, (0, 1), (2, 3)), posinf=0.0, neginf=0.0)
        by_end = defects[..., len(form.names) :][..., :count] - 1e-14 * np.eye(count)
        transitions = np.linalg.solve(by_end, -defects[..., :count])
        drifts = [np.zeros((shared.shape[1], count))]
        for transition, error in zip(
            transitions, self._local_errors(solved)[:-1].T.swapaxes(0, 1), strict=True
        ):
            drifts.append(np.einsum("bij,bj->bi", transition, drifts[-1]) + error)
        drift = np.transpose(drifts, (2, 0, 1))

        moved = Course(np.vstack([nodes[:count] + drift, nodes[count:]]), shared)
        (_, (family, at, _)) = program.families_at(moved.vector / program.numbers.scales)
        low, high = (
            Course.of(x, solved.grid, len(nodes)).nodes
            for x in (program.numbers.low, program.numbers.high)
        )
        beyond = np.maximum(low - moved.nodes, moved.nodes - high)[:, -1]
        finals = [
            ([Row(f"final {x}", False)], beyond[[form.states.index(x)]]) for x in form.fixed_ends
        ]
        parts = [
            (self.rows[1], family.element.values(at)),
            (self._path.rows, self._fine_path(solved, drift)),
            *finals,
        ]
        return worst_violations(parts), (abs(drift) / self._state_sizes(solved)).max(axis=(0, 1))
