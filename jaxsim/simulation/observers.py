"""The observers that run beside the model in every frame: recorder, cost, controller, reducers.

An observer reads properties after the frame, and keeps state of its own in the loop's carry.
To add another kind, subclass ``Observer``, and attach it in ``Case``.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsim.backends.loop import Values
from jaxsim.core.clock import FRAME_NUMBER
from jaxsim.core.slots import STATUS, owner_of, slot_name
from jaxsim.core.status import Status
from jaxsim.events.firing import END_LATENESS
from jaxsim.graph.ops import accumulate, plus_gradient_of, wrapped
from jaxsim.model.specialise import input_name, output_name
from jaxsim.parsers.names import period_of
from jaxsim.simulation.reducers import Reducer, frame_window
from jaxsim.simulation.user_functions import (
    BoundController,
    BoundFunction,
    Reading,
    TracedFunction,
)

COST = slot_name("cost", "total")
IS_BLANK = slot_name("flight", "blank")  # 1 until a frame has filled the records

_COST_ERROR, _COST_RATE = slot_name("cost", "excess"), slot_name("cost", "rate")
_COST_CLOSURE, _CONTROLLER_CLOSURE = (slot_name(x, "closure") for x in ("cost", "controller"))


class Observer:
    """The static part of an observer. Equal observers share one compilation."""

    @property
    def reads(self) -> tuple[Reading, ...]:
        """The properties that the model must compute for it."""
        return ()

    @property
    def displayed(self) -> set[str]:
        """The slots that are filled once even for an aircraft that starts already stopped."""
        return self.resumed

    @property
    def resumed(self) -> set[str]:
        """The slots that the final state keeps, so that a later flight can resume from them."""
        return {output_name(reading.name) for reading in self.reads if reading.is_rate}

    def observe(self, old: Values, new: Values, dt: float) -> Values:
        """Return its slots' next values. They are dropped if the aircraft has stopped."""
        return {}

    def accumulate(self, old: Values, kept: Values, dt: float) -> Values:
        """Return the next values of slots that keep changing after the aircraft has stopped."""
        return {}


@dataclass(frozen=True)
class Attachment:
    """An observer, with the arrays that it needs for one flight."""

    observer: Observer
    initial: Values  # its slots before the first frame
    constants: Values = field(default_factory=dict)


@dataclass(frozen=True)
class Recorder(Observer):
    """The observer that carries each recorded property's latest value, for the loop to sample."""

    names: tuple[str, ...]

    @property
    def reads(self) -> tuple[Reading, ...]:
        return tuple(map(Reading, self.names))

    @property
    def displayed(self) -> set[str]:
        return set(map(output_name, self.names))


@dataclass(frozen=True)
class CostIntegrator(Observer):
    """The observer that integrates a cost over time.

    A stopped aircraft keeps its last rate, but a flight that an event has ended costs no more.
    """

    function: TracedFunction

    @property
    def reads(self) -> tuple[Reading, ...]:
        return self.function.reads

    @property
    def displayed(self) -> set[str]:
        return self.resumed | {_COST_RATE}

    def observe(self, old: Values, new: Values, dt: float) -> Values:
        rate = self.function(old[_COST_CLOSURE], partial(_read, old, new, dt))
        if END_LATENESS in new:
            rate = plus_gradient_of(rate, lax.stop_gradient(rate) * new[END_LATENESS])
        return {_COST_RATE: rate}

    def accumulate(self, old: Values, kept: Values, dt: float) -> Values:
        seconds = jnp.where(old[STATUS] == Status.ENDED.value, 0.0, dt)
        total, error = accumulate(old[COST], old[_COST_ERROR], seconds * kept[_COST_RATE])
        return {COST: total, _COST_ERROR: error}


@dataclass(frozen=True)
class ControlLaw(Observer):
    """The observer that calls a controller after each frame, to set the next frame's inputs."""

    function: TracedFunction
    commands: tuple[str, ...]

    @property
    def reads(self) -> tuple[Reading, ...]:
        return self.function.reads

    @property
    def resumed(self) -> set[str]:
        return super().resumed | set(map(seen_slot, self.reads))

    def observe(self, old: Values, new: Values, dt: float) -> Values:
        seen = {reading: _read(old, new, dt, reading) for reading in self.reads}
        commands = self.function(old[_CONTROLLER_CLOSURE], seen.__getitem__)
        slots = {input_name(name): commands[i] for i, name in enumerate(self.commands)}
        return slots | {seen_slot(reading): value for reading, value in seen.items()}


