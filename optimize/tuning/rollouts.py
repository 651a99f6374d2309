"""Batches of flights, each with its own parameters, loop gains and delays, and their results."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Case, Flight, Properties
from jaxsim.airframe.run_settings import TERMINATE
from jaxsim.analysis.feedback import perturbed
from jaxsim.backends.choice import BackendChoice
from jaxsim.core.clock import FRAME_NUMBER, TIME
from jaxsim.core.slots import FRAMES
from jaxsim.core.status import Status, is_failure, is_trim_failure
from jaxsim.montecarlo.parts import in_chunks
from jaxsim.optimize.goals.goal import Goal, Measured, SignalGoal, Traces, end_times
from jaxsim.optimize.goals.step_response import StepResponse
from jaxsim.optimize.tuning.robustness import Robustness
from jaxsim.optimize.tuning.sampling import CaseSampler, SampledCases
from jaxsim.parsers.names import canonical
from jaxsim.simulation.user_functions import BoundFunction

LOOP_GAINS = ("kp", "ki", "kd", "gain")
PLOT_SAMPLES = 1800


class Flights(NamedTuple):
    """Flights to be flown, with a row for each."""

    values: np.ndarray  # the parameters
    numbers: np.ndarray  # the cases
    spread: np.ndarray  # for each dispersed loop, its gain's factor and its delay in seconds
    is_long: np.ndarray  # whether the flight is lengthened


class Outcome(NamedTuple):
    """The results of a batch, with a row for each flight.

    Attributes:
        terms: the elements of the cost, over the case's own seconds.
        later: the total cost of a longer flight's extension, scaled to the case's own seconds.
        measured: the goals' measurements, with the goals on the last axis.
        travel: how far each limited control is from the middle of its range late in a longer
            flight. It is 1 at a stop.
        status: the flight's ``Status``.
        counts: whether the case counts in the score. It is false for a case that has no trim even
            with the original parameters.
        shown: the downsampled traces of a longer flight.
        choice: the back end that flew the batch.
    """

    terms: Any
    later: Any
    measured: Measured
    travel: Any
    status: Any
    counts: Any
    shown: Traces | None
    choice: BackendChoice

    @property
    def cost(self) -> Any:
        return self.terms.sum(axis=-1) + self.later

    @property
    def stopped(self) -> np.ndarray:
        return self.counts & (is_failure(self.status) | ~np.isfinite(self.cost))

    @property
    def failed(self) -> np.ndarray:
        """Whether each flight stopped, or went without an event that a goal reads."""
        return self.stopped | (self.counts & np.isposinf(self.measured.value).any(axis=1))

    def quantities(self, xp: Any = np) -> Any:
        """Return what the tuner differentiates: the cost, the surrogates and the travels."""
        return xp.concatenate([self.cost[:, None], self.measured.surrogate, self.travel], axis=1)


class Rollouts:
    """The compiled flights of a tuning run."""

    def __init__(
        self,
        sampler: CaseSampler,
        goals: Sequence[Goal],
        robustness: Robustness,
        is_always_long: bool = False,
    ) -> None:
        self.sampler, self.goals, self.robustness = sampler, goals, robustness
        self._is_always_long = is_always_long  # one program then flies every batch
        self._signals = [n for goal in goals if isinstance(goal, SignalGoal) for n in goal.reads]
        self._step_goals = [g for g in goals if isinstance(g, StepResponse) and not g.smallest_step]
        self._largest_steps = dict.fromkeys((goal.label for goal in self._step_goals), 0.0)
        self._forward = jax.jit(self._outcome, static_argnums=3)
        self._with_vjp = jax.jit(self._outcome_and_vjp, static_argnums=3)
        self._backward = jax.jit(lambda vjp, weights: vjp(weights))

    def measure_steps(self, flights: Flights) -> None:
        """Fix what counts as a small step, so that it doesn't depend on the other flights."""
        if self._step_goals and (traces := self.fly(flights, keeps_traces=True).shown):
            self._largest_steps = {
                g.label: float(g.largest_step(traces, np)) for g in self._step_goals
            }

    def fly(self, flights: Flights, keeps_traces: bool = False) -> Outcome:
        def flown(values: np.ndarray, numbers: np.ndarray, *others: Any) -> Outcome:
            outcome = self._forward(
                values, self.sampler(values, numbers), *others, self._largest_steps
            )
            return outcome if keeps_traces else outcome._replace(shown=None)

        return self._in_chunks(flown, flights)

    def differentiate(self, flights: Flights) -> tuple[Outcome, np.ndarray]:
        """Return the outcome and its exact gradients, by flight, quantity and parameter."""

        def flown(values: np.ndarray, numbers: np.ndarray, spread: Any, is_long: bool) -> Any:
            outcome, vjp = self._with_vjp(
                values, self.sampler(values, numbers), spread, is_long, self._largest_steps
            )
            through_cases = self.sampler.sensitivities(values, numbers)
            outcome, gradients = jax.tree.map(np.asarray, outcome._replace(shown=None)), []
            for unit in np.eye(outcome.quantities().shape[1], dtype=outcome.later.dtype):
                direct, cotangents = self._backward(vjp, np.tile(unit, (len(values), 1)))
                gradients.append(np.array(direct, float))
                for index, changes in through_cases.items():
                    for change, cotangent in zip(changes, cotangents, strict=True):
                        product = np.where(change == 0, 0.0, change * np.asarray(cotangent))
                        gradients[-1][:, index] += product.reshape(len(values), -1).sum(axis=1)
            return outcome, np.stack(gradients, axis=1)

        return self._in_chunks(flown, flights)

    def _in_chunks(self, flown: Callable[..., Any], flights: Flights) -> Any:
        """Fly in chunks of one size and one length, and return the results in the given order."""
        parts, order = [], []
        for is_long in (False, True):
            own = np.flatnonzero((flights.is_long | self._is_always_long) == is_long)
            for rows in in_chunks(len(own), self.sampler.chunk):
                parts.append(flown(*(x[own[rows]] for x in flights[:3]), is_long))
                order += own[rows].tolist()
        # Short and long flights may be reported as flown by different back ends.
        columns = zip(*map(jax.tree.leaves, parts), strict=True)
        rows = np.unique(order, return_index=True)[1]
        return jax.tree.unflatten(
            jax.tree.structure(parts[0]), [np.concatenate(x)[rows] for x in columns]
        )

    def _outcome_and_vjp(
        self,
        values: jax.Array,
        sampled: SampledCases,
        spread: jax.Array,
        is_long: bool,
        steps: dict[str, Any],
    ) -> tuple[Outcome, Any]:
        def flown(values: jax.Array, dependent: list[jax.Array]) -> tuple[Any, Outcome]:
            cases = self.sampler.with_dependent(sampled, dependent)
            outcome = self._outcome(values, cases, spread, is_long, steps)
            return outcome.quantities(jnp), outcome

        _, vjp, outcome = jax.vjp(flown, values, self.sampler.dependent(sampled), has_aux=True)
        return outcome, vjp

    def _outcome(
        self,
        values: jax.Array,
        sampled: SampledCases,
        spread: jax.Array,
        is_long: bool,
        steps: dict[str, Any],
    ) -> Outcome:
        fly = partial(self._fly_case, is_long) if sampled.case else self._fly_user_flight
        flights, later, rest = jax.vmap(fly)(values, sampled, spread)
        interval = flights.dt * flights.every
        seconds = sampled.case.seconds if sampled.case else interval * flights.samples
        has_trim = ~is_trim_failure(flights.status)
        records = {name: flights[name] for name in rest}
        traces = Traces(records, rest, has_trim, interval, seconds, steps, end_times(flights))
        zero = jnp.zeros(len(values))
        each = [
            goal.measure(traces) if isinstance(goal, SignalGoal) else Measured(zero, zero, zero)
            for goal in self.goals
        ]
        measured = Measured(*jnp.array(each).reshape(-1, 3, len(values)).transpose(1, 2, 0))
        stride = max(flights.samples // PLOT_SAMPLES, 1)
        downsampled = {name: x[:, stride - 1 :: stride] for name, x in records.items()}
        shown = replace(traces, records=downsampled, interval=interval * stride, largest_steps={})
        travel = [stop.late_travel(shown) if is_long else zero for stop in self.robustness.stops]
        terms = flights.cost.reshape(len(values), -1)
        # Scoring applies its own penalty to a flight that never flew, which keeps the means finite.
        never_flew = flights.stopped & jnp.isposinf(terms).all(axis=1)
        return Outcome(
            terms=jnp.where(never_flew[:, None], 0.0, terms),
            later=jnp.where(never_flew, 0.0, later),
            measured=measured,
            travel=jnp.array(travel).reshape(-1, len(values)).T,
            status=flights.status,
            counts=has_trim | sampled.had_trim,
            shown=shown if is_long else None,
            choice=flights.choice,
        )

    def _fly_case(
        self, is_long: bool, values: jax.Array, sampled: SampledCases, spread: jax.Array
    ) -> tuple[Any, ...]:
        """Fly one case. Return the flight, its later cost and its initial signals."""
        assert sampled.case
        params, robustness = self.sampler.space.named(values), self.robustness
        case = self.sampler.with_keys(sampled.case)
        case = replace(case, params={**case.params, **{n: params[n] for n in sampled.forwarded}})
        signals = self._signals + [stop.name for stop in robustness.stops if is_long]
        if is_long and isinstance(case.cost, BoundFunction):
            signals += [n for n, _ in case.cost.traced.reads if n not in (TIME, FRAME_NUMBER)]
        rest = case.at_rest(map(case.aircraft.model.readable, signals))
        changes = {loop: (x[0], x[1]) for loop, x in zip(robustness.dispersed, spread, strict=True)}
        is_longer = is_long and round(case.frames * robustness.stretch) > case.frames
        case = _lengthened(case, robustness.stretch) if is_longer else case
        every = 1 if self._signals else max(case.frames // PLOT_SAMPLES, 1)
        flight = perturbed(case, changes, robustness.delay).fly(signals, every)
        later = jnp.zeros(())
        if is_longer and case.cost:
            flight, later = replace(flight, cost=flight.cost[:-1]), flight.cost[-1]
        return flight, later, rest

    def _fly_user_flight(
        self, values: jax.Array, sampled: SampledCases, spread: jax.Array
    ) -> tuple[Any, ...]:
        """Call a ``fly`` that returns a ``Flight``. Only its parameters can be dispersed."""
        space, dispersed = self.sampler.space, self.robustness.dispersed
        params = space.named(values)
        for name, key in zip(space.names, space.keys, strict=True):
            if key.kind in LOOP_GAINS and key.owner in dispersed:
                params[name] *= spread[dispersed.index(key.owner), 0]
        flight = self.sampler.fly(params, self.sampler.key_of(sampled.numbers))
        if not isinstance(flight, Flight):
            raise TypeError(
                f"fly must return a jaxsim.Case or a Flight, not {type(flight).__name__}"
            )
        rest = {canonical(n) or n: flight[n][0] for n in (*self._signals, *flight.records)}
        return flight, jnp.zeros(()), rest


def plan_rollouts(
    sampler: CaseSampler, goals: Sequence[Goal], robustness: Robustness, count: int
) -> Rollouts:
    """Return the rollouts. None is lengthened if an event ends all of the first ``count`` cases."""
    rules = sampler.case.aircraft.model.options.events if sampler.case else ()
    if any(each.name == TERMINATE for rule in rules for each in rule.assignments):
        rollouts = Rollouts(sampler, goals, replace(robustness, stretch=1.0), is_always_long=True)
        values, numbers = np.tile(sampler.space.original, (count, 1)), np.arange(count)
        flights = Flights(values, numbers, robustness.nominal(count), np.ones(count, bool))
        if Status.FLYING not in rollouts.fly(flights).status:
            return rollouts
    return Rollouts(sampler, goals, robustness)


def _lengthened(case: Case, stretch: float) -> Case:
    """Return the case, lengthened by the factor ``stretch``.

    The inputs hold their last values. The cost gains one element, for the whole of the extension.
    """
    extra_frames, cost = round(case.frames * stretch) - case.frames, case.cost
    end = case.start.values.get(FRAMES, 0.0) + case.frames

    def split(p: Properties) -> jax.Array:
        assert cost
        terms, is_later = jnp.ravel(cost(p)), p[FRAME_NUMBER] > end
        later = jnp.where(is_later, terms.sum() * (case.frames / extra_frames), 0.0)
        return jnp.append(jnp.where(is_later, 0.0, terms), later)

    inputs = {
        n: jnp.pad(x, (0, extra_frames), "edge") if jnp.shape(x) else x
        for n, x in case.inputs.items()
    }
    seconds = (case.frames + extra_frames) * case.aircraft.dt
    return replace(case, seconds=seconds, inputs=inputs, cost=split if cost else None)
