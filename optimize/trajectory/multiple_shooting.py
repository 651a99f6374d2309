"""Multiple shooting, for dynamics that are a function: RK4 from each node to the next."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsim import ModelError
from jaxsim.optimize.trajectory.nlp.nonlinear_program import Family, Rows
from jaxsim.optimize.trajectory.problem import Point, Problem
from jaxsim.optimize.trajectory.transcription import (
    Reflight,
    Transcription,
    UnknownArrays,
    violations,
)

FINER = 4
_STAGES = np.array([[0.0, 0.5, 0.5, 1.0], [1 / 6, 1 / 3, 1 / 3, 1 / 6]]).T  # times, and weights


class MultipleShooting(Transcription):
    is_rough = False

    def __init__(self, problem: Problem, intervals: int, substeps: int, finer: int) -> None:
        """Each substep is integrated in ``finer`` parts."""
        super().__init__(problem, intervals, substeps)
        self._finer = finer

    @property
    def _states(self) -> int:
        return len(self.problem.states)

    def families(self) -> list[Family]:
        nodes, count = self.nodes, self._states
        shared = np.tile(self.shared, (self.intervals, 1))
        within = np.hstack([nodes[:-1], nodes[1:, count:], shared])
        marks = np.append(nodes[:: self.per_leg].ravel(), self.shared)
        return [Family(self._interval, within, nodes[1:, :count]), Family(self._marks, marks[None])]

    def _rates(self, point: Point) -> jax.Array:
        """Of the states, and then of the running cost."""
        rates, states = self.problem.dynamics(point), self.problem.states  # type: ignore[operator]
        if not isinstance(rates, Mapping) or rates.keys() != states.keys():
            raise ModelError(
                f"the dynamics must give a dict with a rate for each of {', '.join(states)}"
            )
        running = self.problem.running_cost(point) if self.problem.running_cost else 0.0
        return jnp.array([*(rates[name] for name in states), running], float)

    def _fly(
        self, x: jax.Array, controls: jax.Array, number: Any, shared: jax.Array, substeps: int
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """One interval: the last states and the cost, and the time and node of each substep."""
        times, substeps = self.node_times(shared[: self.legs]), substeps * self._finer
        start, h = times[number], (times[number + 1] - times[number]) / substeps

        def node(x: jax.Array, steps: Any) -> jax.Array:
            return jnp.append(x[:-1], controls[0] + steps / substeps * (controls[1] - controls[0]))

        def substep(x: jax.Array, done: Any) -> tuple[jax.Array, Any]:
            def stage(so_far: tuple[jax.Array, jax.Array], shares: Any) -> tuple[Any, None]:
                (rate, total), (ahead, weight) = so_far, shares
                there = node(x + ahead * h * rate, done + ahead)
                rate = self._rates(self.point(start + (done + ahead) * h, there, shared))
                return (rate, total + weight * h * rate), None

            # A loop over the stages compiles the dynamics once, and not four times.
            (_, after), _ = lax.scan(stage, (jnp.zeros_like(x), x), _STAGES)
            return after, (start + done * h, node(x, done))

        last, (at, nodes) = lax.scan(substep, jnp.append(x, 0.0), np.arange(substeps, dtype=float))
        return last, at[:: self._finer], nodes[:: self._finer]

    def _add_path(self, rows: Rows, times: jax.Array, nodes: jax.Array, shared: jax.Array) -> None:
        spans: list[tuple[str, Any]] = []

        def values(time: jax.Array, node: jax.Array) -> list[Any]:
            found = self.on_path(self.point(time, node, shared), shared)
            spans[:] = [(name, span) for name, _, span in found]
            return [value for _, value, _ in found]

        for value, (name, span) in zip(jax.vmap(values)(times, nodes), spans, strict=True):
            rows.add(name, value, span)

    def _add_bounds(self, rows: Rows, nodes: jax.Array) -> None:
        for place, (name, state) in enumerate(self.problem.states.items()):
            rows.add(f"bounds of {name}", nodes[:, place], state.bounds)

    def _interval(self, w: jax.Array, number: jax.Array) -> tuple[jax.Array, Rows]:
        count, rows = self._states, Rows()
        x, controls, shared = jnp.split(w, [count, len(w) - len(self.shared)])
        controls = controls.reshape(2, len(self.problem.controls))
        last, times, nodes = self._fly(x, controls, number, shared, self.substeps)
        for place, name in enumerate(self.problem.states):
            rows.add(f"dynamics of {name}", last[place], 0.0)
        self._add_path(rows, times, nodes, shared)
        self._add_bounds(rows, nodes[1:])
        self.add_rates(
            rows, controls[1] - controls[0], shared[number // self.per_leg] / self.per_leg
        )
        return last[-1], rows

    def _marks(self, w: jax.Array, _: Any) -> tuple[Any, Rows]:
        """What is asked of the first node, the last, and those at waypoints."""
        nodes, shared = w[: -len(self.shared)].reshape(self.legs + 1, -1), w[-len(self.shared) :]
        times, rows = self.node_times(shared[: self.legs])[:: self.per_leg], Rows()
        first, *via, last = map(partial(self.point, shared=shared), times, nodes)
        found = [*self.at_ends(first, last), *self.on_path(last, shared)]
        found += [
            each for number, point in enumerate(via) for each in self.at_waypoint(number, point)
        ]
        for constraint in found:
            rows.add(*constraint)
        return self.end_cost(last, shared), rows

    def complete(self, nodes: UnknownArrays, shared: UnknownArrays) -> tuple[Any, jax.Array]:
        """A state's scale is how far it goes; or, where its guess is still, how far it could."""
        count, times = self._states, self.node_times(shared.guess[: self.legs])
        signs = np.random.default_rng(0).choice([-0.3, 0.3], nodes.guess.shape)
        span, size = jnp.ptp(nodes.guess, axis=0)[:count], abs(nodes.guess).max(axis=0)[:count]
        widest = jnp.max(nodes.high - nodes.low, axis=0)[:count]
        most = jnp.minimum(jnp.where(size > 0, size, jnp.inf), widest / 2)

        def along(function: Any, scale: jax.Array) -> jax.Array:
            near = jnp.clip(nodes.guess + signs * scale, nodes.low, nodes.high)
            return jax.vmap(lambda t, node: function(self.point(t, node, shared.guess)))(
                times, near
            )

        def widen(scale: jax.Array, _: Any) -> tuple[jax.Array, None]:
            reach = jnp.nan_to_num(abs(along(self._rates, scale))[:, :count], posinf=0.0).mean(0)
            found = jnp.maximum(span, jnp.minimum(reach * times[-1], most))
            return scale.at[:count].set(
                jnp.where(scale[:count] > 1e-4 * found, scale[:count], found)
            ), None

        scale, _ = lax.scan(widen, nodes.scale[0].at[:count].set(0.0), length=min(count, 4) + 1)
        scale = jnp.where(scale > 0, scale.at[:count].max(0.01 * size), nodes.scale[0])
        peaks = along(self.problem.minimax_cost or (lambda point: point["t"]), scale)
        return jnp.broadcast_to(scale, nodes.scale.shape), peaks

    def refly(self, w: jax.Array, scales: jax.Array) -> Reflight:
        count, shared, fine = self._states, w[self.shared], FINER * self.substeps
        nodes, numbers = w[self.nodes], np.arange(self.intervals)
        pairs = jnp.stack([nodes[:-1, count:], nodes[1:, count:]], axis=1)

        def interval(x: jax.Array, given: Any) -> tuple[jax.Array, Any]:
            """On from the last interval, and afresh from this one's own node."""
            own, controls, number = given
            both = jax.vmap(lambda x: self._fly(x, controls, number, shared, fine))(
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

        _, rows = self._marks(jnp.append(flown[:: self.per_leg * fine].ravel(), shared), None)
        self._add_path(rows, times, flown, shared)
        self._add_bounds(rows, flown)
        for place, (name, state) in enumerate(self.problem.states.items()):
            rows.add(f"final {name}", last[place], state.final)
        shown = jnp.vstack([own[:, ::FINER].reshape(-1, len(self.names)), nodes[-1]])
        return Reflight(
            points={"t": times[::FINER]} | dict(zip(self.names, shown.T, strict=True)),
            violations=violations(rows.names, rows.is_equality, rows.array()),
            error=errors[:, 0].max(),
            local_error=errors[:, 1].sum(axis=0).max(),
        )
