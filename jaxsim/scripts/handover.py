"""The state from which a batch takes over a script's run."""

import jax.numpy as jnp
import numpy as np

from jaxsim.core.slots import FRAMES, STATUS
from jaxsim.core.state import State
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.conversions import with_ground
from jaxsim.propulsion.ignition import CUTOFF, switch_slot
from jaxsim.scripts.host import Host


def batch_state(host: Host, model: AircraftModel) -> State:
    """Return the host's values as a state of ``model``. What never changes is a constant."""
    given = {FRAMES: 0.0} | host.values | {STATUS: 0.0}
    constants = {n: x for n, x in given.items() if n in model.needed - model.flight_written}
    carried = {n: x for n, x in given.items() if n in model.flight_carried}
    changed = {n for n, x in carried.items() if np.any(x != model.layout.defaults.get(n, 0.0))}
    changed |= carried.keys() & {switch_slot(each, CUTOFF) for each in model.airframe.engines}
    leaves = {*changed, *model.dynamics.states, FRAMES, STATUS}
    values = {name: jnp.asarray(given[name], float) for name in leaves}
    watched = {name: jnp.asarray(carried[name], float) for name in carried.keys() - model.carried}
    state = State(watched | values, model.non_default(constants), signature=model.signature)
    return with_ground(state)
