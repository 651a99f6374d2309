"""A controller that runs outside the kernel, between periods of the flight.

That is where a controller with a rate, memory or random numbers of its own runs, and one that is
too large to unroll. Any other is an observer within the kernel.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.backends.loop import Values
from jaxsim.compiler.code import Code, UnsupportedError
from jaxsim.compiler.scalarise import scalar_inputs, scalarise
from jaxsim.core.slots import FRAMES, STATUS
from jaxsim.graph.noise import stream_key
from jaxsim.graph.ops import wrapped
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.base import refuse_batches
from jaxsim.model.specialise import input_name, output_name
from jaxsim.parsers.names import period_of
from jaxsim.simulation.observers import Attachment, Observer, seen_slot
from jaxsim.simulation.policy import Policy
from jaxsim.simulation.user_functions import Properties, Reading, TracedFunction, find_reads


@lru_cache(maxsize=64)
def fits_in_kernel(function: TracedFunction) -> bool:
    code = Code(np.dtype(jnp.result_type(float)))
    try:
        inputs = [scalar_inputs(code, i, x.aval) for i, x in enumerate(function.jaxpr.invars)]
        scalarise(code, function.jaxpr, inputs)
    except UnsupportedError:
        return False
    return True


@dataclass(frozen=True)
class _Sensing(Observer):
    """The observer that keeps the latest value of each property that the controller reads."""

    names: tuple[str, ...]
    rate_slots: tuple[str, ...]  # it only passes these on, from one flight to the next

    @property
    def reads(self) -> tuple[Reading, ...]:
        return tuple(map(Reading, self.names))

    @property
    def resumed(self) -> set[str]:
        return {*map(seen_slot, self.reads), *self.rate_slots}

    def observe(self, old: Values, new: Values, dt: float) -> Values:
        seen = {seen_slot(reading): new[output_name(reading.name)] for reading in self.reads}
        return seen | {slot: old[slot] for slot in self.rate_slots}


class LoopState(NamedTuple):
    memory: Any
    commands: dict[str, jax.Array]  # by the names of their inputs
    previous: dict[str, jax.Array]  # what the last call saw, of each property whose rate is read


class ControlLoop:
    """A policy that is called before the first frame, and then once in ``every`` frames."""

    def __init__(self, model: AircraftModel, policy: Policy, every: int) -> None:
        self._model, self._policy, self.every = model, policy, every
        self._memory = jax.tree.map(_as_array, policy.memory)
        self.commands: list[str] = []
        self._reads: list[Reading] = find_reads(self._check)
        self._rate_slots = {r.name: seen_slot(r) for r in self._reads if r.is_rate}
        self.names = sorted({reading.name for reading in self._reads})

    def attach(self, earlier: Values, at_start: Mapping[str, Any]) -> Attachment:
        """Attach the sensing. ``at_start`` has the properties that no earlier flight has left."""
        slots = {name: seen_slot(Reading(name)) for name in self.names}
        initial = {slot: earlier.get(slot, at_start.get(name)) for name, slot in slots.items()}
        rates = {slot: earlier.get(slot, 0.0) for slot in self._rate_slots.values()}
        return Attachment(_Sensing(tuple(self.names), tuple(rates)), initial | rates)

    def first_state(self, carry: Values) -> LoopState:
        commands = dict.fromkeys(map(input_name, self.commands), jnp.zeros(()))
        interval, now = self.every * self._model.dt, self._rated(carry)
        previous = {name: now[name] - interval * carry[x] for name, x in self._rate_slots.items()}
        return LoopState(self._memory, commands, previous)

    def final_slots(self, carry: Values, state: LoopState, frames: int) -> Values:
        """Return the commands, and the rates that a resumed flight's first call will see."""
        last = (frames - 1) % self.every + 1
        rates = {x: self._rate(name, carry, state, last) for name, x in self._rate_slots.items()}
        return state.commands | rates

    def __call__(
        self, key: jax.Array | None, carry: Values, state: LoopState
    ) -> tuple[Values, LoopState]:
        """Call the policy. A stopped aircraft keeps its memory and its commands."""

        def read(reading: Reading) -> jax.Array:
            if reading.is_rate:
                return self._rate(reading.name, carry, state, self.every)
            return carry[seen_slot(reading)]

        own = stream_key(jax.random.key(0) if key is None else key, "controller")
        own = jax.random.fold_in(own, carry[FRAMES].astype(np.uint32))  # a resumed flight goes on
        commands, memory = self._step(read, state.memory, own)
        commands = {input_name(name): jnp.asarray(x, float) for name, x in commands.items()}
        keep = partial(jnp.where, carry[STATUS] != 0)
        memory, kept = jax.tree.map(keep, (state.memory, state.commands), (memory, commands))
        return commands, LoopState(memory, kept, self._rated(carry))

    def _rated(self, carry: Values) -> dict[str, jax.Array]:
        return {name: carry[seen_slot(Reading(name))] for name in self._rate_slots}

    def _rate(self, name: str, carry: Values, state: LoopState, frames: int) -> jax.Array:
        change = carry[seen_slot(Reading(name))] - state.previous[name]
        return wrapped(change, period_of(name)) / (frames * self._model.dt)

    def _step(
        self, read: Callable[[Reading], jax.Array], memory: Any, key: jax.Array
    ) -> tuple[dict[str, Any], Any]:
        model = self._model
        p = Properties(lambda r: read(Reading(model.readable(r.name), r.is_rate)))
        commands, memory = self._policy.step(p, memory, key)
        refuse_batches(commands)
        return model.settings(commands), jax.tree.map(_as_array, memory)

    def _check(self, read: Callable[[Reading], jax.Array]) -> None:
        commands, memory = self._step(read, self._memory, jax.random.key(0))
        self.commands = list(commands)
        first, second = (jax.tree.map(lambda x: x.shape, m) for m in (self._memory, memory))
        if first != second:
            raise ValueError(f"the policy's memory has the shapes {first}, but it returns {second}")


def _as_array(x: Any) -> jax.Array:
    """Give a Python number a firm type, so that it can be a scan's carry."""
    return jnp.asarray(x, jnp.result_type(x))