@dataclass(frozen=True)
class Reduction(Observer):
    """The observer that runs one reducer. ``function`` takes the place of the reducer's signal."""

    number: int
    reducer: Reducer
    function: TracedFunction

    @property
    def reads(self) -> tuple[Reading, ...]:
        return (*self.function.reads, Reading(FRAME_NUMBER))

    @property
    def slots(self) -> list[str]:
        return [self.slot(str(index)) for index, _ in enumerate(self.reducer.initial)]

    def slot(self, name: str) -> str:
        return slot_name(f"reducer-{self.number}", name)

    def observe(self, old: Values, new: Values, dt: float) -> Values:
        value = self.function(old[self.slot("closure")], partial(_read, old, new, dt))
        frame, kept = new[output_name(FRAME_NUMBER)], tuple(old[slot] for slot in self.slots)
        updated = self.reducer.update(kept, value, frame * dt)
        before, last = frame_window(self.reducer, dt)
        tests = [frame > before] * (before > 0) + [frame <= last] * (last < np.inf)
        if tests:
            updated = jax.tree.map(partial(jnp.where, tests[0] & tests[-1]), updated, kept)
        return dict(zip(self.slots, updated, strict=True))

    def result(self, carry: Values, first_frame: Any, last_frame: Any, dt: float) -> Any:
        before, last = frame_window(self.reducer, dt)
        frames = jnp.minimum(last_frame, last) - jnp.maximum(first_frame, before)
        kept = tuple(carry[slot] for slot in self.slots)
        found = self.reducer.result(kept, jnp.maximum(frames, 1), dt)
        return jax.tree.map(lambda x: jnp.where(frames > 0, x, jnp.nan), found)


def attach_recorder(names: tuple[str, ...]) -> Attachment:
    # A start whose trim failed is never flown, so its records stay NaN.
    return Attachment(Recorder(names), dict.fromkeys(map(output_name, names), np.nan))


def attach_cost(cost: BoundFunction, earlier: Values) -> Attachment:
    """Attach a cost. ``earlier`` holds the slots that the previous flight's observers left."""
    observer = CostIntegrator(cost.traced)
    initial = dict.fromkeys((COST, _COST_ERROR, _COST_RATE), np.zeros(cost.traced.shape))
    return Attachment(observer, initial | _resume(observer, earlier), {_COST_CLOSURE: cost.closure})


def attach_controller(
    controller: BoundController, earlier: Values, at_start: Mapping[str, Any]
) -> Attachment:
    """Attach a controller. ``at_start`` holds the values of its ``reads_without_history``."""
    function = controller.function
    observer = ControlLaw(function.traced, controller.commands)
    seen = {
        seen_slot(reading): np.zeros(()) if reading.is_rate else at_start.get(reading.name)
        for reading in observer.reads
    }
    initial = _resume(observer, seen | earlier)
    commands = function.traced(
        function.closure, lambda reading: jnp.asarray(initial[seen_slot(reading)], float)
    )
    initial |= {input_name(name): x for name, x in zip(controller.commands, commands, strict=True)}
    return Attachment(observer, initial, {_CONTROLLER_CLOSURE: function.closure})


def attach_reducer(
    number: int, reducer: Reducer, signal: BoundFunction, earlier: Values
) -> Attachment:
    observer = Reduction(number, replace(reducer, signal=""), signal.traced)
    initial = dict(zip(observer.slots, reducer.initial, strict=True)) | _resume(observer, earlier)
    return Attachment(observer, initial, {observer.slot("closure"): signal.closure})


def reads_without_history(controller: BoundController, earlier: Values) -> list[str]:
    """Return the properties that a controller reads, and that no earlier flight left for it."""
    reads = controller.function.traced.reads
    return [r.name for r in reads if not r.is_rate and seen_slot(r) not in earlier]


def is_observer_slot(name: str) -> bool:
    """Return whether a state's entry is one of some observer's ``resumed`` slots."""
    return owner_of(name) != name and owner_of(name) in ("output", "seen", "rate")


def seen_slot(reading: Reading) -> str:
    return slot_name("rate" if reading.is_rate else "seen", reading.name)


def _resume(observer: Observer, earlier: Values) -> Values:
    return {slot: earlier.get(slot, np.nan) for slot in observer.resumed}


def _read(old: Values, new: Values, dt: float, reading: Reading) -> jax.Array:
    value = new[output_name(reading.name)]
    if not reading.is_rate:
        return value
    last = old[output_name(reading.name)]  # NaN at first, unless an earlier flight has left it
    last = lax.select((old[IS_BLANK] != 0) & (last != last), value, last)
    return wrapped(value - last, period_of(reading.name)) / dt
