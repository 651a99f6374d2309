"""JSBSim's trims, which ``simulation/do_simple_trim`` asks for. Each moves JSBSim's own levers."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from jaxsim.core.frame import Frame
from jaxsim.core.slots import BALANCED
from jaxsim.dynamics.attitude import path_direction
from jaxsim.dynamics.initial_conditions import CONDITIONS, Initial, on_the_ground
from jaxsim.dynamics.interface import GROUND_AXES
from jaxsim.graph.nodes import Input
from jaxsim.graph.ops import asin, atan2, cos, tan
from jaxsim.graph.program import Program
from jaxsim.graph.vectors import Vector
from jaxsim.ground.resting import resting_stance
from jaxsim.model.trim import newton
from jaxsim.model.trim.levers import USUAL_LEVERS
from jaxsim.model.trim.settling import trial_name
from jaxsim.parsers.engines import Piston
from jaxsim.parsers.initial import TrimMode
from jaxsim.parsers.names import indexed
from jaxsim.propulsion.powerplant import can_stop
from jaxsim.scripts.engine_setup import note_pause
from jaxsim.scripts.host import Host

_PASSES = 10  # they carry a value through every delay of a frame
_TOLERANCE = 1e-4  # g and rad/s²
_SIDE_RANGE = math.radians(30)

Ranges = dict[str, tuple[float, float, float]]


def simple_trim(
    host: Host, mode: TrimMode, conditions: Mapping[str, float], earth_angle: float, load: float
) -> str | None:
    """Trim at the conditions, or change nothing and return why not. ``load`` is a pull-up's."""
    model, frame = host.model, host.frame(in_trim=True)
    engines, frame[BALANCED] = model.airframe.engines, 1.0
    if mode == TrimMode.GROUND:
        if not model.airframe.equipment.contacts:
            return "the aircraft has no contacts"
        start, ranges = _resting(host, conditions, frame)
        held, propellers = list(engines), []
    else:
        start, ranges = _flying(host, mode, conditions, load, frame)
        stopped = (e for e in engines if can_stop(e) and not host[f"{e.name}/set-running"])
        held = [engine for engine in stopped if not isinstance(engine.core, Piston)]
        propellers = list(model.stages.trim_unknowns(is_trimmed=False))
    for each in propellers:
        ranges[each.equation] = (each.low, each.high, each.guess)
        frame[each.slot] = Input(trial_name(each.equation))
    host.place(start, earth_angle, frame)
    host.pause(frame, _PASSES, held)
    residuals = model.stages.trim_residuals(frame)
    if mode == TrimMode.PULL_UP:
        residuals["lift"] = frame["forces/load-factor"] - load

    names, program = list(ranges), Program.of({name: residuals[name] for name in ranges})
    driven = {"thrust": propellers[0].equation} if propellers else {}
    unknowns = [
        newton.Unknown(trial_name(name), *ranges[name], names.index(driven.get(name, name)))
        for name in names
    ]

    def left_at(x: np.ndarray) -> np.ndarray:
        found = host.run(program, {u.name: x[..., i] for i, u in enumerate(unknowns)})
        return np.stack([np.broadcast_to(found[name], x.shape[:-1]) for name in names], -1)

    with np.errstate(all="ignore"):
        x, _ = newton.solve(left_at, unknowns, np, ())
    balances = zip(names[: len(names) - len(propellers)], left_at(x), strict=False)
    if unmet := [name for name, left in balances if not abs(left) < _TOLERANCE]:
        return f"nothing within its limits balances the {', '.join(unmet)}"
    frame[BALANCED] = 0.0  # the accelerations that the next step integrates are the real ones
    host.pause(frame, 2, held)
    for each in propellers:
        frame.values.pop(each.slot, None)
    host.commit(frame, {unknown.name: value for unknown, value in zip(unknowns, x, strict=True)})
    note_pause(host)
    return None


def _resting(host: Host, conditions: Mapping[str, float], frame: Frame) -> tuple[Initial, Ranges]:
    host.start_at(conditions, frame)
    given = {name: x for name, x in conditions.items() if name in CONDITIONS}
    depth, pitch, roll = (Input(trial_name(axis)) for axis in GROUND_AXES)
    stance = resting_stance(host.model.airframe, Frame(host.layout, host.known, in_trim=True))
    return on_the_ground(given, -depth, pitch, roll, frame), stance.ranges()


def _flying(
    host: Host, mode: TrimMode, conditions: Mapping[str, float], load: float, frame: Frame
) -> tuple[Initial, Ranges]:
    """Return the start with the unknowns in it. They all leave the flight path as it is."""
    model, given = host.model, host.start_at(conditions, frame)
    north, east, down = path_direction(given.euler, given.alpha, given.beta)
    roll, (low, high) = given.euler.x, model.alpha_limits
    start = replace(
        given,
        flight_path=asin(-down),
        heading=atan2(east, north),
        is_heading_of_path=True,
        given_pitch=None,
        alpha=Input(trial_name("lift")),
        rates=None,
    )
    ranges = {"lift": (low, high, min(max(0.03, low), high)), "thrust": (0.0, 1.0, 0.7)}
    axes = ["pitch"] if mode == TrimMode.LONGITUDINAL else ["pitch", "roll", "yaw"]
    ranges |= dict.fromkeys(axes, (-1.0, 1.0, 0.0))
    frame.update({USUAL_LEVERS[axis][0]: Input(trial_name(axis)) for axis in axes})
    for index in range(len(model.airframe.engines)):
        frame[indexed(USUAL_LEVERS["thrust"][0], index)] = Input(trial_name("thrust"))
    if mode == TrimMode.LONGITUDINAL:
        return start, ranges

    ranges["side"], side = (-_SIDE_RANGE, _SIDE_RANGE, 0.0), Input(trial_name("side"))
    per_speed = host["accelerations/gravity-ft_sec2"] / start.airspeed
    if mode == TrimMode.TURN:
        return replace(start, beta=side, turn_rate=tan(roll) * per_speed), ranges
    if mode == TrimMode.PULL_UP:
        start = replace(start, rates=Vector(y=(load - cos(start.flight_path)) * per_speed))
    return replace(start, roll=roll + side), ranges
