"""Flies a batch of cases, each with its own numbers, loop gains and delays, and measures them."""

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
from jaxsim.optimize.tuning.sampling import Drawing, Drawn, Fly
from jaxsim.parsers.names import canonical
from jaxsim.simulation.user_functions import BoundFunction

_LOOP_GAINS = ("kp", "ki", "kd", "gain")
SAMPLES_SHOWN = 1800


@dataclass(frozen=True)
class Robustness:
    gain_spread: float
    delay: float
    stretch: float
    loops: Sequence[str] | None


class Outcome(NamedTuple):
    """Of each flight. The goals are on the last axis of ``measured``."""

    terms: Any  # the elements of its cost, over the case's own seconds
    later: Any  # the whole cost of the rest of a longer flight, for as many seconds
    measured: Measured
    status: Any
    counts: Any  # false for a case that has no trim, even with the original numbers
    final: State | None
    shown: Traces | None
    choice: Choice  # the back end that flew the batch

    @property
    def cost(self) -> Any:
        return self.terms.sum(axis=-1) + self.later


class Trials:
    """``values`` have a row of numbers for each of the ``keys``."""

    def __init__(
        self,
        fly: Fly,
        space: Space,
        goals: Sequence[Goal],
        robustness: Robustness,
        keys: jax.Array,
    ) -> None:
        self._fly, self._space, self.goals, self._robustness = fly, space, goals, robustness
        self.lanes = len(keys)
        self.draw = Drawing(fly, space, keys)
        self.case = self.draw.case
        self._long = jax.jit(partial(self._outcome, is_long=True, is_check=True))
        self._forward = jax.jit(self._with_pull_back, static_argnums=2)
        self._backward = jax.jit(lambda pull_back, weights: pull_back(weights))
        self.loops, self.spread_loops = self._find_loops()
        self._margin_loops = [
            goal.loops(self.case.aircraft, self.loops)
            for goal in goals
            if isinstance(goal, MarginGoal) and self.case
        ]

    def check(self, values: np.ndarray, keys: jax.Array) -> Outcome:
        """The longer flights, with what a report shows of them."""
        return self._finish(self._long(values, self.draw(values, keys)))

    def run(
        self, values: np.ndarray, drawn: Drawn, is_long: bool = False
    ) -> tuple[Outcome, Callable[..., np.ndarray]]:
        """And what takes weights on each flight's cost and guides to its slopes by its numbers."""
        outcome, pull_back = self._forward(values, drawn, is_long)

        def slopes(*weights: np.ndarray) -> np.ndarray:
            given = tuple(weight.astype(outcome.later.dtype) for weight in weights)
            direct, by_moving = self._backward(pull_back, given)
            return np.asarray(direct) + self.draw.slopes(values, drawn.keys, by_moving)

        return self._finish(outcome), slopes

    def run_all(
        self, values: np.ndarray, keys: jax.Array
    ) -> tuple[Outcome, Callable[..., np.ndarray]]:
        """With one row of numbers for all."""
        rows = np.tile(values, (len(keys), 1))
        return self.run(rows, self.draw(rows, keys))

    def costs_and_guides(
        self, values: jax.Array, drawn: Drawn, is_long: bool
    ) -> tuple[jax.Array, jax.Array]:
        """For use within JAX's transforms."""
        outcome = self._outcome(values, self.draw.again(values, drawn), is_long)
        return outcome.cost, outcome.measured.guide

    def margins(self, final: State | None, loops: Sequence[str]) -> dict[str, Margins]:
        assert self.case and final
        return margins(self.case.aircraft, final, loops)

    def _find_loops(self) -> tuple[list[str], list[str]]:
        """Those that are reported, and those that are flown with another gain and a delay."""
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

    def _with_pull_back(
        self, values: jax.Array, drawn: Drawn, is_long: bool
    ) -> tuple[Outcome, Any]:
        def flown(values: jax.Array, moving: list[jax.Array]) -> tuple[Any, Outcome]:
            outcome = self._outcome(values, self.draw.with_moving(drawn, moving), is_long)
            return (outcome.cost, outcome.measured.guide), outcome

        _, pull_back, outcome = jax.vjp(flown, values, self.draw.moving(drawn), has_aux=True)
        return outcome, pull_back

    def _outcome(
        self, values: jax.Array, drawn: Drawn, is_long: bool, is_check: bool = False
    ) -> Outcome:
        fly = partial(self._fly_case, is_long, is_check) if drawn.case else self._fly_own
        flights, later, rest = jax.vmap(fly)(values, drawn)
        interval = flights.dt * flights.every
        seconds = drawn.case.seconds if drawn.case else interval * flights.samples
        has_trim = ~is_trim_failure(flights.status)
        records = {name: flights[name] for name in rest}
        traces, zero = Traces(records, rest, has_trim, interval, seconds), jnp.zeros(len(values))
        each = [
            goal.measure(traces) if isinstance(goal, SignalGoal) else Measured(zero, zero, zero)
            for goal in self.goals
        ]
        measured = Measured(*jnp.array(each).reshape(-1, 3, len(values)).transpose(1, 2, 0))
        stride = max(flights.samples // SAMPLES_SHOWN, 1)
        few = {name: x[:, stride - 1 :: stride] for name, x in records.items()}
        terms = flights.cost.reshape(len(values), -1)
        # Scoring has its own price for a flight that never flew, which keeps the means finite.
        never_flew = flights.stopped & jnp.isposinf(terms).all(axis=1)
        return Outcome(
            terms=jnp.where(never_flew[:, None], 0.0, terms),
            later=jnp.where(never_flew, 0.0, later),
            measured=measured,
            status=flights.status,
            counts=has_trim | drawn.had_trim,
            final=flights.final if drawn.case and (is_check or self._margin_loops) else None,
            shown=replace(traces, records=few, interval=interval * stride) if is_check else None,
            choice=flights.choice,
        )

    @property
    def _signals(self) -> list[str]:
        return [name for goal in self.goals if isinstance(goal, SignalGoal) for name in goal.reads]

    def _fly_case(
        self, is_long: bool, is_check: bool, values: jax.Array, drawn: Drawn
    ) -> tuple[Any, ...]:
        assert drawn.case
        params, how = self._space.named(values), self._robustness
        own = {name: params[name] for name in drawn.handed_on}
        case = replace(drawn.case, params={**drawn.case.params, **own})
        signals = self._signals
        if is_check and isinstance(case.cost, BoundFunction):
            signals += [n for n, _ in case.cost.traced.reads if n not in (TIME, FRAME_NUMBER)]
        rest = case.at_rest(map(case.aircraft.model.readable, signals))
        shares = jax.random.uniform(jax.random.split(drawn.keys)[1], (len(self.spread_loops), 2))
        shares = jnp.clip(
            1.5 * shares - 0.25, 0.0, 1.0
        )  # a third lie at the ends, where trouble is
        changes = {
            loop: (how.gain_spread ** (2 * gain - 1), how.delay * delay)
            for loop, (gain, delay) in zip(self.spread_loops, shares, strict=True)
        }
        is_longer = is_long and round(case.frames * how.stretch) > case.frames
        case = _lengthened(case, how.stretch) if is_longer else case
        every = 1 if self._signals else max(case.frames // SAMPLES_SHOWN, 1)
        flight = perturbed(case, changes, how.delay).fly(signals, every)
        later = jnp.zeros(())
        if is_longer and case.cost:
            flight, later = replace(flight, cost=flight.cost[:-1]), flight.cost[-1]
        return flight, later, rest

    def _fly_own(self, values: jax.Array, drawn: Drawn) -> tuple[Any, ...]:
        """Of a flight that ``fly`` makes itself, only the numbers can be changed."""
        params, (case_key, shift_key) = self._space.named(values), jax.random.split(drawn.keys)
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
        """In NumPy, and with the margins, which no transform can take."""
        outcome = jax.tree.map(np.array, outcome)
        if self._margin_loops:
            wanted = [*self.loops, *(loop for loops in self._margin_loops for loop in loops)]
            found = self.margins(outcome.final, wanted)
            goals = ((i, goal) for i, goal in enumerate(self.goals) if isinstance(goal, MarginGoal))
            for (place, goal), loops in zip(goals, self._margin_loops, strict=True):
                columns = goal.measure([found[loop] for loop in loops])
                for part, column in zip(outcome.measured, columns, strict=True):
                    part[:, place] = column
        return outcome


def _lengthened(case: Case, stretch: float) -> Case:
    """The inputs hold their last values. One more element of the cost takes all that follows."""
    more, cost = round(case.frames * stretch) - case.frames, case.cost
    end = case.start.values.get(FRAMES, 0.0) + case.frames

    def split(p: Properties) -> jax.Array:
        assert cost
        terms, is_later = jnp.ravel(cost(p)), p[FRAME_NUMBER] > end
        later = jnp.where(is_later, terms.sum() * (case.frames / more), 0.0)
        return jnp.append(jnp.where(is_later, 0.0, terms), later)

    inputs = {
        n: jnp.pad(x, (0, more), "edge") if jnp.shape(x) else x for n, x in case.inputs.items()
    }
    seconds = (case.frames + more) * case.aircraft.dt
    return replace(case, seconds=seconds, inputs=inputs, cost=split if cost else None)
