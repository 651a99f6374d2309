"""How JSBSim is brought to the state that a jaxsim flight starts from."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxsim import Aircraft, State
from jaxsim.airframe.motion import publish_motion
from jaxsim.controls.channels import ControlsStage
from jaxsim.controls.pid import INTEGRAL
from jaxsim.core.frame import Frame
from jaxsim.core.memory import Memory
from jaxsim.graph.noise import key_inputs
from jaxsim.graph.program import Program, computable
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.trim.equations import placed, pose
from jaxsim.parsers.components import Switch
from jaxsim.parsers.names import tank_name
from jaxsim.propulsion.powerplant import can_stop
from jaxsim.simulation.run import at_rest


def _frame_of(model: AircraftModel, start: State) -> Frame:
    held = {name: np.asarray(value).tolist() for name, value in start.held.items()}
    return Frame(model.layout, held.get, in_trim=True)


def starting_state(aircraft: Aircraft, start: State, names: Iterable[str]) -> dict[str, float]:
    """Return properties of the start's motion."""
    frame = _frame_of(aircraft.model, start)
    publish_motion(aircraft.dynamics.observe(frame).motion, frame)
    return {name: frame[name] for name in names}


class Held(NamedTuple):
    """What JSBSim must be given to settle at the start's state."""

    levers: dict[str, float]  # all that trim moved
    overruled: dict[str, float]  # the levers that the controls write
    kept: dict[str, float]  # the fuel and the integrals, which must stay fixed meanwhile
    increments: dict[str, float]  # what one frame adds to each integral
    latches: dict[str, float]  # the switches that hold their output, and may catch a transient
    stopped_engines: list[int]
    is_on_ground: bool


def held_values(
    model: AircraftModel, conditions: Mapping[str, Any], start: State, is_trimmed: bool
) -> Held:
    (model, given, on_ground), frame = placed(model, conditions, None), _frame_of(model, start)
    freedoms = model.cached(pose, frozenset(given), is_trimmed, on_ground).freedoms
    tanks = (f"{tank_name(i)}/contents-lbs" for i in range(len(model.airframe.equipment.tanks)))
    kept = {name: frame[name] for name in tanks}
    owners = model.layout.owners
    labels = {name: owners[name] for name in owners if name.endswith("/initial-integrator-value")}
    kept |= {name: Memory(frame, label)[INTEGRAL] for name, label in labels.items()}
    levers = {name: frame[name] for lever in freedoms.levers.values() for name in lever.names}
    switches = (each for each in model.description.components if isinstance(each.rule, Switch))
    latched = {name for each in switches for name in each.targets if name in each.reads}
    latches = {name: frame[name] for name in sorted(latched & model.carried - start.frozen)}
    overruled = {name: levers[name] for name in freedoms.pinned}
    flags = {
        i: f"{e.name}/set-running" for i, e in enumerate(model.airframe.engines) if can_stop(e)
    }
    running = at_rest(model, start, {}, flags.values()) if on_ground else {}
    stopped = [index for index, flag in flags.items() if not running.get(flag, 1.0)]
    increments = _increments(model, start, labels)
    return Held(levers, overruled, kept, increments, latches, stopped, on_ground)


def _increments(model: AircraftModel, start: State, labels: Mapping[str, str]) -> dict[str, float]:
    """Return what the first frame adds to the integral of each of these components."""
    model.stages.run(before := _frame_of(model, start))
    after = replace(before.fork(), in_trim=False)
    ControlsStage(model.description).run(after)
    changes = {
        name: Memory(after, label)[INTEGRAL] - Memory(before, label)[INTEGRAL]
        for name, label in labels.items()
    }
    found = Program.of(computable(changes)).eager(key_inputs(None))
    return {name: float(change) for name, change in found.items()}
