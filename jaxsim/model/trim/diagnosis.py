"""Says why a trim failed: its residuals, the levers at their limits, or what stops an engine."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxsim.core.status import Status
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.lever import LEVER_AXES, Lever
from jaxsim.model.trim import newton
from jaxsim.model.trim.equations import Posed
from jaxsim.model.trim.integrators import integrators_of
from jaxsim.model.trim.values import Values, listed
from jaxsim.parsers.engines import Piston
from jaxsim.parsers.names import indexed, tank_name
from jaxsim.parsers.propulsion import Engine
from jaxsim.propulsion.ignition import CUTOFF, MAGNETOS, switch_slot
from jaxsim.propulsion.powerplant import can_stop

_GEAR = "gear/gear-cmd-norm"
_UNITS = {
    **dict.fromkeys(("lift", "thrust", "side"), "g"),
    **dict.fromkeys(("pitch", "roll", "yaw"), "rad/s²"),
}


def explain(model: AircraftModel, posed: Posed, given: Mapping[str, Any], status: Status) -> str:
    """Return sentences on a failed trim, each on a line of its own."""
    if status == Status.TRIM_CONDITIONS:
        return ""
    if status == Status.TRIM_GROUND:
        return "\n  Check its springs, its balance and the thrust, or place it with start."
    problem = posed.problem
    given = {name: np.asarray(value, np.float64) for name, value in given.items()}
    with np.errstate(all="ignore"):
        x, jacobian, _, residuals = problem.search(given, np)
    values = Values(model, posed.frame, problem.named(x, given))
    lines = [
        line for index, e in enumerate(model.airframe.engines) for line in _engine(e, index, values)
    ]
    has_stopped_engine = bool(lines)
    unmet = zip(problem.equations, residuals, newton.is_unmet(residuals, jacobian, np), strict=True)
    left = {name: residual for name, residual, is_unmet in unmet if is_unmet and name in _UNITS}
    if left:
        amounts = (f"{name} {residual:+.3g} {_UNITS[name]}" for name, residual in left.items())
        lines.append(f"Out of balance: {', '.join(amounts)}.")
    for equation, unknown, position in zip(problem.equations, problem.unknowns, x, strict=False):
        if min(position - unknown.low, unknown.high - position) < 1e-6:
            lines += _at_limit(equation, posed, values)
    for axis, lever in posed.freedoms.levers.items():
        column = jacobian[:, problem.equations.index(axis)]
        if axis in left and not has_stopped_engine and not column.any():
            lines.append(f"The {axis} lever has no effect here: {listed(lever.names)}.")
    if "thrust" in left:
        lines += _blades(model, values)
    if status == Status.TRIM_THRUST:
        lines += _gear(model, values)
    # No throttle has any effect on an engine that doesn't run.
    axes = [axis for axis in LEVER_AXES if axis != "thrust" or not has_stopped_engine]
    for axis in (axis for axis in axes if axis in left and axis not in posed.moved):
        lines.append(
            f"No property was found that controls the {axis}. Name one in levers: "
            f'levers = {{{axis} = "NAME"}} in a scenario, or levers={{"{axis}": "NAME"}} in Python.'
        )
    lines += _held_at_zero(model, given)
    return "".join(f"\n  {line}" for line in lines)


def _blades(model: AircraftModel, values: Values) -> Iterator[str]:
    """Yield the pitch of each propeller whose lever is at 0, which on some aircraft feathers it."""
    for index, engine in enumerate(model.airframe.engines):
        lever = indexed("fcs/advance-cmd-norm", index)
        if engine.propeller and engine.propeller.blades.is_variable and not values[lever]:
            angle = values.shown(f"{engine.name}/blade-angle")
            yield f"The propeller lever {lever} is 0, and {angle}; give the lever a value up to 1."


def _gear(model: AircraftModel, values: Values) -> Iterator[str]:
    """Yield a reminder if a retractable gear is down, as it is by default."""
    contacts = model.airframe.equipment.contacts
    if any(contact.retracts for contact in contacts) and values[_GEAR] > 0:
        yield f"The gear is down, which adds drag; raise it with {_GEAR} = 0."


def _held_at_zero(model: AircraftModel, given: Mapping[str, Any]) -> list[str]:
    """Name the host's properties that the airframe itself reads, as they may be factors."""
    names = sorted(set(model.missing).intersection(model.airframe_inputs).difference(given))
    if not names:
        return []
    description = model.description
    has_set = description.entry == description.path and any(description.folder.glob("*-set.xml"))
    advice = " Load the aircraft's -set.xml to get FlightGear's values." * has_set
    return [f"zero_missing holds these at 0, and the airframe reads them: {listed(names)}.{advice}"]


