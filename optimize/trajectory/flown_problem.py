"""An aircraft's problem as one function of the controls' nodes: an ordinary flight, sampled."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Case, State
from jaxsim.backends.loop import Values
from jaxsim.core.slots import STATUS
from jaxsim.graph.ops import wrapped
from jaxsim.optimize.trajectory import constraints as named
from jaxsim.optimize.trajectory.constraints import ConstraintRows, Named
from jaxsim.optimize.trajectory.problem import TIME, Flown, Point, Problem, Variable, ends
from jaxsim.optimize.trajectory.traced_problem import Form, ProblemTracer
from jaxsim.optimize.trajectory.transcription import REFINEMENT
from jaxsim.optimize.trajectory.unknowns import leg_weights
from jaxsim.parsers.names import period_of
from jaxsim.simulation.run import as_floats
from jaxsim.simulation.user_functions import Lookup, find_reads

_SAMPLE_SECONDS = 0.1


def trace_flight(problem: Problem, intervals: int, samples: int) -> tuple[ProblemTracer, Form]:
    """Trace the functions that ``SingleShooting`` needs, for the finest grid that it may use."""
    tracer, records = ProblemTracer(_within_case(problem)), {}
    flown = _FlownProblem(tracer.problem, intervals)

    def values(w: jax.Array) -> tuple[ConstraintRows, list]:
        cost, rows, _ = flown.evaluate(w, samples)
        return rows, [cost]

    def finely(w: jax.Array) -> tuple[ConstraintRows, list]:
        _, rows, found = flown.evaluate(w, REFINEMENT * samples)
        own = {name: x for name, x in found.items() if name not in (TIME, *problem.controls)}
        records.update({name: x.shape[1] for name, x in own.items()})
        return rows, [x[::REFINEMENT].T for x in own.values()]

    for function in (values, finely):
        tracer.trace(
            function, np.zeros((intervals + 1) * len(problem.controls) + len(tracer.shared))
        )
    return tracer, tracer.form(records)


def _within_case(problem: Problem) -> Problem:
    """Return the problem with its case's seconds as the duration's upper bound, if it has none."""
    case, duration = problem.dynamics, problem.duration
    if not (isinstance(case, Case) and isinstance(duration, Variable)):
        return problem
    low, high = ends(duration.bounds)
    bounds = (0.0 if low is None else low, case.seconds if high is None else high)
    return replace(problem, duration=replace(duration, bounds=bounds))


def _even_times(legs: jax.Array, count: int) -> jax.Array:
    """Return the times that divide each leg evenly, into ``count`` steps in all."""
    return legs @ leg_weights(np.linspace(0, len(legs), count + 1), len(legs))


class _FlownProblem:
    """With several starts, inequalities hold for each, and equalities and costs for their mean."""

    def __init__(self, problem: Problem, intervals: int) -> None:
        self._problem, self._intervals = problem, intervals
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
            zeros = jnp.zeros(len(problem.controls) + problem.legs + len(problem.parameters))
            point: Any = Lookup(named.point_of(problem, zeros[0], zeros, zeros), read)
            named.on_path(problem, point, zeros)
            named.at_ends(problem, point, point)
            named.end_cost(problem, point, zeros)
            for number in range(problem.legs - 1):
                named.at_waypoint(problem, number, point)
            if problem.running_cost:
                problem.running_cost(point)

        names = [*flown.record, *find_reads(call_all)]
        self._read = {name: aircraft.model.readable(name) for name in names}

    def _split(self, w: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Return each control's nodes, and the shared unknowns."""
        shape = self._intervals + 1, len(self._problem.controls)
        return w[: math.prod(shape)].reshape(shape).T, w[math.prod(shape) :]

    def _samples(self, w: jax.Array, count: int) -> tuple[dict[str, jax.Array], jax.Array]:
        """Fly ``w``. Return the samples by time and start, and whether no flight stopped."""
        aircraft, problem, (nodes, shared) = self._flown.aircraft, self._problem, self._split(w)
        legs, parameters = shared[: problem.legs], named.parameters_of(problem, shared)
        node_times, times = _even_times(legs, self._intervals), _even_times(legs, count)
        controls = dict(zip(problem.controls, nodes, strict=True))
        inputs = self._interpolate_controls(controls, legs)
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
        position: Any = (
            self._intervals
            / len(legs)
            * sum(((middles - b) / x).clip(0, 1) for b, x in zip(leg_starts, legs, strict=True))
        )
        node = jnp.minimum(position.astype(int), self._intervals - 1)
        return {n: x[node] + (position - node) * jnp.diff(x)[node] for n, x in controls.items()}

    def evaluate(
        self, w: jax.Array, count: int
    ) -> tuple[jax.Array, ConstraintRows, dict[str, jax.Array]]:
        """Return the cost, the constraints and ``count`` steps of samples.

        The cost is NaN if a flight stops.
        """
        problem, rows, (nodes, shared) = self._problem, ConstraintRows(), self._split(w)
        samples, is_flying = self._samples(w, count)
        waypoints = jax.tree.map(lambda x: x[:: count // problem.legs], samples)

        def add(constraints: Callable[..., Named], *given: Any) -> None:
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
        add(
            lambda point: named.on_path(problem, point, shared),
            {n: x[1:] for n, x in samples.items()},
        )
        add(partial(named.at_ends, problem), waypoint(0), waypoint(-1))
        for number in range(problem.legs - 1):
            add(partial(named.at_waypoint, problem, number), waypoint(number + 1))
        seconds = jnp.diff(_even_times(shared[: problem.legs], self._intervals))
        for constraint in named.on_rates(problem, jnp.diff(nodes) / seconds):
            rows.add(*constraint)

        cost = self._map_points(
            lambda last: named.end_cost(problem, last, shared), shared, waypoint(-1)
        ).mean()
        if problem.running_cost:
            rates = self._map_points(problem.running_cost, shared, samples).mean(axis=1)
            cost += jnp.trapezoid(rates, samples[TIME][:, 0])
        return jnp.where(is_flying, cost, jnp.nan), rows, samples

    def _map_points(self, function: Callable[..., Any], shared: jax.Array, *given: Any) -> Any:
        """Map a function of points over every sample and start."""

        def of_points(*each: dict[str, jax.Array]) -> Any:
            return function(*(Point(x | named.parameters_of(self._problem, shared)) for x in each))

        mapped: Any = of_points
        for _ in range(given[0][TIME].ndim):
            mapped = jax.vmap(mapped)
        return mapped(*given)
