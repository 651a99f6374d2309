"""Thrusters, which turn an engine's output into a force and a moment."""

from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import Motion
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, cos
from jaxsim.graph.vectors import Axes, Load, Vector
from jaxsim.parsers.engines import Electric, Piston, Turboprop
from jaxsim.parsers.propulsion import Engine
from jaxsim.propulsion.engine_run import Running
from jaxsim.propulsion.propeller import has_p_factor, propeller_load


def thruster_settings(engine: Engine) -> dict[str, float]:
    """Return the thruster's properties that a user may set, with their defaults."""
    settings = Vector(*engine.location).named("{}-position")
    if not engine.pointing:
        settings |= {"pitch-angle-rad": engine.pitch, "yaw-angle-rad": engine.yaw}
    if propeller := engine.propeller:
        settings["blade-angle"] = propeller.blades.pitch[0]
        settings["constant-speed-mode"] = float(propeller.blades.is_governed)
        settings["propeller-sense"] = propeller.sense
        if has_p_factor(propeller):  # it computes where the thrust acts
            del settings["y-position"], settings["z-position"]
    elif engine.nozzle_area is None and not engine.pointing:
        settings["reverser-angle-rad"] = 0.0
    return settings


def thruster_load(effort: Value, motion: Motion, mass: Mass, run: Running) -> Load:
    engine = run.engine
    if engine.pointing:
        axes = Axes(Vector(*engine.pointing), Vector(), Vector())
    else:
        axes = Axes.turned(engine.roll, run["pitch-angle-rad"], run["yaw-angle-rad"])
    if engine.propeller:
        return propeller_load(engine.propeller, effort, axes, motion, mass, run)
    if isinstance(engine.core, Piston | Turboprop | Electric):  # their shaft is then at rest
        effort = at_least(effort, 0.0)
    if engine.nozzle_area is not None:
        effort = at_least(effort - run.air.pressure * engine.nozzle_area, 0.0)
    elif not engine.pointing:
        effort *= cos(run["reverser-angle-rad"])
    run["thrust-lbs"], force = effort, axes.x * effort
    return Load(force, mass.arm(run.frame.vector(f"{engine.name}/{{}}-position")).cross(force))
