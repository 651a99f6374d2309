"""Measures goals while a case flies from trim, with reducers in place of traces.

A goal that needs hindsight is measured on its signals' traces instead. Those are an oscillation,
and a step response whose last target isn't known before the flight.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxsim import Aircraft, Case, Flight, Properties
from jaxsim.airframe.run_settings import TERMINATE
from jaxsim.core.clock import FRAME_NUMBER
from jaxsim.graph.ops import wrapped
from jaxsim.optimize.goals import at_event, limit, step_response
from jaxsim.optimize.goals.at_event import AtEvent
from jaxsim.optimize.goals.goal import Measured, SignalGoal, Traces, end_times
from jaxsim.optimize.goals.limit import Limit
from jaxsim.optimize.goals.norms import Effort, NormGoal, Rate, Rejection, Tracking
from jaxsim.optimize.goals.step_response import Overshoot, Settling, StepResponse
from jaxsim.simulation.reducers import Final, Kept, Maximum, Minimum, Reducer, Rms, frame_window


class FlownGoals(NamedTuple):
    """One flight, with each goal's measurement, and the size of each step response's step."""

    flight: Flight
    measured: list[Measured]
    steps: list[jax.Array]


class _Plan(NamedTuple):
    reducers: list[Reducer]
    finish: Callable[..., Measured]  # a function of the reducers' results


@dataclass(frozen=True)
class _Start:
    """What is known of a case before it flies."""

    case: Case
    rest: Mapping[str, jax.Array]
    largest_step: Any

    def __getitem__(self, name: str) -> jax.Array:
        return self.rest[self.case.aircraft.model.readable(name)]


class GoalMeter:
    """Flies a case, and measures goals on it. ``timed`` names the inputs that change in flight."""

    def __init__(
        self, aircraft: Aircraft, goals: Sequence[SignalGoal], timed: Collection[str] = ()
    ) -> None:
        model, self.goals = aircraft.model, goals
        self.signals = sorted({model.readable(name) for goal in goals for name in goal.reads})
        unforeseen = {*model.flight_written, *model.layout.derived}
        if TERMINATE in (*model.flight_written, *timed):  # the flight may end before its last step
            unforeseen.update(map(model.readable, timed))

        def needs_traces(goal: SignalGoal) -> bool:
            targets = map(model.readable, goal.reads[1:] if isinstance(goal, StepResponse) else ())
            return type(goal) not in _PLANS or not unforeseen.isdisjoint(targets)

        self._on_traces = [goal for goal in goals if needs_traces(goal)]
        self.traced = sorted({model.readable(n) for goal in self._on_traces for n in goal.reads})

    def fly(self, case: Case, largest_steps: Any) -> FlownGoals:
        """Fly one case. ``largest_steps`` has the batch's largest step for each goal."""
        rest = case.at_rest(self.signals) if self.signals else {}
        plans = {
            index: _PLANS[type(goal)](goal, _Start(case, rest, largest_steps[index]))
            for index, goal in enumerate(self.goals)
            if goal not in self._on_traces
        }
        own = {f"goal {i}.{j}": x for i, plan in plans.items() for j, x in enumerate(plan.reducers)}
        record = [*case.record, *self.traced]
        flight = replace(case, reducers={**case.reducers, **own}).fly(
            record, 1 if self.traced else case.every
        )
        measured, steps = [], []
        for index, goal in enumerate(self.goals):
            step: Any = 0.0
            if plan := plans.get(index):
                results = [flight.reduced[f"goal {index}.{j}"] for j, _ in enumerate(plan.reducers)]
                measured.append(plan.finish(*results))
                step = abs(results[0][0]) if isinstance(goal, StepResponse) else step
            else:
                traces = _traces(flight, rest, {goal.label: largest_steps[index]})
                measured.append(Measured(*(x[0] for x in goal.measure(traces))))
                step = goal.largest_step(traces, jnp) if isinstance(goal, StepResponse) else step
            steps.append(jnp.nan_to_num(step))
        stride = case.every // flight.every
        flight = replace(
            flight,
            records={name: flight[name][stride - 1 :: stride] for name in case.record},
            every=case.every,
            samples=case.frames // case.every,
            reduced={name: flight.reduced[name] for name in case.reducers},
        )
        return FlownGoals(flight, measured, steps)


def _traces(flight: Flight, rest: Mapping[str, Any], largest_steps: Mapping[str, Any]) -> Traces:
    records, rest, ends = jax.tree.map(
        lambda x: jnp.asarray(x)[None], (flight.records, rest, end_times(flight))
    )
    seconds = flight.dt * flight.samples
    return Traces(records, rest, jnp.ones(1, bool), flight.dt, seconds, largest_steps, ends)


