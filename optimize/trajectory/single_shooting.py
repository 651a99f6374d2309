"""Single shooting, for a loaded aircraft: one flight, frame by frame, on the usual engines.

Its controls' memory would make a node of fifty numbers, and an autopilot keeps it well posed.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Case, State
from jaxsim.core.frame import STATUS
from jaxsim.graph.ops import wrapped
from jaxsim.optimize.trajectory.multiple_shooting import FINER
from jaxsim.optimize.trajectory.nlp.nonlinear_program import Family, Rows
from jaxsim.optimize.trajectory.problem import TIME, Flown, Point, Problem, ends
from jaxsim.optimize.trajectory.transcription import (
    Reflight,
    Transcription,
    UnknownArrays,
    violations,
)
from jaxsim.parsers.names import period_of

_SAMPLE_SECONDS = 0.1


class _Noting(Point):
    """Notes the properties that the problem's functions read."""

    def __init__(self, known: Point, read: dict[str, None]) -> None:
        super().__init__(known)
        self._read = read

    def __missing__(self, name: str) -> Any:
        self._read[name] = None
        return jnp.zeros(())


class SingleShooting(Transcription):
    """With several starts, inequalities hold for each, and equalities and costs for their mean."""

    is_rough = True

    def __init__(self, problem: Problem, intervals: int, substeps: int) -> None:
        super().__init__(problem, intervals, substeps)
        assert isinstance(problem.dynamics, Flown)
        self._flown = problem.dynamics
        longest = ends(getattr(problem.duration, "bounds", problem.duration))[1]
        if not isinstance(longest, int | float) or not math.isfinite(longest):
            raise ValueError(
                "with an aircraft, the duration needs a plain number for its upper bound"
            )
        aircraft, read = self._flown.aircraft, dict.fromkeys(self._flown.record)
        self._every = max(round(_SAMPLE_SECONDS / aircraft.dt), 1)
        self._frames = self._every * (math.ceil(1.01 * longest / aircraft.dt / self._every) + 1)

        def note(node: jax.Array, shared: jax.Array) -> None:
            point = _Noting(self.point(shared[0], node, shared), read)
            self.on_path(point, shared), self.at_ends(point, point), self.end_cost(point, shared)
            for number in range(self.legs - 1):
                self.at_waypoint(number, point)
            if problem.running_cost:
                problem.running_cost(point)

        jax.eval_shape(note, jnp.zeros(len(self.names)), jnp.zeros(len(self.shared)))
        self._read = {name: aircraft.readable(name) for name in read}

    def families(self) -> list[Family]:
        everything = np.append(self.nodes.ravel(), self.shared)
        return [Family(lambda w, _: self._judge(w, self.substeps)[:2], everything[None])]

    def _samples(self, w: jax.Array, substeps: int) -> tuple[dict[str, jax.Array], jax.Array]:
        """By sample and by start; and whether every aircraft was still flying at the end."""
        flown, aircraft, shared = self._flown, self._flown.aircraft, w[self.shared]
        node_times, parameters = self.node_times(shared[: self.legs]), self.parameters(shared)
        shares = np.arange(self.intervals * substeps + 1) / substeps
        times = jnp.interp(shares, np.arange(self.intervals + 1.0), node_times)
        controls = dict(zip(self.names, w[self.nodes].T, strict=True))
        inputs = self._ramps(controls, shared[: self.legs])
        inputs |= {n: inputs[x] if isinstance(x, str) else x for n, x in flown.inputs.items()}
        params = {name: x for name, x in parameters.items() if not name.startswith("ic/")}
        starts = flown.start(Point(parameters)) if callable(flown.start) else flown.start
        if not jnp.shape(starts.values[STATUS]):
            starts = jax.tree.map(lambda x: jnp.asarray(x)[None], starts)

        def fly(start: State, number: jax.Array) -> tuple[dict[str, jax.Array], jax.Array]:
            seconds, key = self._frames * aircraft.dt, jax.random.key(number)  # its own gusts
            case = Case(aircraft, start, seconds, params, inputs, key=key, engine=flown.engine)
            flight, rest = (
                case.fly(self._read.values(), self._every),
                case.at_rest(self._read.values()),
            )
            share, sample = jnp.modf(times / (self._every * aircraft.dt))
            found = {}
            for name, spelling in self._read.items():
                record = jnp.append(rest[spelling], flight[spelling])
                before, after = record[sample.astype(int)], record[sample.astype(int) + 1]
                found[name] = before + share * wrapped(after - before, period_of(spelling))
            return found, flight.stop_time - flight.first_frame * aircraft.dt > times[-1]

        found, flies = jax.vmap(fly, out_axes=(1, 0))(
            starts, jnp.arange(len(starts.values[STATUS]))
        )
        common = {TIME: times} | {n: jnp.interp(times, node_times, x) for n, x in controls.items()}
        shape = (len(times), len(flies))
        return found | {
            n: jnp.broadcast_to(x[:, None], shape) for n, x in common.items()
        }, flies.all()

    def _ramps(self, controls: dict[str, jax.Array], legs: jax.Array) -> dict[str, Any]:
        """Each control in the middle of every frame. Nodes are even within a leg: no search."""
        middles = (np.arange(self._frames) + 0.5) * self._flown.aircraft.dt
        begins = jnp.cumsum(legs) - legs
        place: Any = self.per_leg * sum(
            ((middles - b) / x).clip(0, 1) for b, x in zip(begins, legs, strict=True)
        )
        node = jnp.minimum(place.astype(int), self.intervals - 1)
        return {n: x[node] + (place - node) * jnp.diff(x)[node] for n, x in controls.items()}

    def _judge(self, w: jax.Array, substeps: int) -> tuple[jax.Array, Rows, dict[str, jax.Array]]:
        shared, rows = w[self.shared], Rows()
        samples, flies = self._samples(w, substeps)
        marks = jax.tree.map(lambda x: x[:: self.per_leg * substeps], samples)

        def add(constraints: Callable[..., list[tuple[str, Any, Any]]], *given: Any) -> None:
            """``given`` have their starts on the last axis, after any samples."""
            spans: list[tuple[str, Any]] = []

            def values(*each: dict[str, jax.Array]) -> list[Any]:
                found = constraints(*each)
                spans[:] = [(name, span) for name, _, span in found]
                return [value for _, value, _ in found]

            for value, (name, span) in zip(self._each(values, shared, *given), spans, strict=True):
                low, high = ends(span)
                rows.add(
                    name, value.mean(axis=given[0][TIME].ndim - 1) if low is high else value, span
                )

        def mark(number: int) -> dict[str, jax.Array]:
            return {name: x[number] for name, x in marks.items()}

        # No control can change the first sample.
        add(lambda point: self.on_path(point, shared), {n: x[1:] for n, x in samples.items()})
        add(self.at_ends, mark(0), mark(-1))
        for number in range(self.legs - 1):
            add(lambda point, n=number: self.at_waypoint(n, point), mark(number + 1))
        times = samples[TIME][::substeps, 0]
        self.add_rates(rows, jnp.diff(w[self.nodes], axis=0), jnp.diff(times))

        cost = self._each(lambda last: self.end_cost(last, shared), shared, mark(-1)).mean()
        if self.problem.running_cost:
            rates = self._each(self.problem.running_cost, shared, samples).mean(axis=1)
            cost += jnp.trapezoid(rates, samples[TIME][:, 0])
        return jnp.where(flies, cost, jnp.nan), rows, samples

    def _each(self, function: Callable[..., Any], shared: jax.Array, *given: Any) -> Any:
        def of_points(*each: dict[str, jax.Array]) -> Any:
            return function(*(Point(x | self.parameters(shared)) for x in each))

        mapped: Any = of_points
        for _ in range(given[0][TIME].ndim):
            mapped = jax.vmap(mapped)
        return mapped(*given)

    def complete(self, nodes: UnknownArrays, shared: UnknownArrays) -> tuple[Any, jax.Array]:
        if not self.problem.minimax_cost:
            return nodes.scale, jnp.zeros(())
        w = jnp.concatenate([nodes.guess.ravel(), shared.guess, jnp.zeros(1)])
        samples, _ = self._samples(w, self.substeps)
        return nodes.scale, self._each(self.problem.minimax_cost, shared.guess, samples)

    def refly(self, w: jax.Array, scales: jax.Array) -> Reflight:
        """Its frames are the model itself, so only the constraints have a finer grid to meet."""
        _, rows, samples = self._judge(w, FINER * self.substeps)
        common = (TIME, *self.names)
        points = {
            name: x[::FINER, 0] if name in common or x.shape[1] == 1 else x[::FINER].T
            for name, x in samples.items()
        }
        found = violations(rows.names, rows.is_equality, rows.array())
        return Reflight(points, found, jnp.zeros(()), jnp.zeros(()))
