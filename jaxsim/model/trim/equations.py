"""The equations of steady flight: the unknowns that trim adjusts, and their residuals.

A lever is the control property that trim adjusts to balance one axis.
"""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace

from jax.typing import ArrayLike

from jaxsim.airframe.aerodynamics import AerodynamicsStage
from jaxsim.airframe.air_data import AirDataStage
from jaxsim.airframe.constants import GRAVITY
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import Motion, publish_motion
from jaxsim.controls.channels import ControlsStage
from jaxsim.core.frame import Frame
from jaxsim.core.slots import is_override, slot_name
from jaxsim.core.state import State
from jaxsim.dynamics.initial_conditions import (
    CLIMBS,
    CONDITIONS,
    RATES,
    SIDESLIPS,
    Initial,
    is_condition,
    is_possible,
    read_conditions,
)
from jaxsim.dynamics.interface import BALANCED
from jaxsim.dynamics.stiffness import LONGEST_STEP, longest_step
from jaxsim.graph.nodes import Input, Value, is_constant
from jaxsim.graph.ops import atan, indicator, tan
from jaxsim.graph.program import Program, computable, input_names
from jaxsim.graph.vectors import Load
from jaxsim.model.aircraft_model import AircraftModel, needs_sideslip
from jaxsim.model.trim import newton
from jaxsim.model.trim.solve import TrimProblem, residual_name
from jaxsim.parsers.errors import ModelError, ModelWarning
from jaxsim.parsers.names import indexed, unindexed

# A property that is read before it is written delays a value by a frame. This many passes carry a
# value through every such delay. Work that repeats between passes is merged, so they cost little.
_PASSES = 10
_SETTLING_TOLERANCE = 0.01  # g and rad/s², on the change between the last two passes

_THROTTLES = ("fcs/throttle-cmd-norm", "fcs/throttle-pos-norm")
# For each axis, the first of these that is free and has an effect is the one that trim moves.
_LEVERS = {
    "pitch": ("fcs/pitch-trim-cmd-norm", "fcs/elevator-cmd-norm", "fcs/elevator-pos-rad"),
    "roll": ("fcs/aileron-cmd-norm", "fcs/roll-trim-cmd-norm", "fcs/left-aileron-pos-rad"),
    "yaw": ("fcs/rudder-cmd-norm", "fcs/yaw-trim-cmd-norm", "fcs/rudder-pos-rad"),
}

_Levers = Mapping[str, tuple[str, bool]]  # by axis: the lever, and whether it is pinned


@dataclass(frozen=True)
class _Settled:
    """The result of running trim frames until their values stop changing."""

    imbalances: dict[str, Value]
    stored: dict[str, Value]  # what the state must hold
    lost: set[str]  # the axes whose levers the controls overwrote


def steady_states(
    model: AircraftModel,
    conditions: Mapping[str, ArrayLike],
    params: Mapping[str, ArrayLike] | None = None,
    is_trimmed: bool = True,
) -> State:
    """Do the work of ``Aircraft.trim`` or ``Aircraft.start``, but report failure only as a status.

    Untraced arrays give a batch of states, with nothing to compile.
    """
    given: dict[str, Value] = {n: v for n, v in conditions.items() if is_condition(n)}
    given |= model.settings({n: v for n, v in conditions.items() if n not in given})
    given |= model.settings(params or {})
    for name in given:
        if name in model.dynamics.states:
            raise ModelError(f"trim sets {name} itself; to disturb it, give it in params=")
        if name in SIDESLIPS and not model.dynamics.can_slip:
            raise needs_sideslip(name)
        if name in RATES and is_trimmed:
            raise ModelError(f"trim sets {name} itself; give ic/turn-rate-deg_sec, or use start")
    model.refuse_rudder({} if is_trimmed else given)
    model.warn_of_unused([name for name in given if name in model.written])
    problem = model.cached(_build_problem, frozenset(given), is_trimmed)
    return replace(problem.solve(given), signature=model.signature)