def _norm(goal: NormGoal, start: _Start) -> _Plan:
    dt, readable = start.case.aircraft.dt, start.case.aircraft.model.readable

    def quantity(p: Properties) -> jax.Array:
        """Return the goal's quantity on a trace of just this frame."""
        before = start[goal.signal]
        if isinstance(goal, Rate):
            previous = p[goal.signal] - p.rate(goal.signal) * dt
            before = jnp.where(p[FRAME_NUMBER] > 1, previous, before)
        records = {readable(name): p[name].reshape(1, 1) for name in goal.reads}
        rest = {readable(goal.signal): jnp.reshape(before, 1)}
        return abs(goal.quantity(Traces(records, rest, None, dt, dt)).reshape(()))

    kind = Maximum if goal.peak else Rms
    return _Plan([kind(quantity, after=goal.after, until=goal.until)], goal.scaled)


def _limit(goal: Limit, start: _Start) -> _Plan:
    def signal(p: Properties) -> jax.Array:
        return limit.unwrapped(goal, p[goal.signal], start[goal.signal])

    return _Plan(
        [kind(signal, after=goal.after, until=goal.until) for kind in (Minimum, Maximum)],
        lambda low, high: limit.from_extremes(goal, low, high, start[goal.signal]),
    )


def _at_event(goal: AtEvent, start: _Start) -> _Plan:
    def finish(count: Any, value: Any, earlier: Any = 0.0) -> Measured:
        return at_event.from_firing(goal, value, count > jnp.nan_to_num(earlier))

    last: list[Reducer] = [Final(name, until=goal.until) for name in goal.reads]
    return _Plan([*last, Final(goal.reads[0], until=goal.after)] if goal.after else last, finish)


class _FirstAndExtremes(Reducer):
    """The first, the smallest and the largest value."""

    initial = (0.0, math.inf, -math.inf)

    def update(self, memory: Kept, value: jax.Array, time: jax.Array) -> Kept:
        first, low, high = memory
        return (
            jnp.where(low > high, value, first),
            jnp.minimum(low, value),
            jnp.maximum(high, value),
        )

    def result(self, memory: Kept, frames: jax.Array, dt: float) -> Any:
        return memory


@dataclass(frozen=True, kw_only=True)
class _LeavingBand(Reducer):
    """The first error; the last time outside the band; and the errors late and last, in bands.

    Its signal is the error, and the batch's largest step.
    """

    goal: Settling
    deadline: float

    initial = (0.0, 0.0, 0.0, -1.0)

    def update(self, memory: Kept, value: jax.Array, time: jax.Array) -> Kept:
        (error, largest), (first, outside, late, bands) = value, memory
        first = jnp.where(bands < 0, error, first)
        size = step_response.step_size(self.goal, first, largest)
        bands = abs(error) / step_response.settling_band(self.goal, size)
        late = jnp.maximum(late, jnp.where(time > self.deadline, bands, 0.0))
        return first, jnp.where(bands <= 1, outside, time), late, bands

    def result(self, memory: Kept, frames: jax.Array, dt: float) -> Any:
        return memory


def _last_frame(goal: SignalGoal, case: Case) -> int:
    return int(min(frame_window(Final("", until=goal.until), case.aircraft.dt)[1], case.frames))


def _error(goal: StepResponse, start: _Start) -> Callable[[Properties], jax.Array]:
    """Return a function that gives the error from the target's last value."""
    target: Any = goal.target
    if isinstance(target, str):
        model = start.case.aircraft.model
        given = model.settings(start.case.inputs).get(model.readable(target), start[target])
        target = given[_last_frame(goal, start.case) - 1] if jnp.ndim(given) else given
    return lambda p: wrapped(p[goal.signal] - target, goal.period)


def _overshoot(goal: Overshoot, start: _Start) -> _Plan:
    def finish(found: Kept) -> Measured:
        first, low, high = found
        size = step_response.step_size(goal, first, start.largest_step)
        peak = jnp.where(first > 0, -low, high) / size
        # The value is zero for every response that stays short of its target, but this isn't.
        return step_response.from_peak(goal, peak)._replace(surrogate=100 * peak / goal.at_most)

    error = _error(goal, start)
    return _Plan([_FirstAndExtremes(error, after=goal.after, until=goal.until)], finish)


def _settling(goal: Settling, start: _Start) -> _Plan:
    dt, error = start.case.aircraft.dt, _error(goal, start)

    def finish(found: Kept) -> Measured:
        _, outside, late, bands = found
        # A flight that has ended stays where it was.
        outside = jnp.where(bands > 1, _last_frame(goal, start.case) * dt, outside)
        seconds = jnp.maximum(outside - goal.after, 0.0)
        return step_response.from_settling(goal, seconds, jnp.maximum(late, bands))

    reducer = _LeavingBand(
        lambda p: jnp.stack([error(p), start.largest_step]),
        after=goal.after,
        until=goal.until,
        goal=goal,
        deadline=goal.after + goal.at_most + dt / 100,
    )
    return _Plan([reducer], finish)


_PLANS: dict[type, Callable[[Any, _Start], _Plan]] = {
    **dict.fromkeys((Tracking, Rejection, Effort, Rate), _norm),
    Limit: _limit,
    AtEvent: _at_event,
    Overshoot: _overshoot,
    Settling: _settling,
}
