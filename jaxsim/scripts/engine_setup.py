"""What loading, a pause and ``propulsion/set-running`` do to the engines, as in JSBSim."""

from collections.abc import Collection
from dataclasses import replace

from jaxsim.airframe.air_data import AirDataStage
from jaxsim.airframe.ambient import AtmosphereStage
from jaxsim.airframe.atmosphere import SEA_LEVEL_PRESSURE, SEA_LEVEL_TEMPERATURE
from jaxsim.airframe.constants import PASCALS_PER_PSF
from jaxsim.airframe.mass import MassStage
from jaxsim.core.frame import Frame
from jaxsim.core.slots import owner_of, slot_name
from jaxsim.core.stage import Stages
from jaxsim.dynamics.motion_stages import KinematicsStage
from jaxsim.graph.nodes import Input, Value
from jaxsim.graph.program import Program, computable
from jaxsim.parsers.engines import Piston, Turbine, Turboprop
from jaxsim.parsers.names import indexed
from jaxsim.parsers.propulsion import Engine
from jaxsim.propulsion.engine_run import SPEED, gauges_of
from jaxsim.propulsion.ignition import CUTOFF, MAGNETOS, switch_slot
from jaxsim.propulsion.piston import INTAKE
from jaxsim.propulsion.powerplant import PropulsionStage
from jaxsim.propulsion.starting import PAUSED, STOPPED
from jaxsim.propulsion.tanks import FREEZE
from jaxsim.scripts.host import Host

# The engines take long steps until each one's thrust has stayed the same for many of them.
_STEP, _MAX_STEPS, _STEADY_STEPS, _STEADY_THRUST = 0.5, 6000, 121, 1e-4


def belongs_to(engine: Engine, name: str) -> bool:
    return f"{owner_of(name)}/".startswith(f"{engine.name}/")


def make_cold(host: Host) -> None:
    """Stop every engine. The magnetos are off unless something has set them."""
    for engine in host.model.airframe.engines:
        if isinstance(engine.core, Piston):
            host.values.setdefault(switch_slot(engine, MAGNETOS), 0.0)
            host.values[slot_name(engine.name, INTAKE)] = SEA_LEVEL_PRESSURE * PASCALS_PER_PSF
            for part in ("exhaust", "head", "oil"):
                host.values[slot_name(gauges_of(engine), part)] = SEA_LEVEL_TEMPERATURE / 1.8
        elif isinstance(engine.core, Turbine | Turboprop):
            host.values |= {switch_slot(engine, CUTOFF): 1.0, slot_name(engine.name, STOPPED): 1.0}


def note_pause(host: Host) -> None:
    for engine in host.model.airframe.engines:
        if isinstance(engine.core, Turbine | Turboprop):
            host.values[slot_name(engine.name, PAUSED)] = 1.0


def set_running(host: Host, indices: Collection[int]) -> None:
    """Mark these engines as running, and bring all to rest with these at full throttle."""
    engines, levers = host.model.airframe.engines, dict[str, float]()
    for index in indices:
        engine, mixture = engines[index], 1.0
        host.values[indexed("fcs/mixture-cmd-norm", index)] = 1.0
        if isinstance(engine.core, Piston):
            mixture, host.values[switch_slot(engine, MAGNETOS)] = (
                1.3 * host["atmosphere/delta"],
                3.0,
            )
            if engine.propeller:
                speed = 2 * engine.core.idle_rpm / (60 * engine.propeller.gear_ratio)
                host.values[slot_name(engine.name, SPEED)] = speed
        elif isinstance(engine.core, Turbine | Turboprop):
            host.values |= {f"{engine.name}/set-running": 1.0, slot_name(engine.name, PAUSED): 1.0}
        levers[indexed("fcs/throttle-pos-norm", index)] = 1.0
        levers[indexed("fcs/mixture-pos-norm", index)] = mixture
    for engine in engines:
        step, thrust, steady = _long_step(host, engine, levers), f"{engine.name}/thrust-lbs", 0
        for _ in range(_MAX_STEPS):
            before = host.values.get(thrust, 0.0)
            host.values |= host.run(step)
            steady = steady + 1 if abs(host.values[thrust] - before) < _STEADY_THRUST else 0
            if steady == _STEADY_STEPS:
                break


def _long_step(host: Host, engine: Engine, levers: dict[str, float]) -> Program:
    """Return one engine's step, with everything else about the aircraft held constant."""
    model, layout = host.model, host.layout
    own = {name for name in model.written if belongs_to(engine, name)}
    host.values |= {name: layout.defaults.get(name, 0.0) for name in own - host.values.keys()}

    def before(name: str) -> Value | None:
        return Input(name) if name in own else host.known(name)

    frame = Frame(replace(layout, dt=_STEP), before, in_trim=True)
    Stages(
        KinematicsStage(model.dynamics),
        AtmosphereStage(),
        MassStage(model.airframe),
        AirDataStage(model.airframe.metrics),
    ).run(frame)
    frame.in_trim = False
    frame.update(levers | {FREEZE: 1.0})
    PropulsionStage(model.airframe).load(frame)
    return Program.of(computable({name: frame[name] for name in own & frame.values.keys()}))
