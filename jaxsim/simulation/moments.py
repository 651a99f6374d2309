"""The gradient that the moment of an event gives to a flight.

If an event came a frame later, the flight would differ by the event's effect over one frame. So a
gradient also runs the frame without events, and weights the difference by the event's lateness.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero

from jaxsim.backends.loop import Values
from jaxsim.controls.execution import HAS_RUN
from jaxsim.core.slots import END_LATENESS, WRITES_LATENESS, is_slot, owner_of, slot_name
from jaxsim.graph.program import Program


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def follow_moments(eventless: Program, old: Values, new: Values) -> Values:
    """Return ``new``, the results of a frame. ``eventless`` is that frame without its events."""
    return new


def _lasting(differences: Values) -> Values:
    """Leave out the memory that a component sets in its first run: a later start sets it too."""
    lasting = dict(differences)
    for name in filter(is_slot, differences):
        flag = slot_name(owner_of(name), HAS_RUN)
        if name != flag and flag in differences:
            lasting[name] = jnp.where(differences[flag] == 0, differences[name], 0.0)
    return lasting


def _jvp(eventless: Program, primals: Any, tangents: Any) -> tuple[Values, Values]:
    (old, new), changes = primals, dict(tangents[1])

    def add(lateness: Any, differences: Values) -> None:
        for name, difference in differences.items():
            difference = lax.stop_gradient(jnp.where(jnp.isfinite(difference), difference, 0.0))
            if jnp.shape(difference) == jnp.shape(new[name]):
                own = 0.0 if isinstance(changes[name], SymbolicZero) else changes[name]
                changes[name] = own + lateness * difference

    if not isinstance(lateness := changes[WRITES_LATENESS], SymbolicZero):
        add(lateness, _lasting({name: x - new[name] for name, x in eventless(old).items()}))
    if not isinstance(lateness := changes[END_LATENESS], SymbolicZero):
        add(lateness, {name: new[name] - old[name] for name, _ in eventless.outputs if name in old})
    return new, changes


follow_moments.defjvp(_jvp, symbolic_zeros=True)
