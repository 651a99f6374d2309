"""Frames in which no time goes by, run until their values stop changing."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from jaxsim.airframe.constants import GRAVITY
from jaxsim.airframe.run_settings import starting_conditions
from jaxsim.controls.channels import ControlsStage
from jaxsim.core.frame import Frame
from jaxsim.core.slots import BALANCED, GROUND, slot_name
from jaxsim.dynamics.initial_conditions import (
    CLIMBS,
    CONDITIONS,
    Initial,
    on_the_ground,
    read_conditions,
)
from jaxsim.dynamics.interface import GROUND_AXES
from jaxsim.graph.nodes import Input, Value, is_constant
from jaxsim.graph.ops import atan, indicator, tan
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.lever import Lever
from jaxsim.model.trim import governors, integrators, reservoirs
from jaxsim.parsers.errors import ModelError

# A property that is read before it is written delays a value by a frame. This many passes carry a
# value through every such delay. Work that repeats between passes is merged, so they cost little.
_PASSES = 10
_GOVERNOR_PASSES = (2, 4)  # the second search has the oil pressure at the first one's speed
_FILLING_PASS = 3  # by now the engines that drive the pumps are running
_SETTLING_TOLERANCE = 0.01  # g and rad/s², on the change between the last two passes


@dataclass(frozen=True)
class Freedoms:
    """What trim may move, besides α, the bank and the stages' own unknowns."""

    is_trimmed: bool  # if not, only the stages' unknowns move
    levers: Mapping[str, Lever] = field(default_factory=dict)
    slips_for: str | None = None  # the axis that has no lever, and is balanced by sideslip
    # The integrators that start away from zero, each with its condition from ``pair_integrators``.
    preloaded: Mapping[str, str] = field(default_factory=dict)
    on_ground: bool = False  # ground contact is on, and a trim finds the height, pitch and roll

    @property
    def pinned(self) -> list[str]:
        """The levers' properties that the controls write, and that trim overrules."""
        return [name for lever in self.levers.values() if lever.is_pinned for name in lever.names]


@dataclass(frozen=True)
class Settled:
    frame: Frame
    imbalances: dict[str, Value]  # by equation
    lost: set[str]  # the axes whose levers the controls overwrote


def trial_name(equation: str) -> str:
    """Return the name of the input that holds the unknown which is paired with this equation."""
    return slot_name("trial", equation)


def glides(model: AircraftModel, names: Collection[str]) -> bool:
    """Return whether the flight path is trim's unknown for the thrust equation."""
    return not model.airframe.engines and all(name not in names for name in CLIMBS)


def settle(
    model: AircraftModel, names: Collection[str], freedoms: Freedoms, pinned: Collection[str] = ()
) -> Settled:
    """Run trim frames until they settle. Each of ``names`` and of the unknowns is an input."""
    frame = _first_frame(model, names, freedoms)
    positions: dict[str, Value] = {}
    for axis, lever in freedoms.levers.items():
        for name, travel in lever.travel:  # an elevon belongs to two levers
            neutral = positions.get(name, model.layout.defaults.get(name, 0.0))
            if axis == "thrust" and is_constant(neutral) and 0 < neutral < travel:
                neutral = 0.0  # a throttle that is declared part open can still close
            positions[name] = neutral + Input(trial_name(axis)) * travel
    frame.update(positions)
    frame.pinned = {name: frame[name] for name in (*freedoms.pinned, *pinned)}
    for label in freedoms.preloaded:
        integrators.preload(label, Input(trial_name(label)), frame)

    # The airframe goes first, so that the controls never latch on air data that isn't there yet.
    for _ in range(2):
        model.stages.without(ControlsStage).run(frame)
    if model.remembered:
        conditions = starting_conditions(frame)
        frame.update({name: conditions[name] for name in model.remembered})
    levels: dict[str, tuple[Value, Value]] = {}
    for index in range(_PASSES - 1):
        if index == _FILLING_PASS and freedoms.is_trimmed:
            levels = reservoirs.filled_levels(model, frame, names)
        if index in _GOVERNOR_PASSES:
            governors.find_held_speeds(model, frame)
        reservoirs.fill(levels, frame)
        model.stages.run(frame)
    before = model.stages.trim_residuals(frame)
    model.stages.run(frame)
    imbalances = model.stages.trim_residuals(frame)
    change = sum(abs(imbalances[name] - before[name]) for name in model.dynamics.balances)
    imbalances["unsettled"] = indicator(change > _SETTLING_TOLERANCE)
    lost = {
        axis
        for axis, lever in freedoms.levers.items()
        if any(frame[name] is not positions[name] for name in lever.names)
    }
    return Settled(frame, imbalances, lost)


def _first_frame(model: AircraftModel, names: Collection[str], freedoms: Freedoms) -> Frame:
    frame, dynamics = Frame(model.layout, in_trim=True), model.dynamics
    frame[BALANCED], frame[GROUND] = float(freedoms.is_trimmed), float(freedoms.on_ground)
    model.stages.begin_trim(frame)
    frame.update({name: Input(name) for name in sorted(names) if name not in CONDITIONS})
    given = {name: Input(name) for name in names if name in CONDITIONS}
    if freedoms.is_trimmed and freedoms.on_ground:
        depth, pitch, roll = (Input(trial_name(axis)) for axis in GROUND_AXES)
        start = on_the_ground(given, -depth, pitch, roll, frame)
    else:
        start = read_conditions(given, frame)
        start = _with_unknowns(model, names, start) if freedoms.is_trimmed else start
    if freedoms.slips_for:
        start = replace(start, beta=Input(trial_name(freedoms.slips_for)))
    frame.update(dict.fromkeys(dynamics.track, 0.0) | dynamics.initial(start, frame))
    for unknown in model.stages.trim_unknowns(freedoms.is_trimmed):
        frame[unknown.slot] = Input(trial_name(unknown.equation))
    return frame


def _with_unknowns(model: AircraftModel, names: Collection[str], start: Initial) -> Initial:
    """Return the initial conditions with trim's unknowns in them.

    The side force is balanced by the bank angle or, if that is given, by the turn rate.
    """
    if start.roll is not None and start.turn_rate is not None:
        raise ModelError("the bank and the rate of turn both give the turn; keep one")
    start = replace(start, alpha=Input(trial_name("lift")), given_pitch=None)
    if glides(model, names):
        start = replace(start, flight_path=Input(trial_name("thrust")))
    if not model.dynamics.can_slip:
        return start
    extra, rate_per_tan_bank = Input(trial_name("side")), GRAVITY / start.airspeed
    if start.roll is not None:
        return replace(start, turn_rate=(tan(start.roll) + extra) * rate_per_tan_bank)
    coordinated = 0.0 if start.turn_rate is None else atan(start.turn_rate / rate_per_tan_bank)
    return replace(start, roll=coordinated + extra)