def _build_problem(model: AircraftModel, names: frozenset[str], is_trimmed: bool) -> TrimProblem:
    """Build the equations for the conditions and settings of these ``names``.

    Unless the start ``is_trimmed``, only the stages' own unknowns are solved for.
    """
    of_stages = model.stages.trim_unknowns(is_trimmed)
    following = [unknown.equation for unknown in of_stages if unknown.follows_throttle]
    monotonic = {"thrust": following[0]} if following else {}
    # By equation: the bounds and the initial guess of the unknown that is paired with it.
    ranges: dict[str, tuple[float, float, float]] = {}
    if is_trimmed:
        levers, settled = _choose_levers(model, names, monotonic)
        low, high = model.alpha_limits
        ranges["lift"] = (low, high, min(max(0.03, low), high))
        ranges |= {"side": (-0.5, 0.5, 0.0)} if model.dynamics.can_slip else {}
        ranges |= {a: (0.0, 1.0, 0.7) if a == "thrust" else (-1.0, 1.0, 0.0) for a in levers}
        ranges |= {"thrust": (-1.5, 0.0, -0.05)} if _glides(model, names) else {}
    else:
        settled = _settle(model, names, None)
    ranges |= {each.equation: (each.low, each.high, each.guess) for each in of_stages}
    equations = list(ranges)
    unknowns = tuple(
        newton.Unknown(_trial(name), *ranges[name], equations.index(monotonic.get(name, name)))
        for name in equations
    )
    # These equations must hold too, although they have no unknown.
    equations += [name for name in model.dynamics.balances if is_trimmed and name not in ranges]
    equations += ["torque", "unsettled", "stopped engines", "range", "step"]

    known, leaves = (
        computable(settled.stored),
        (*model.dynamics.states, *model.dynamics.reported, LONGEST_STEP),
    )
    constants = {n: v for n, v in known.items() if is_constant(v) and n not in leaves and v == v}
    for name in sorted(names):
        settled.imbalances["range"] += 1.0 - indicator(is_possible(name, Input(name)))
    residuals = {residual_name(name): settled.imbalances[name] for name in equations}
    return TrimProblem(
        unknowns=unknowns,
        equations=tuple(equations),
        residuals=Program.of({n: settled.imbalances[n] for n in equations[: len(unknowns)]}),
        state=Program.of(residuals | {n: v for n, v in known.items() if n not in constants}),
        constants=model.non_default(constants),
        frozen=frozenset(settled.stored.keys() - known.keys()),
        failures=tuple((each.equation, each.failure) for each in of_stages),
        must_balance=is_trimmed,
    )


def _choose_levers(
    model: AircraftModel, names: frozenset[str], monotonic: Mapping[str, str]
) -> tuple[_Levers, _Settled]:
    """Choose for each axis the first lever that affects it and that nothing overwrites."""
    # A lever that the controls write is the last resort. It is then pinned during the trim.
    axes = _LEVERS | ({"thrust": _THROTTLES} if model.airframe.engines else {})
    options = {
        axis: [(lever, is_held) for is_held in (False, True) for lever in levers]
        for axis, levers in axes.items()
    }
    while True:
        levers = {axis: choices[0] for axis, choices in options.items() if choices}
        settled = _settle(model, names, levers)
        dependencies = {
            axis: input_names([settled.imbalances[monotonic.get(axis, axis)]]) for axis in levers
        }
        if not (
            useless := {axis for axis in levers if _trial(axis) not in dependencies[axis]}
            | settled.lost
        ):
            break
        for axis in useless:
            options[axis].pop(0)
    for lever in (lever for lever, is_held in levers.values() if is_held):
        cause = f"the controls write {lever}, so they take it over from trim in the first frame"
        warnings.warn(cause, ModelWarning, stacklevel=5)
    return levers, settled


def moved_levers(state: State) -> dict[str, Value]:
    """Return a state's values of the throttles and of every axis's levers."""
    levers = {*_THROTTLES, *(lever for axis in _LEVERS.values() for lever in axis)}
    return {name: x for name, x in state.values.items() if unindexed(name) in levers}


def _trial(equation: str) -> str:
    return slot_name("trial", equation)


def _glides(model: AircraftModel, names: frozenset[str]) -> bool:
    return not model.airframe.engines and names.isdisjoint(CLIMBS)


