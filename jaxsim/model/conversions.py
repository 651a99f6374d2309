"""Turns ground contact on for a state. A point mass's state becomes a rigid body's."""

from dataclasses import replace

import jax.numpy as jnp

from jaxsim.airframe.motion import ORIGIN_LATITUDE, ORIGIN_LONGITUDE
from jaxsim.compiler.jax_internals import is_traced
from jaxsim.controls.channels import ControlsStage
from jaxsim.core.frame import Frame
from jaxsim.core.slots import GROUND, STATUS, owner_of
from jaxsim.core.state import State
from jaxsim.dynamics.conversion import as_initial, linear_states
from jaxsim.graph.nodes import Input, Value
from jaxsim.graph.program import Program, computable
from jaxsim.model.aircraft_model import AircraftModel


def with_ground(state: State) -> State:
    constants = dict(state.constants) | {GROUND: 1.0}
    return replace(state, constants=tuple(sorted(constants.items())))


def as_rigid_state(model: AircraftModel, state: State) -> State:
    """Return the same motion, controls and engines as a state of ``model.for_ground``."""
    rigid, constants = model.for_ground, dict(state.constants)

    def before(name: str) -> Value | None:
        return Input(name) if name in state.values else constants.get(name)

    motion = model.dynamics.observe(Frame(model.layout, before, in_trim=True)).motion
    frame, position = Frame(rigid.layout, before, in_trim=True), motion.position
    moved = (
        position.latitude - frame[ORIGIN_LATITUDE],
        position.longitude - frame[ORIGIN_LONGITUDE],
    )
    frame.update(dict(zip(rigid.dynamics.track, moved, strict=True)))
    frame.update(rigid.dynamics.initial(as_initial(linear_states(motion)), frame))
    rigid.stages.without(ControlsStage).run(frame)
    added = {name: frame[name] for name in frame.values.keys() & rigid.carried - model.carried}
    program = Program.of(computable(added))
    found = (program if is_traced(state) else program.eager)(state.values)

    def is_kept(name: str) -> bool:
        return owner_of(name) not in model.dynamics.states

    values = {name: x for name, x in state.values.items() if is_kept(name)}
    values |= {name: jnp.asarray(x, state.values[STATUS].dtype) for name, x in found.items()}
    kept = tuple(item for item in state.constants if is_kept(item[0]) and item[0] not in values)
    return State(values, kept, state.frozen.difference(values), rigid.signature)
