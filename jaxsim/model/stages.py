"""The stages of a frame that follow the controls, up to the total force and moment."""

from jaxsim.airframe import mass as masses
from jaxsim.airframe import wind
from jaxsim.airframe.aerodynamics import aerodynamic_load, scaled_functions
from jaxsim.airframe.air_data import update_air_data
from jaxsim.airframe.atmosphere import TEMPERATURE_OFFSET, Air
from jaxsim.airframe.constants import DEGREES_PER_RADIAN
from jaxsim.airframe.external import external_load, external_settings
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import TERRAIN, Motion
from jaxsim.controls.built_ins import initial_values
from jaxsim.controls.functions import latch
from jaxsim.core.frame import Frame
from jaxsim.graph.vectors import Load, Vector
from jaxsim.parsers.airframe import Airframe
from jaxsim.parsers.names import indexed, tank_name
from jaxsim.propulsion.powerplant import propulsion_settings, propulsive_load


def airframe_settings(airframe: Airframe) -> dict[str, float]:
    """The airframe's properties that a user may set, with their defaults."""
    return {
        **initial_values(airframe.equipment),
        **masses.DISPERSIONS,
        **dict.fromkeys(scaled_functions(airframe.aerodynamics), 1.0),
        **propulsion_settings(airframe),
        **external_settings(airframe.external_loads),
        **wind.SETTINGS,
        TEMPERATURE_OFFSET: 0.0,
        TERRAIN: 0.0,
    }


def airframe_constants(airframe: Airframe) -> dict[str, float]:
    metrics, equipment = airframe.metrics, airframe.equipment
    wheels = [indexed(contact.stem, i) for i, contact in enumerate(equipment.contacts)]
    in_free_flight = ("WOW", "compression-ft", "compression-velocity-fps", "wheel-speed-fps")
    return {
        "metrics/Sw-sqft": metrics.wing_area,
        "metrics/bw-ft": metrics.span,
        "metrics/cbarw-ft": metrics.chord,
        "metrics/iw-rad": metrics.incidence,
        "metrics/iw-deg": metrics.incidence * DEGREES_PER_RADIAN,
        "metrics/Sh-sqft": metrics.horizontal_tail_area,
        "metrics/lh-ft": metrics.horizontal_tail_arm,
        "metrics/Sv-sqft": metrics.vertical_tail_area,
        "metrics/lv-ft": metrics.vertical_tail_arm,
        **Vector(*metrics.reference_point).named("metrics/aero-rp-{}-in"),
        **Vector(*metrics.eye_point).named("metrics/eyepoint-{}-in"),
        **Vector(*metrics.visual_point).named("metrics/visualrefpoint-{}-in"),
        **{f"{tank_name(i)}/density-lbs_per_gal": t.density for i, t in enumerate(equipment.tanks)},
        "gear/num-units": float(len(wheels)),
        "gear/wow": 0.0,
        **{f"{wheel}/{name}": 0.0 for wheel in wheels for name in in_free_flight},
        # JSBSim leaves these at 1, and goes by gear/gear-pos-norm.
        **{
            f"{wheel}/pos-norm": 1.0
            for wheel, c in zip(wheels, equipment.contacts, strict=True)
            if c.retracts
        },
        **_named(Load(), "gear"),
    }


def total_load(airframe: Airframe, motion: Motion, air: Air, mass: Mass, frame: Frame) -> Load:
    """Without gravity."""
    update_air_data(airframe.metrics, motion, air, mass, frame)

    def published(kind: str, load: Load) -> Load:
        frame.update(_named(load, kind))  # at once: the next stage's functions may read it
        return load

    aero = airframe.aerodynamics
    total = published("prop", propulsive_load(airframe, motion, air, mass, frame))
    total += published("aero", aerodynamic_load(aero, airframe.metrics, motion, mass, frame))
    latch(airframe.functions["external_reactions"], frame, finite=True)
    total += published("external", external_load(airframe.external_loads, motion, mass, frame))
    return published("total", total)


def _named(load: Load, kind: str) -> dict[str, float]:
    forces = load.force.named(f"forces/fb{{}}-{kind}-lbs")
    return forces | load.moment.named(f"moments/{{}}-{kind}-lbsft", "lmn")