def _with_unknowns(model: AircraftModel, names: frozenset[str], start: Initial) -> Initial:
    """Return the initial conditions with trim's unknowns in them.

    The side force is balanced by the bank angle or, if that is given, by the turn rate.
    """
    if start.roll is not None and start.turn_rate is not None:
        raise ModelError("the bank and the rate of turn both give the turn; keep one")
    start = replace(start, alpha=Input(_trial("lift")), given_pitch=None)
    if _glides(model, names):
        start = replace(start, flight_path=Input(_trial("thrust")))
    if not model.dynamics.can_slip:
        return start
    extra, rate_per_tan_bank = Input(_trial("side")), GRAVITY / start.airspeed
    if start.roll is not None:
        return replace(start, turn_rate=(tan(start.roll) + extra) * rate_per_tan_bank)
    coordinated = 0.0 if start.turn_rate is None else atan(start.turn_rate / rate_per_tan_bank)
    return replace(start, roll=coordinated + extra)


def _settle(model: AircraftModel, names: frozenset[str], levers: _Levers | None) -> _Settled:
    """Run trim frames until they settle. ``levers`` is None for an untrimmed start."""
    engines, dynamics = model.airframe.engines, model.dynamics
    frame = Frame(model.layout, in_trim=True)
    frame[BALANCED] = float(levers is not None)
    model.stages.begin_trim(frame)
    frame.update({name: Input(name) for name in sorted(names) if name not in CONDITIONS})
    start = read_conditions({name: Input(name) for name in names if name in CONDITIONS}, frame)
    start = start if levers is None else _with_unknowns(model, names, start)
    frame.update(dict.fromkeys(dynamics.track, 0.0) | dynamics.initial(start, frame))
    for unknown in model.stages.trim_unknowns(is_trimmed=levers is not None):
        frame[unknown.slot] = Input(_trial(unknown.equation))

    trials = {}
    pinned: dict[str, Value] = {}
    for axis, (lever, is_held) in (levers or {}).items():
        for index in range(len(engines) if axis == "thrust" else 1):
            name = indexed(lever, index)
            trials[axis, name] = frame[name] = Input(_trial(axis))
            pinned |= {name: frame[name]} if is_held else {}
    frame.pinned = pinned
    # The airframe goes first, so that the controls never latch on air data that isn't there yet.
    for _ in range(2):
        model.stages.without(ControlsStage).run(frame)
    for _ in range(_PASSES - 1):
        model.stages.run(frame)
    before = model.stages.trim_residuals(frame)
    model.stages.run(frame)
    imbalances = model.stages.trim_residuals(frame)
    change = sum(abs(imbalances[name] - before[name]) for name in dynamics.balances)
    imbalances["unsettled"] = indicator(change > _SETTLING_TOLERANCE)
    longest = _longest_step(model, frame)
    imbalances["step"] = indicator(longest < model.dt)
    stored = {LONGEST_STEP: longest} | {
        name: value
        for name, value in frame.values.items()
        if name in model.carried
        or name in dynamics.reported
        or (name not in model.written and _is_setting(model, name))
    }
    lost = {axis for (axis, name), trial in trials.items() if frame[name] is not trial}
    return _Settled(imbalances, stored, lost)


def _is_setting(model: AircraftModel, name: str) -> bool:
    return name in model.layout.defaults or name in model.needed or is_override(name)


def _longest_step(model: AircraftModel, settled: Frame) -> Value:
    """Return the longest ``dt`` that suits the airframe's modes in this trim."""
    if model.command != "surfaces":
        return math.inf
    metrics = model.airframe.metrics

    def aerodynamic_load(motion: Motion) -> Load:
        publish_motion(motion, frame := settled.fork())
        frame.provide(Motion, motion)
        AirDataStage(metrics).run(frame)
        return AerodynamicsStage(model.airframe.aerodynamics, metrics).load(frame)

    motion, mass = settled.require(Motion), settled.require(Mass)
    return longest_step(motion, mass, aerodynamic_load, model.dynamics.can_slip, model.dt)
