"""Batches of flights with dispersed parameters, loop gains and delays, and their measurements."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Case, Flight, Margins, Properties, State, margins
from jaxsim.analysis.feedback import check_loops, last_in_line, loops_of, perturbed
from jaxsim.backends.choice import Choice
from jaxsim.core.clock import FRAME_NUMBER, TIME
from jaxsim.core.slots import FRAMES
from jaxsim.core.status import is_trim_failure
from jaxsim.optimize.goals.goal import Goal, MarginGoal, Measured, SignalGoal, Traces
from jaxsim.optimize.parameter_space import Space
from jaxsim.optimize.tuning.sampling import CaseSampler, Fly, SampledCases
from jaxsim.parsers.names import canonical
from jaxsim.simulation.user_functions import BoundFunction

_LOOP_GAINS = ("kp", "ki", "kd", "gain")
PLOT_SAMPLES = 1800


@dataclass(frozen=True)
class Robustness:
    """The arguments of ``tune`` that disperse and lengthen the flights."""

    gain_spread: float
    delay: float
    stretch: float
    loops: Sequence[str] | None


class Outcome(NamedTuple):
    """The results of a batch, with a row for each flight.

    Attributes:
        terms: the elements of the cost, over the case's own seconds.
        later: the total cost of a longer flight's extension, scaled to the case's own seconds.
        measured: the goals' measurements, with the goals on the last axis.
        status: the flight's ``Status``.
        counts: whether the case counts in the score. It is false for a case that has no trim even
            with the original parameters.
        final: the final state, if margins are needed.
        shown: the downsampled traces for the report, in a validation.
        choice: the back end that flew the batch.
    """

    terms: Any
    later: Any
    measured: Measured
    status: Any
    counts: Any
    final: State | None
    shown: Traces | None
    choice: Choice

    @property
    def cost(self) -> Any:
        return self.terms.sum(axis=-1) + self.later


class Rollouts:
    """The compiled flights of a tuning run. ``values`` has a row of parameters for each flight."""

    def __init__(
        self,
        fly: Fly,
        space: Space,
        goals: Sequence[Goal],
        robustness: Robustness,
        keys: jax.Array,
    ) -> None:
        self._fly, self._space, self.goals, self._robustness = fly, space, goals, robustness
        self.batch_size = len(keys)
        self.sample = CaseSampler(fly, space, keys)
        self.case = self.sample.case
        self._validate = jax.jit(partial(self._outcome, is_long=True, is_check=True))
        self._forward = jax.jit(self._outcome_and_vjp, static_argnums=2)
        self._backward = jax.jit(lambda vjp, weights: vjp(weights))
        self.loops, self.spread_loops = self._find_loops()
        self._margin_loops = [
            goal.loops(self.case.aircraft, self.loops)
            for goal in goals
            if isinstance(goal, MarginGoal) and self.case
        ]

    def validate(self, values: np.ndarray, keys: jax.Array) -> Outcome:
        """Fly the longer validation flights, and keep the traces for the report."""
        return self._finish(self._validate(values, self.sample(values, keys)))

    def run(
        self, values: np.ndarray, sampled: SampledCases, is_long: bool = False
    ) -> tuple[Outcome, Callable[..., np.ndarray]]:
        """Fly the batch. Return the outcome and its VJP.

        The VJP takes weights on each flight's cost and surrogates, and returns each flight's
        gradient with respect to its parameters.
        """
        outcome, vjp = self._forward(values, sampled, is_long)

        def gradients(*weights: np.ndarray) -> np.ndarray:
            given = tuple(weight.astype(outcome.later.dtype) for weight in weights)
            direct, cotangents = self._backward(vjp, given)
            return np.asarray(direct) + self.sample.parameter_gradients(
                values, sampled.keys, cotangents
            )

        return self._finish(outcome), gradients

    def run_shared(
        self, values: np.ndarray, keys: jax.Array
    ) -> tuple[Outcome, Callable[..., np.ndarray]]:
        """Do as ``run`` does, with the same parameter values for every flight."""
        rows = np.tile(values, (len(keys), 1))
        return self.run(rows, self.sample(rows, keys))

    def costs_and_surrogates(
        self, values: jax.Array, sampled: SampledCases, is_long: bool
    ) -> tuple[jax.Array, jax.Array]:
        """Return each flight's cost and surrogates. This works under JAX's transforms."""
        outcome = self._outcome(values, self.sample.resample(values, sampled), is_long)
        return outcome.cost, outcome.measured.surrogate

    def margins(self, final: State | None, loops: Sequence[str]) -> dict[str, Margins]:
        assert self.case and final
        return margins(self.case.aircraft, final, loops)

    def _find_loops(self) -> tuple[list[str], list[str]]:
        """Return the loops to report, and the loops whose gain and delay are dispersed."""
        named = self._robustness.loops
        if not self.case:
            if named or any(isinstance(goal, MarginGoal) for goal in self.goals):
                raise TypeError("loops and margins need a function that returns a jaxsim.Case")
            return [], []
        aircraft = self.case.aircraft
        if named is not None:
            return (check_loops(aircraft.model, named),) * 2
        loops = loops_of(aircraft.model, self._space.names)
        return loops, last_in_line(aircraft.model, loops)

    def _outcome_and_vjp(
        self, values: jax.Array, sampled: SampledCases, is_long: bool
    ) -> tuple[Outcome, Any]:
        def flown(values: jax.Array, dependent: list[jax.Array]) -> tuple[Any, Outcome]:
            outcome = self._outcome(values, self.sample.with_dependent(sampled, dependent), is_long)
            return (outcome.cost, outcome.measured.surrogate), outcome

        _, vjp, outcome = jax.vjp(flown, values, self.sample.dependent(sampled), has_aux=True)
        return outcome, vjp

    def _outcome(
        self, values: jax.Array, sampled: SampledCases, is_long: bool, is_check: bool = False
    ) -> Outcome:
        fly = partial(self._fly_case, is_long, is_check) if sampled.case else self._fly_user_flight
        flights, later, rest = jax.vmap(fly)(values, sampled)
        interval = flights.dt * flights.every
        seconds = sampled.case.seconds if sampled.case else interval * flights.samples
        has_trim = ~is_trim_failure(flights.status)
        records = {name: flights[name] for name in rest}
        traces, zero = Traces(records, rest, has_trim, interval, seconds), jnp.zeros(len(values))
        each = [
            goal.measure(traces) if isinstance(goal, SignalGoal) else Measured(zero, zero, zero)
            for goal in self.goals
        ]
        measured = Measured(*jnp.array(each).reshape(-1, 3, len(values)).transpose(1, 2, 0))
        stride = max(flights.samples // PLOT_SAMPLES, 1)
        downsampled = {name: x[:, stride - 1 :: stride] for name, x in records.items()}
        terms = flights.cost.reshape(len(values), -1)
        # Scoring applies its own penalty to a flight that never flew, which keeps the means finite.
        never_flew = flights.stopped & jnp.isposinf(terms).all(axis=1)
        return Outcome(
            terms=jnp.where(never_flew[:, None], 0.0, terms),
            later=jnp.where(never_flew, 0.0, later),
            measured=measured,
            status=flights.status,
            counts=has_trim | sampled.had_trim,
            final=flights.final if sampled.case and (is_check or self._margin_loops) else None,
            shown=replace(traces, records=downsampled, interval=interval * stride)
            if is_check
            else None,
            choice=flights.choice,
        )

    @property
    def _signals(self) -> list[str]:
        return [name for goal in self.goals if isinstance(goal, SignalGoal) for name in goal.reads]

    def _fly_case(
        self, is_long: bool, is_check: bool, values: jax.Array, sampled: SampledCases
    ) -> tuple[Any, ...]:
        """Fly one dispersed case. Return the flight, its later cost and its initial signals."""
        assert sampled.case
        params, robustness = self._space.named(values), self._robustness
        forwarded_params = {name: params[name] for name in sampled.forwarded}
        case = replace(sampled.case, params={**sampled.case.params, **forwarded_params})
        signals = self._signals
        if is_check and isinstance(case.cost, BoundFunction):
            signals += [n for n, _ in case.cost.traced.reads if n not in (TIME, FRAME_NUMBER)]
        rest = case.at_rest(map(case.aircraft.model.readable, signals))
        fractions = jax.random.uniform(
            jax.random.split(sampled.keys)[1], (len(self.spread_loops), 2)
        )
        # Put a third of the samples at the ends of the range, where instability is likeliest.
        fractions = jnp.clip(1.5 * fractions - 0.25, 0.0, 1.0)
        changes = {
            loop: (robustness.gain_spread ** (2 * gain - 1), robustness.delay * delay)
            for loop, (gain, delay) in zip(self.spread_loops, fractions, strict=True)
        }
        is_longer = is_long and round(case.frames * robustness.stretch) > case.frames
        case = _lengthened(case, robustness.stretch) if is_longer else case
        every = 1 if self._signals else max(case.frames // PLOT_SAMPLES, 1)
        flight = perturbed(case, changes, robustness.delay).fly(signals, every)
        later = jnp.zeros(())
        if is_longer and case.cost:
            flight, later = replace(flight, cost=flight.cost[:-1]), flight.cost[-1]
        return flight, later, rest

    def _fly_user_flight(self, values: jax.Array, sampled: SampledCases) -> tuple[Any, ...]:
        """Call a ``fly`` that returns a ``Flight``. Only its parameters can be dispersed."""
        params, (case_key, shift_key) = self._space.named(values), jax.random.split(sampled.keys)
        keys = self._space.keys
        owners = sorted({key.owner for key in keys})
        shifts = jax.random.uniform(shift_key, (len(owners),), minval=-1)
        log_spread = math.log(self._robustness.gain_spread)
        for name, key in zip(self._space.names, keys, strict=True):
            if key.kind in _LOOP_GAINS:
                params[name] *= jnp.exp(shifts[owners.index(key.owner)] * log_spread)
        flight = self._fly(params, case_key)
        if not isinstance(flight, Flight):
            raise TypeError(
                f"fly must return a jaxsim.Case or a Flight, not {type(flight).__name__}"
            )
        rest = {canonical(n) or n: flight[n][0] for n in (*self._signals, *flight.records)}
        return flight, jnp.zeros(()), rest

    def _finish(self, outcome: Outcome) -> Outcome:
        """Convert the outcome to NumPy and add the margins, which JAX can't trace."""
        outcome = jax.tree.map(np.array, outcome)
        if self._margin_loops:
            wanted = [*self.loops, *(loop for loops in self._margin_loops for loop in loops)]
            found = self.margins(outcome.final, wanted)
            goals = ((i, goal) for i, goal in enumerate(self.goals) if isinstance(goal, MarginGoal))
            for (index, goal), loops in zip(goals, self._margin_loops, strict=True):
                columns = goal.measure([found[loop] for loop in loops])
                for part, column in zip(outcome.measured, columns, strict=True):
                    part[:, index] = column
        return outcome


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
