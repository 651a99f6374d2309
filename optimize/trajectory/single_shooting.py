"""Single shooting for an aircraft: one ordinary flight, frame by frame.

Multiple shooting would need about fifty unknowns at each node for the control system's states, and
an autopilot keeps single shooting well conditioned.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Case, State
from jaxsim.backends.loop import Values
from jaxsim.core.slots import STATUS
from jaxsim.graph.ops import wrapped
from jaxsim.optimize.trajectory.multiple_shooting import REFINEMENT
from jaxsim.optimize.trajectory.nlp.nonlinear_program import ConstraintRows, ElementFamily
from jaxsim.optimize.trajectory.problem import TIME, Flown, Point, Problem, Variable, ends
from jaxsim.optimize.trajectory.transcription import (
    Resimulation,
    Transcription,
    UnknownArrays,
    violations,
)
from jaxsim.parsers.names import period_of
from jaxsim.simulation.run import as_floats
from jaxsim.simulation.user_functions import Lookup, find_reads

_SAMPLE_SECONDS = 0.1


def _within_case(problem: Problem) -> Problem:
    """Return the problem with its case's seconds as the duration's upper bound, if it has none."""
    case, duration = problem.dynamics, problem.duration
    if not (isinstance(case, Case) and isinstance(duration, Variable)):
        return problem
    low, high = ends(duration.bounds)
    bounds = (0.0 if low is None else low, case.seconds if high is None else high)
    return replace(problem, duration=replace(duration, bounds=bounds))


class SingleShooting(Transcription):
    """Transcription by single shooting.

    With several starts, inequalities hold for each start, and equalities and costs apply to the
    mean.
    """

    is_nonsmooth = True

    def __init__(self, problem: Problem, intervals: int, substeps: int) -> None:
        super().__init__(problem := _within_case(problem), intervals, substeps)
        flown = problem.dynamics
        assert isinstance(flown, Case | Flown)
        self._flown, aircraft = flown, flown.aircraft
        for name in () if callable(flown.start) else problem.parameters:
            if name.startswith("ic/"):
                raise ValueError(f"{name} can't move a fixed start; give Flown a start function")
        longest = ends(getattr(problem.duration, "bounds", problem.duration))[1]
        if not isinstance(longest, int | float) or not math.isfinite(longest):
            raise ValueError(
                "with an aircraft, the duration needs a finite upper bound that isn't traced"
            )
        self._every = max(round(_SAMPLE_SECONDS / aircraft.dt), 1)
        self._frames = self._every * (math.ceil(1.01 * longest / aircraft.dt / self._every) + 1)

        def call_all(read: Callable[[str], jax.Array]) -> None:
            node, shared = jnp.zeros(len(self.names)), jnp.zeros(len(self.shared))
            point: Any = Lookup(self.point(shared[0], node, shared), read)
            self.on_path(point, shared), self.at_ends(point, point), self.end_cost(point, shared)
            for number in range(self.legs - 1):
                self.at_waypoint(number, point)
            if problem.running_cost:
                problem.running_cost(point)

        names = [*flown.record, *find_reads(call_all)]
        self._read = {name: aircraft.model.readable(name) for name in names}

    def families(self) -> list[ElementFamily]:
        everything = np.append(self.nodes.ravel(), self.shared)
        return [ElementFamily(lambda w, _: self._evaluate(w, self.substeps)[:2], everything[None])]

    def _samples(self, w: jax.Array, substeps: int) -> tuple[dict[str, jax.Array], jax.Array]:
        """Fly ``w``. Return the samples by time and start, and whether no flight stopped."""
        aircraft, shared = self._flown.aircraft, w[self.shared]
        node_times, parameters = self.node_times(shared[: self.legs]), self.parameters(shared)
        fractions = np.arange(self.intervals * substeps + 1) / substeps
        times = jnp.interp(fractions, np.arange(self.intervals + 1.0), node_times)
        controls = dict(zip(self.names, w[self.nodes].T, strict=True))
        inputs = self._interpolate_controls(controls, shared[: self.legs])
        params = {name: x for name, x in parameters.items() if not name.startswith("ic/")}
        case = self._case(inputs, params, parameters)
        starts = case.start
        if not jnp.shape(starts.values[STATUS]):
            starts = jax.tree.map(lambda x: jnp.asarray(x)[None], starts)

        def fly(start: State, number: jax.Array) -> tuple[dict[str, jax.Array], jax.Array]:
            # Each start meets its own gusts.
            key = (
                jax.random.key(number) if case.key is None else jax.random.fold_in(case.key, number)
            )
            own, names = replace(case, start=start, key=key), self._read.values()
            flight, rest = own.fly(names, self._every), own.at_rest(names)
            fraction, sample = jnp.modf(times / (self._every * aircraft.dt))
            found = {}
            for name, spelling in self._read.items():
                record = jnp.append(rest[spelling], flight[spelling])
                before, after = record[sample.astype(int)], record[sample.astype(int) + 1]
                found[name] = before + fraction * wrapped(after - before, period_of(spelling))
            return found, flight.stop_time - flight.first_frame * aircraft.dt > times[-1]

        found, is_flying = jax.vmap(fly, out_axes=(1, 0))(
            starts, jnp.arange(len(starts.values[STATUS]))
        )
        common = {TIME: times} | {n: jnp.interp(times, node_times, x) for n, x in controls.items()}
        shape = (len(times), len(is_flying))
        return found | {
            n: jnp.broadcast_to(x[:, None], shape) for n, x in common.items()
        }, is_flying.all()

    def _case(self, controls: Values, params: Values, parameters: Values) -> Case:
        """Return the flight of these controls and parameters. Its start may be a batch."""
        given, seconds = self._flown, self._frames * self._flown.aircraft.dt
        if isinstance(given, Flown):
            start = given.start(Point(parameters)) if callable(given.start) else given.start
            copies = {n: controls[x] if isinstance(x, str) else x for n, x in given.inputs.items()}
            inputs = controls | copies
            return Case(given.aircraft, start, seconds, params, inputs, engine=given.engine)
        frames = np.arange(self._frames).clip(max=given.frames - 1)
        own = {n: x[frames] if x.shape else x for n, x in as_floats(given.inputs).items()}
        params = {**given.params, **params}
        return replace(given, seconds=seconds, params=params, inputs=own | controls)

    def _interpolate_controls(
        self, controls: dict[str, jax.Array], legs: jax.Array
    ) -> dict[str, Any]:
        """Return each control at the middle of every frame.

        Nodes are evenly spaced within a leg, so no search is needed.
        """
        middles = (np.arange(self._frames) + 0.5) * self._flown.aircraft.dt
        leg_starts = jnp.cumsum(legs) - legs
        position: Any = self.per_leg * sum(
            ((middles - b) / x).clip(0, 1) for b, x in zip(leg_starts, legs, strict=True)
        )
        node = jnp.minimum(position.astype(int), self.intervals - 1)
        return {n: x[node] + (position - node) * jnp.diff(x)[node] for n, x in controls.items()}

    def _evaluate(
        self, w: jax.Array, substeps: int
    ) -> tuple[jax.Array, ConstraintRows, dict[str, jax.Array]]:
        """Return the cost, constraints and samples of ``w``. The cost is NaN if a flight stops."""
        shared, rows = w[self.shared], ConstraintRows()
        samples, is_flying = self._samples(w, substeps)
        waypoints = jax.tree.map(lambda x: x[:: self.per_leg * substeps], samples)

        def add(constraints: Callable[..., list[tuple[str, Any, Any]]], *given: Any) -> None:
            """Add constraints. The arrays of ``given`` have the starts on their last axis."""
            spans: list[tuple[str, Any]] = []

            def values(*each: dict[str, jax.Array]) -> list[Any]:
                found = constraints(*each)
                spans[:] = [(name, span) for name, _, span in found]
                return [value for _, value, _ in found]

            for value, (name, span) in zip(
                self._map_points(values, shared, *given), spans, strict=True
            ):
                low, high = ends(span)
                rows.add(
                    name, value.mean(axis=given[0][TIME].ndim - 1) if low is high else value, span
                )

        def waypoint(number: int) -> dict[str, jax.Array]:
            return {name: x[number] for name, x in waypoints.items()}

        # No control can change the first sample.
        add(lambda point: self.on_path(point, shared), {n: x[1:] for n, x in samples.items()})
        add(self.at_ends, waypoint(0), waypoint(-1))
        for number in range(self.legs - 1):
            add(lambda point, n=number: self.at_waypoint(n, point), waypoint(number + 1))
        times = samples[TIME][::substeps, 0]
        self.add_rates(rows, jnp.diff(w[self.nodes], axis=0), jnp.diff(times))

        cost = self._map_points(
            lambda last: self.end_cost(last, shared), shared, waypoint(-1)
        ).mean()
        if self.problem.running_cost:
            rates = self._map_points(self.problem.running_cost, shared, samples).mean(axis=1)
            cost += jnp.trapezoid(rates, samples[TIME][:, 0])
        return jnp.where(is_flying, cost, jnp.nan), rows, samples

    def _map_points(self, function: Callable[..., Any], shared: jax.Array, *given: Any) -> Any:
        """Map a function of points over every sample and start."""

        def of_points(*each: dict[str, jax.Array]) -> Any:
            return function(*(Point(x | self.parameters(shared)) for x in each))

        mapped: Any = of_points
        for _ in range(given[0][TIME].ndim):
            mapped = jax.vmap(mapped)
        return mapped(*given)

    def scales_and_peaks(
        self, nodes: UnknownArrays, shared: UnknownArrays
    ) -> tuple[Any, jax.Array]:
        if not self.problem.minimax_cost:
            return nodes.scale, jnp.zeros(())
        w = jnp.concatenate([nodes.guess.ravel(), shared.guess, jnp.zeros(1)])
        samples, _ = self._samples(w, self.substeps)
        return nodes.scale, self._map_points(self.problem.minimax_cost, shared.guess, samples)

    def resimulate(self, w: jax.Array, scales: jax.Array) -> Resimulation:
        """Evaluate the constraints on a finer grid.

        The frames are the model itself, so there is no integration error to measure.
        """
        _, rows, samples = self._evaluate(w, REFINEMENT * self.substeps)
        common = (TIME, *self.names)
        points = {
            name: x[::REFINEMENT, 0] if name in common or x.shape[1] == 1 else x[::REFINEMENT].T
            for name, x in samples.items()
        }
        found = violations(rows.names, rows.is_equality, rows.array())
        return Resimulation(points, found, jnp.zeros(()), jnp.zeros(()))
