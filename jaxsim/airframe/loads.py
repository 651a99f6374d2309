"""The stages of a frame that follow the controls, up to the total force and moment."""

import operator
from functools import reduce

from jaxsim.airframe.aerodynamics import aerodynamic_load
from jaxsim.airframe.air_data import update_air_data
from jaxsim.airframe.atmosphere import Air
from jaxsim.airframe.constants import DEGREES_PER_RADIAN, GRAVITY
from jaxsim.airframe.mass import Mass, fuel_in
from jaxsim.airframe.motion import TERRAIN, Motion
from jaxsim.airframe.piston import MAGNETOS, shaft_power
from jaxsim.airframe.propeller import propeller_load, speed_name
from jaxsim.controls.built_ins import initial_values
from jaxsim.controls.functions import evaluate, refuse
from jaxsim.frame import Frame
from jaxsim.graph.ops import checked_later, nonzero, where
from jaxsim.graph.vectors import Load, Vector
from jaxsim.parsers.airframe import Airframe
from jaxsim.parsers.document import Ref
from jaxsim.parsers.names import indexed


def airframe_settings(airframe: Airframe) -> dict[str, float]:
    """The airframe's properties that a user may set, with their defaults."""
    magnitudes = [load.magnitude for load in airframe.external_loads]
    return {
        **initial_values(airframe.equipment),
        **{magnitude.name: 0.0 for magnitude in magnitudes if isinstance(magnitude, Ref)},
        TERRAIN: 0.0,
        MAGNETOS: 3.0,
    }


def airframe_constants(airframe: Airframe) -> dict[str, float]:
    metrics = airframe.metrics
    wheels = [indexed(contact.stem, i) for i, contact in enumerate(airframe.equipment.contacts)]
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
        "accelerations/gravity-ft_sec2": GRAVITY,
        "gear/num-units": float(len(wheels)),
        "gear/wow": 0.0,
        **{f"{wheel}/{name}": 0.0 for wheel in wheels for name in in_free_flight},
    }


def total_load(airframe: Airframe, motion: Motion, air: Air, mass: Mass, frame: Frame) -> Load:
    """Without gravity."""
    update_air_data(airframe.metrics, motion, air, mass, frame)
    load = _propulsive_load(airframe, motion, air, mass, frame)
    load += aerodynamic_load(airframe.aerodynamics, airframe.metrics, motion, mass, frame)
    for external in airframe.external_loads:
        acts = nonzero(evaluate(external.magnitude, frame, finite=True))
        load += Load(Vector(checked_later(where(acts, refuse(external.unsupported), 0.0))))
    _publish(load, "total", frame)
    return load


def _propulsive_load(
    airframe: Airframe, motion: Motion, air: Air, mass: Mass, frame: Frame
) -> Load:
    load = Load()
    for index, engine in enumerate(airframe.engines):
        wet = (
            (fuel_in(airframe, feed, frame) > 0.0)
            & nonzero(frame[f"{indexed('propulsion/tank', feed)}/priority"])
            for feed in engine.feeds
        )
        rpm = frame[speed_name(index)] * (60 * engine.propeller.gear_ratio)
        hp = shaft_power(engine.piston, index, rpm, reduce(operator.or_, wet, False), air, frame)
        load += propeller_load(engine.propeller, index, hp, motion, air, mass, frame)
    _publish(load, "prop", frame)
    return load


def _publish(load: Load, kind: str, frame: Frame) -> None:
    frame.update(load.force.named(f"forces/fb{{}}-{kind}-lbs"))
    frame.update(load.moment.named(f"moments/{{}}-{kind}-lbsft", "lmn"))