def _at_limit(equation: str, posed: Posed, values: Values) -> list[str]:
    if lever := posed.freedoms.levers.get(equation):
        shown = ", ".join(map(values.shown, lever.names))
        lines = [f"The {equation} lever is at its limit: {shown}."]
        if equation != "thrust" and (label := _commanded_integrator(lever, values.model)):
            lines.append(
                f"It commands the integrator {label}, which trim doesn't run. "
                "If that moves the surface, name the surface itself in levers."
            )
        return lines
    names = {
        "lift": "aero/alpha-deg",
        "side": "attitude/phi-deg",
        "thrust": "flight-path/gamma-deg",
    }
    names[posed.freedoms.slips_for or ""] = "aero/beta-deg"
    name = names.get(equation, f"{equation}/propeller-rpm")
    return [f"At its limit: {values.shown(name)}."] if name in values.model.computed else []


def _commanded_integrator(lever: Lever, model: AircraftModel) -> str | None:
    for label, rule in integrators_of(model).items():
        if not lever.is_pinned and lever.names[0] in model.wiring.sources([rule.input.name]):
            return label
    return None


def _engine(engine: Engine, index: int, values: Values) -> Iterator[str]:
    """Yield what keeps an engine from running, if it doesn't run."""
    if not can_stop(engine) or values[f"{engine.name}/set-running"]:
        return
    is_piston, mixture = isinstance(engine.core, Piston), indexed("fcs/mixture-pos-norm", index)
    if is_piston:
        causes = [MAGNETOS] * (not values[switch_slot(engine, MAGNETOS)])
        causes += [mixture] * (not values[mixture])
    else:
        causes = [CUTOFF] * (values[switch_slot(engine, CUTOFF)] > 0)
        causes += [name for name in [f"{engine.name}/seized"] if values[name] > 0]
    tanks = values.model.airframe.equipment.tanks
    dry = {feed: _why_dry(feed, tanks[feed].density, len(tanks), values) for feed in engine.feeds}
    if all(dry.values()):
        causes += [name for names in dry.values() for name in names]
    if not engine.feeds:
        yield f"{engine.name} doesn't run: it has no <feed>."
    elif causes:
        yield f"{engine.name} doesn't run: {'; '.join(map(values.traced, causes))}."
    elif is_piston and engine.propeller:
        shown = ", ".join(values.shown(f"{engine.name}/{n}") for n in ("engine-rpm", "AFR"))
        yield (
            f"{engine.name} is below idle, or too rich or lean to fire: {shown}; "
            f"{values.traced(mixture)}."
        )


def _why_dry(feed: int, density: float, count: int, values: Values) -> list[str]:
    """Return the properties that keep a tank from supplying its engine."""
    name = tank_name(feed)
    causes = [] if 1 <= values[f"{name}/priority"] <= count else [f"{name}/priority"]
    if values[f"{name}/contents-lbs"] <= values[f"{name}/unusable-volume-gal"] * density:
        inflow = f"{name}/external-flow-rate-pps"
        causes += [f"{name}/contents-lbs", *[inflow] * (inflow in values.model.wiring.written)]
    return causes
