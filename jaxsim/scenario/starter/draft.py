"""The text of a first scenario, with comments, from the survey of its aircraft."""

from collections.abc import Iterator, Sequence
from typing import Any

from jaxsim.airframe.constants import FPS_PER_KNOT
from jaxsim.loading import DEFAULT_DT
from jaxsim.model.lever import usual_travel
from jaxsim.scenario.starter.envelope import EAST, HEADING, HEIGHT, SPEED, rounded
from jaxsim.scenario.starter.setpoints import Setpoint, signal_of
from jaxsim.scenario.starter.survey import GEAR, Survey
from jaxsim.scenario.starter.toml_text import comment, entry, noted, value

_GUST = 0.03  # of the airspeed, which turns the wind by about 2°
# The RMS error, as a fraction of the largest step. A climb disturbs the speed, so it has more room.
_TRACKING = {"vertical": 0.2, "lateral": 0.2, "speed": 0.4}
_SURFACE_RATE = 0.05  # the RMS rate, in full travels a second
_BODY_RATES = {
    "pitch": "velocities/q-rad_sec",
    "roll": "velocities/p-rad_sec",
    "yaw": "velocities/r-rad_sec",
}
_HELD_BY = {"pitch": "vertical", "roll": "lateral", "yaw": "lateral"}


def draft(found: Survey, aircraft: str, systems: Sequence[str]) -> str:
    """Return the scenario. ``aircraft`` and ``systems`` are as its file should name them."""
    tables = [_top(found, aircraft, systems), _start(found), _inputs(found), *_goals(found)]
    tables += [_tune(found)] if found.tuned else []
    return "\n\n".join("\n".join(lines) for lines in tables) + "\n"


def _top(found: Survey, aircraft: str, systems: Sequence[str]) -> Iterator[str]:
    commands = "fly, verify or tune" if found.tuned else "fly or verify"
    yield f"# A first scenario, written by jaxsim init. Give it to jaxsim {commands}."
    yield entry("aircraft", aircraft)
    if systems:
        yield entry("systems", systems)
    if found.aircraft.dynamics.can_slip:
        yield entry(
            "dynamics", "rigid-body", "as in JSBSim; a point mass is faster, but can't slip"
        )
    if missing := found.aircraft.missing:
        note = f"undefined inputs: {len(missing)}, which jaxsim inspect lists"
        yield entry("zero_missing", True, note)
    if found.aircraft.dt != DEFAULT_DT:
        yield entry("dt", found.aircraft.dt, "the airframe is too quick for the usual time step")
    if found.mode.held:
        yield entry("seconds", 30 if found.envelope.centre[SPEED] < 50 else 60)
    else:
        yield entry("seconds", 15, "short, because nothing holds the flight path")
        record = ["position/h-sl-ft", "velocities/vc-kts", "attitude/theta-deg"]
        yield entry("record", record + ["aero/beta-deg"] * found.aircraft.dynamics.can_slip)


def _start(found: Survey) -> Iterator[str]:
    envelope, held = found.envelope, found.mode.held
    yield "[start]  # given to trim"
    if found.trim_failure:
        yield from comment("No trim was found, so this start is a guess. Add here what it lacks.")
        yield from comment(found.trim_failure)
    elif envelope.trims_between:
        slowest, fastest = envelope.trims_between
        yield from comment(f"Trim succeeded from {slowest} to {fastest} kt at these heights.")
    for name, (low, high) in ((HEIGHT, envelope.feet), (SPEED, envelope.knots)):
        # A draw can be added to a setpoint, but not converted to its unit.
        fixers = [x.name for x in held if not x.condition and name in x.quantity.varies_with]
        if fixers or low == high:
            note = f"fixed, because {fixers[0]} has another unit" if fixers else ""
            yield entry(name, envelope.centre[name], note)
        else:
            yield entry(name, {"uniform": [low, high]})
    yield entry(HEADING, EAST)
    for name, setting in found.settings.items():
        yield entry(name, setting, "gear up" if name == GEAR else "")
    if held:
        yield "# Filters settle during trim, so the setpoints start where the aircraft is."
    for each in held:
        yield entry(each.name, {"from": each.condition} if each.condition else _level(each))


