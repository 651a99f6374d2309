"""One frame as the back ends run it: the model, the observers, and stopping."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero

from jaxsim.backends.loop import Values
from jaxsim.backends.scan.region import partial_at
from jaxsim.core.slots import STATUS
from jaxsim.core.status import Status
from jaxsim.graph.program import Program
from jaxsim.model.specialise import output_name
from jaxsim.simulation.moments import follow_moments
from jaxsim.simulation.observers import IS_BLANK, Observer


@dataclass(frozen=True)
class ControlsStep:
    """One frame of a replay. The carry holds the state and the latest value of each output."""

    program: Program

    def __call__(self, held: Values, carry: Values, row: Values) -> Values:
        new = self.program(held | carry | row)
        return {name: jnp.broadcast_to(new[name], old.shape) for name, old in carry.items()}


@dataclass(frozen=True)
class FlightStep:
    """One frame of a flight. A stopped aircraft keeps its last state, records and cost rate.

    The frame in which an aircraft leaves the equations' range is its last. A frame whose results
    aren't finite is dropped.
    """

    program: Program
    observers: tuple[Observer, ...]
    dt: float
    eventless: Program | None = None  # the frame without its events, if it has any

    def __call__(self, held: Values, carry: Values, row: Values) -> Values:
        new, is_shown = _zero_gradient_if_dropped(self._attempt)(held | carry | row)
        was_flying = carry[STATUS] == 0
        is_kept = is_shown & was_flying
        shown = {IS_BLANK}.union(*(observer.displayed for observer in self.observers))
        result = {
            name: _select(is_shown if name in shown else is_kept, new[name], carry[name])
            for name in carry
            if name in new
        }
        result[STATUS] = lax.select(was_flying, new[output_name(STATUS)], carry[STATUS])
        for observer in self.observers:
            result |= observer.accumulate(carry, result, self.dt)
        return result

    def _attempt(self, values: Values) -> tuple[Values, jax.Array]:
        new = self.program(values)
        new = follow_moments(self.eventless, values, new) if self.eventless else new
        new |= {IS_BLANK: jnp.zeros(())}
        for observer in self.observers:
            new |= observer.observe(values, new, self.dt)
        status = new[output_name(STATUS)]
        is_finite = (status != float(Status.DIVERGED)) & (status != float(Status.RUNAWAY))
        return new, is_finite & ((values[STATUS] == 0) | (values[IS_BLANK] != 0))


def _select(condition: jax.Array, new: jax.Array, old: jax.Array) -> jax.Array:
    return lax.select(condition, jnp.broadcast_to(new, old.shape), old)


def _zero_gradient_if_dropped(
    attempt: Callable[[Values], tuple[Values, jax.Array]],
) -> Callable[[Values], tuple[Values, jax.Array]]:
    """Wrap a frame so that it passes no gradient if its results are dropped.

    Dropping the results isn't enough: in reverse mode, 0·NaN would still reach the parameters. So
    the tangents are zeroed at the frame's inputs, by a flag that is known only at its end.
    """

    def jvp(primals: tuple[Values], tangents: tuple[Values]) -> tuple[Any, Any]:
        (leaves, structure), changes = jax.tree.flatten(primals), jax.tree.leaves(tangents)
        moving = [i for i, change in enumerate(changes) if not isinstance(change, SymbolicZero)]
        of_moving = partial_at(
            lambda *x: attempt(*jax.tree.unflatten(structure, x)), leaves, moving
        )
        new, linear, is_valid = jax.linearize(of_moving, *(leaves[i] for i in moving), has_aux=True)
        cut = (_select(is_valid, changes[i], jnp.zeros_like(leaves[i])) for i in moving)
        return (new, is_valid), (linear(*cut), SymbolicZero(jax.typeof(is_valid).to_tangent_aval()))

    guarded = jax.custom_jvp(attempt)
    guarded.defjvp(jvp, symbolic_zeros=True)
    return guarded
