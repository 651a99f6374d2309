"""Multiple shooting for dynamics that are a function, with RK4 from each node to the next."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsim import ModelError
from jaxsim.optimize.trajectory.nlp.nonlinear_program import ConstraintRows, ElementFamily
from jaxsim.optimize.trajectory.problem import Point, Problem
from jaxsim.optimize.trajectory.transcription import (
    Resimulation,
    Transcription,
    UnknownArrays,
    violations,
)

REFINEMENT = 4
_RK4_STAGES = np.array([[0.0, 0.5, 0.5, 1.0], [1 / 6, 1 / 3, 1 / 3, 1 / 6]]).T  # time, weight


class MultipleShooting(Transcription):
    """Transcription by multiple shooting. Each substep is integrated in ``refinement`` parts."""

    is_nonsmooth = False

    def __init__(self, problem: Problem, intervals: int, substeps: int, refinement: int) -> None:
        super().__init__(problem, intervals, substeps)
        self._refinement = refinement

    @property
    def _state_count(self) -> int:
        return len(self.problem.states)

    def families(self) -> list[ElementFamily]:
        nodes, count = self.nodes, self._state_count
        shared = np.tile(self.shared, (self.intervals, 1))
        per_interval = np.hstack([nodes[:-1], nodes[1:, count:], shared])
        waypoints = np.append(nodes[:: self.per_leg].ravel(), self.shared)
        return [
            ElementFamily(self._interval, per_interval, nodes[1:, :count]),
            ElementFamily(self._waypoints, waypoints[None]),
        ]

    def _rates(self, point: Point) -> jax.Array:
        """Return the states' rates of change, followed by the running cost."""
        rates, states = self.problem.dynamics(point), self.problem.states  # type: ignore[operator]
        if not isinstance(rates, Mapping) or rates.keys() != states.keys():
            raise ModelError(
                f"the dynamics must give a dict with a rate for each of {', '.join(states)}"
            )
        running = self.problem.running_cost(point) if self.problem.running_cost else 0.0
        return jnp.array([*(rates[name] for name in states), running], float)

    def _integrate(
        self, x: jax.Array, controls: jax.Array, number: Any, shared: jax.Array, substeps: int
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Integrate one interval.

        Return the final states and cost, and the time and node of each substep.
        """
        times, substeps = self.node_times(shared[: self.legs]), substeps * self._refinement
        start, h = times[number], (times[number + 1] - times[number]) / substeps

        def node(x: jax.Array, steps: Any) -> jax.Array:
            return jnp.append(x[:-1], controls[0] + steps / substeps * (controls[1] - controls[0]))

        def substep(x: jax.Array, done: Any) -> tuple[jax.Array, Any]:
            def stage(carry: tuple[jax.Array, jax.Array], coefficients: Any) -> tuple[Any, None]:
                (rate, total), (offset, weight) = carry, coefficients
                stage_node = node(x + offset * h * rate, done + offset)
                rate = self._rates(self.point(start + (done + offset) * h, stage_node, shared))
                return (rate, total + weight * h * rate), None

            # A loop over the stages compiles the dynamics once, and not four times.
            (_, after), _ = lax.scan(stage, (jnp.zeros_like(x), x), _RK4_STAGES)
            return after, (start + done * h, node(x, done))

        last, (at, nodes) = lax.scan(substep, jnp.append(x, 0.0), np.arange(substeps, dtype=float))
        return last, at[:: self._refinement], nodes[:: self._refinement]

    def _add_path(
        self, rows: ConstraintRows, times: jax.Array, nodes: jax.Array, shared: jax.Array
    ) -> None:
        spans: list[tuple[str, Any]] = []

        def values(time: jax.Array, node: jax.Array) -> list[Any]:
            found = self.on_path(self.point(time, node, shared), shared)
            spans[:] = [(name, span) for name, _, span in found]
            return [value for _, value, _ in found]

        for value, (name, span) in zip(jax.vmap(values)(times, nodes), spans, strict=True):
            rows.add(name, value, span)

    def _add_bounds(self, rows: ConstraintRows, nodes: jax.Array) -> None:
        for index, (name, state) in enumerate(self.problem.states.items()):
            rows.add(f"bounds of {name}", nodes[:, index], state.bounds)

    def _interval(self, w: jax.Array, number: jax.Array) -> tuple[jax.Array, ConstraintRows]:
        count, rows = self._state_count, ConstraintRows()
        x, controls, shared = jnp.split(w, [count, len(w) - len(self.shared)])
        controls = controls.reshape(2, len(self.problem.controls))
        last, times, nodes = self._integrate(x, controls, number, shared, self.substeps)
        for index, name in enumerate(self.problem.states):
            rows.add(f"dynamics of {name}", last[index], 0.0)
        self._add_path(rows, times, nodes, shared)
        self._add_bounds(rows, nodes[1:])
        self.add_rates(
            rows, controls[1] - controls[0], shared[number // self.per_leg] / self.per_leg
        )
        return last[-1], rows

    def _waypoints(self, w: jax.Array, _: Any) -> tuple[Any, ConstraintRows]:
        """Return the terminal cost, and the constraints at the ends and at the waypoints."""
        nodes, shared = w[: -len(self.shared)].reshape(self.legs + 1, -1), w[-len(self.shared) :]
        times, rows = self.node_times(shared[: self.legs])[:: self.per_leg], ConstraintRows()
        first, *via, last = map(partial(self.point, shared=shared), times, nodes)
        found = [*self.at_ends(first, last), *self.on_path(last, shared)]
        found += [
            each for number, point in enumerate(via) for each in self.at_waypoint(number, point)
        ]
        for constraint in found:
            rows.add(*constraint)
        return self.end_cost(last, shared), rows

    def scales_and_peaks(
        self, nodes: UnknownArrays, shared: UnknownArrays
    ) -> tuple[Any, jax.Array]:
        """Return the nodes' scales, and the minimax cost along the guess.

        A state's scale is the range of its guess or, if its guess is constant, how far its rate
        could take it.
        """
        count, times = self._state_count, self.node_times(shared.guess[: self.legs])
        signs = np.random.default_rng(0).choice([-0.3, 0.3], nodes.guess.shape)
        span, size = jnp.ptp(nodes.guess, axis=0)[:count], abs(nodes.guess).max(axis=0)[:count]
        widest = jnp.max(nodes.high - nodes.low, axis=0)[:count]
        max_scale = jnp.minimum(jnp.where(size > 0, size, jnp.inf), widest / 2)

        def along(function: Any, scale: jax.Array) -> jax.Array:
            near = jnp.clip(nodes.guess + signs * scale, nodes.low, nodes.high)
            return jax.vmap(lambda t, node: function(self.point(t, node, shared.guess)))(
                times, near
            )

        def widen(scale: jax.Array, _: Any) -> tuple[jax.Array, None]:
            reach = jnp.nan_to_num(abs(along(self._rates, scale))[:, :count], posinf=0.0).mean(0)
            found = jnp.maximum(span, jnp.minimum(reach * times[-1], max_scale))
            return scale.at[:count].set(
                jnp.where(scale[:count] > 1e-4 * found, scale[:count], found)
            ), None

        scale, _ = lax.scan(widen, nodes.scale[0].at[:count].set(0.0), length=min(count, 4) + 1)
        scale = jnp.where(scale > 0, scale.at[:count].max(0.01 * size), nodes.scale[0])
        peaks = along(self.problem.minimax_cost or (lambda point: point["t"]), scale)
        return jnp.broadcast_to(scale, nodes.scale.shape), peaks

    def resimulate(self, w: jax.Array, scales: jax.Array) -> Resimulation:
        count, shared, fine = self._state_count, w[self.shared], REFINEMENT * self.substeps
        nodes, numbers = w[self.nodes], np.arange(self.intervals)
        pairs = jnp.stack([nodes[:-1, count:], nodes[1:, count:]], axis=1)

        def interval(x: jax.Array, given: Any) -> tuple[jax.Array, Any]:
            """Integrate both from the previous interval's end and from this interval's own node."""
            own, controls, number = given
            both = jax.vmap(lambda x: self._integrate(x, controls, number, shared, fine))(
                jnp.stack([x, own])
            )
            last, times, samples = both
            return last[0, :-1], (times[0], samples[0], last[:, :-1], samples[1])

        last, (times, flown, ends, own) = lax.scan(
            interval, nodes[0, :count], (nodes[:-1, :count], pairs, numbers)
        )
        times = jnp.append(times.ravel(), shared[: self.legs].sum())
        flown = jnp.vstack([flown.reshape(-1, len(self.names)), nodes[-1].at[:count].set(last)])
        errors = abs(ends - nodes[1:, None, :count]) / scales[self.nodes[0, :count]]

        _, rows = self._waypoints(jnp.append(flown[:: self.per_leg * fine].ravel(), shared), None)
        self._add_path(rows, times, flown, shared)
        self._add_bounds(rows, flown)
        for index, (name, state) in enumerate(self.problem.states.items()):
            rows.add(f"final {name}", last[index], state.final)
        shown = jnp.vstack([own[:, ::REFINEMENT].reshape(-1, len(self.names)), nodes[-1]])
        return Resimulation(
            points={"t": times[::REFINEMENT]} | dict(zip(self.names, shown.T, strict=True)),
            violations=violations(rows.names, rows.is_equality, rows.array()),
            error=errors[:, 0].max(),
            local_error=errors[:, 1].sum(axis=0).max(),
        )