def _inputs(found: Survey) -> Iterator[str]:
    yield "[inputs]  # set before every frame"
    for name, position in sorted(found.mode.switches.items()):
        yield entry(name, position)
    for each in found.mode.held:
        step, level = rounded(each.step), _level(each)
        draw: dict[str, Any] = {"uniform": [level - step, level + step]}
        if each.condition:
            draw = {"from": each.condition, "uniform": [-step, step]}
        yield entry(each.name, draw, each.quantity.name)
    size = rounded(_GUST * FPS_PER_KNOT * found.envelope.centre[SPEED])
    damped, is_free = _damped_axes(found), not found.mode.held
    if is_free or "pitch" in damped:
        gust = {"ramps": [[1, 0], [1.5, size], [2, 0]]}
        yield entry("atmosphere/gust-down-fps", gust, "a gust from above")
    if found.aircraft.dynamics.can_slip and (is_free or {"roll", "yaw"} & {*damped}):
        gust = {"ramps": [[3, 0], [3.5, size], [4, 0]]}
        yield entry("atmosphere/gust-north-fps", gust, "a gust from the right")
    if found.other_switches:
        yield "# These switches engage other modes, which may exclude those above:"
    for name, position in found.other_switches:
        yield "# " + entry(name, position)
    if others := [each for each in found.setpoints if each not in found.mode.held]:
        yield "# These setpoints belong to other modes, or to inner loops:"
    for each in others:
        yield "# " + entry(each.name, _level(each), each.quantity.name)


def _goals(found: Survey) -> Iterator[list[str]]:
    for each in found.mode.held:
        signal = signal_of(each, found.aircraft.properties)
        keys: dict[str, Any] = {"signal": signal or each.error}
        keys |= {"target": each.name} if signal else {}
        if signal and each.quantity.period:
            keys["wrap"] = each.quantity.period * each.unit
        limit = rounded(_TRACKING[each.quantity.axis] * each.step)
        yield _goal(f"the RMS error in {each.quantity.name}", "tracking", **keys, at_most=limit)
    if not found.tuned:
        return
    for axis in _damped_axes(found):
        note = f"the RMS {axis} rate that the gusts cause"
        yield _goal(note, "tracking", signal=_BODY_RATES[axis], at_most=0.005)
    surfaces = {name: axis for axis, name in found.surfaces.items() if axis in _BODY_RATES}
    for name, axis in surfaces.items():
        if name in found.mode.fed_back:
            limit = rounded(_SURFACE_RATE * usual_travel(name))
            yield _goal(f"the {axis} control's RMS rate", "rate", signal=name, at_most=limit)
    sections = found.aircraft.model.description.sections
    if any(channel.rate > 1 for section in sections for channel in section.channels):
        yield ["# There are no margin goals, because a channel has an execrate above 1."]
    else:
        yield _goal("in dB, in each tuned loop", "gain-margin", at_least=6, hard=True)
        yield _goal("in degrees", "phase-margin", at_least=45, hard=True)


def _tune(found: Survey) -> Iterator[str]:
    yield "[tune]"
    yield "params = ["
    for pattern in found.tuned:
        tunable = found.aircraft.model.tunables.get(pattern)
        yield noted(f"  {value(pattern)},", f"now {tunable.value:g}" if tunable else "")
    for pattern in found.other_gains:
        yield f"  # {value(pattern)},"
    yield "]"


def _goal(note: str, kind: str, **keys: Any) -> list[str]:
    return [noted("[[goal]]", note), *(entry(*item) for item in {"kind": kind, **keys}.items())]


def _level(setpoint: Setpoint) -> float:
    """Return the value that commands no change, without the digits that don't matter."""
    return rounded(setpoint.rest, 5) if abs(setpoint.rest) > 0.02 * setpoint.step else 0.0


def _damped_axes(found: Survey) -> list[str]:
    """Return the axes that have feedback but no setpoint, so that only a gust exercises them."""
    held = {each.quantity.axis for each in found.mode.held}
    fed_back = (axis for axis in _BODY_RATES if found.surfaces.get(axis) in found.mode.fed_back)
    return [axis for axis in fed_back if _HELD_BY[axis] not in held]
