"""Says why a trim failed: its residuals, the levers at their limits, or what stops an engine."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxsim.core.slots import is_slot
from jaxsim.core.status import Status
from jaxsim.graph.program import Program, computable
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.trim import newton
from jaxsim.model.trim.equations import Posed
from jaxsim.parsers.engines import Piston
from jaxsim.parsers.names import indexed, tank_name
from jaxsim.parsers.propulsion import Engine
from jaxsim.propulsion.piston import MAGNETOS
from jaxsim.propulsion.powerplant import can_stop
from jaxsim.propulsion.turbine import CUTOFF

_UNITS = {
    **dict.fromkeys(("lift", "thrust", "side"), "g"),
    **dict.fromkeys(("pitch", "roll", "yaw"), "rad/s²"),
}
_MAX_SWITCHES = 8


def explain(model: AircraftModel, posed: Posed, given: Mapping[str, Any], status: Status) -> str:
    """Return sentences on a failed trim, each on a line of its own."""
    if status == Status.TRIM_CONDITIONS:
        return ""
    problem = posed.problem
    given = {name: np.asarray(value, np.float64) for name, value in given.items()}
    with np.errstate(all="ignore"):
        x, jacobian, _, residuals = problem.search(given, np)
    values = _Values(model, posed, problem.named(x, given))
    lines = [
        line for index, e in enumerate(model.airframe.engines) for line in _engine(e, index, values)
    ]
    unmet = zip(problem.equations, residuals, newton.is_unmet(residuals, jacobian, np), strict=True)
    left = {name: residual for name, residual, is_unmet in unmet if is_unmet and name in _UNITS}
    if left:
        amounts = (f"{name} {residual:+.3g} {_UNITS[name]}" for name, residual in left.items())
        lines.append(f"Out of balance: {', '.join(amounts)}.")
    for equation, unknown, position in zip(problem.equations, problem.unknowns, x, strict=False):
        if min(position - unknown.low, unknown.high - position) < 1e-6:
            lines += _at_limit(equation, posed, values)
    if "thrust" in left:
        lines += _blades(model, values)
    for axis in left.keys() & {"pitch", "roll", "yaw", "thrust"} - set(posed.moved):
        advice = f'name one, as in levers={{"{axis}": NAME}}'
        lines.append(f"No property was found that controls the {axis}; {advice}.")
    lines += _held_at_zero(model, given)
    return "".join(f"\n  {line}" for line in lines)


def _blades(model: AircraftModel, values: "_Values") -> Iterator[str]:
    """Yield the pitch of each propeller whose lever is at 0, which on some aircraft feathers it."""
    for index, engine in enumerate(model.airframe.engines):
        lever = indexed("fcs/advance-cmd-norm", index)
        if engine.propeller and engine.propeller.blades.is_variable and not values[lever]:
            angle = values.shown(f"{engine.name}/blade-angle")
            yield f"The propeller lever {lever} is 0, and {angle}; give the lever a value up to 1."


def _held_at_zero(model: AircraftModel, given: Mapping[str, Any]) -> list[str]:
    """Name the host's properties that the airframe itself reads, as they may be factors."""
    names = sorted(set(model.missing).intersection(model.airframe_inputs).difference(given))
    if not names:
        return []
    listed = ", ".join(names[:_MAX_SWITCHES]) + " and others" * (len(names) > _MAX_SWITCHES)
    description = model.description
    has_set = description.entry == description.path and any(description.folder.glob("*-set.xml"))
    advice = " Load the aircraft's -set.xml to get FlightGear's values." * has_set
    return [f"zero_missing holds these at 0, and the airframe reads them: {listed}.{advice}"]


class _Values:
    """The properties at the point where the solver stopped."""

    def __init__(self, model: AircraftModel, posed: Posed, inputs: Mapping[str, Any]) -> None:
        self.model, self._frame, self._inputs = model, posed.frame, inputs

    def __getitem__(self, name: str) -> float:
        found = Program.of(computable({name: self._frame[name]})).eager(self._inputs)
        return float(found.get(name, np.nan))

    def shown(self, name: str) -> str:
        return f"{name} = {self[name]:.4g}"

    def traced(self, name: str) -> str:
        """Show a property with the inputs that the controls compute it from, those at 0 first."""
        model = self.model
        others = {name, *model.written, *model.computed, *model.layout.settings}
        switches = [n for n in model.wiring.sources([name]) if n not in others and not is_slot(n)]
        switches = [n for n in switches if n not in model.layout.setters]
        switches.sort(key=lambda n: self[n] != 0)
        listed = ", ".join(map(self.shown, switches[:_MAX_SWITCHES]))
        more = " and others" * (len(switches) > _MAX_SWITCHES)
        return self.shown(name) + (listed and f", which the controls set from {listed}{more}")


def _at_limit(equation: str, posed: Posed, values: _Values) -> list[str]:
    if lever := posed.freedoms.levers.get(equation):
        return [
            f"The {equation} lever is at its limit: {', '.join(map(values.shown, lever.names))}."
        ]
    names = {
        "lift": "aero/alpha-deg",
        "side": "attitude/phi-deg",
        "thrust": "flight-path/gamma-deg",
    }
    names[posed.freedoms.slips_for or ""] = "aero/beta-deg"
    name = names.get(equation, f"{equation}/propeller-rpm")
    return [f"At its limit: {values.shown(name)}."] if name in values.model.computed else []


def _engine(engine: Engine, index: int, values: _Values) -> Iterator[str]:
    """Yield what keeps an engine from running, if it doesn't run."""
    if not can_stop(engine) or values[f"{engine.name}/set-running"]:
        return
    is_piston, mixture = isinstance(engine.core, Piston), indexed("fcs/mixture-pos-norm", index)
    if is_piston:
        causes = [name for name in (MAGNETOS, mixture) if not values[name]]
    else:
        causes = [name for name in (CUTOFF, f"{engine.name}/seized") if values[name] > 0]
    tanks = values.model.airframe.equipment.tanks
    dry = {feed: _why_dry(feed, tanks[feed].density, len(tanks), values) for feed in engine.feeds}
    if all(dry.values()):
        causes += [name for names in dry.values() for name in names]
    if not engine.feeds:
        yield f"{engine.name} doesn't run: it has no <feed>."
    elif causes:
        yield f"{engine.name} doesn't run: {'; '.join(map(values.traced, causes))}."
    elif is_piston and engine.propeller:
        shown = map(values.shown, (f"{engine.name}/engine-rpm", mixture, f"{engine.name}/AFR"))
        yield f"{engine.name} is below idle, or too rich or lean to fire: {', '.join(shown)}."


def _why_dry(feed: int, density: float, count: int, values: _Values) -> list[str]:
    """Return the properties that keep a tank from supplying its engine."""
    name = tank_name(feed)
    causes = [] if 1 <= values[f"{name}/priority"] <= count else [f"{name}/priority"]
    if values[f"{name}/contents-lbs"] <= values[f"{name}/unusable-volume-gal"] * density:
        inflow = f"{name}/external-flow-rate-pps"
        causes += [f"{name}/contents-lbs", *[inflow] * (inflow in values.model.wiring.written)]
    return causes
