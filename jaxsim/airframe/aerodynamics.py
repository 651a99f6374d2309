"""The aerodynamic force and moment: the XML's functions, summed and brought to the CG."""

from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import Motion
from jaxsim.controls.functions import evaluate, latch
from jaxsim.frame import Frame
from jaxsim.graph.ops import at_least, checked_later, where
from jaxsim.graph.vectors import Load, Vector
from jaxsim.parsers.aerodynamics import Aerodynamics
from jaxsim.parsers.airframe import Metrics


def aerodynamic_load(
    model: Aerodynamics, metrics: Metrics, motion: Motion, mass: Mass, frame: Frame
) -> Load:
    latch(model.functions, frame, finite=True)  # they see the last frame's qbar-area and ci2vel
    _publish_inputs(model, metrics, motion, frame)
    sums = [checked_later(sum(latch(axis, frame, finite=True), 0.0)) for axis in model.axes]
    force, moment = Vector(*sums[:3]), Vector(*sums[3:])

    frames = {"WIND": motion.wind_axes, "STABILITY": motion.stability_axes}
    if model.force_frame != "BODY":
        force = Vector(-force.x, force.y, -force.z)
    in_wind_axes = force
    if model.force_frame in frames:
        force = frames[model.force_frame].compose(force)
    if model.force_frame != "WIND":
        in_wind_axes = motion.wind_axes.resolve(force)
    if model.moment_frame in frames:
        moment = frames[model.moment_frame].compose(moment)
    shift = evaluate(model.reference_shift, frame) if model.reference_shift else 0.0
    moment += (mass.arm(metrics.reference_point) - Vector(shift * metrics.chord)).cross(force)

    drag, side, lift = -in_wind_axes.x, in_wind_axes.y, -in_wind_axes.z
    frame.update(Vector(drag, side, lift).named("forces/fw{}-aero-lbs"))
    frame.update(force.named("forces/fb{}-aero-lbs") | moment.named("moments/{}-aero-lbsft", "lmn"))
    frame["forces/load-factor"] = lift / mass.weight
    return Load(force, moment)


def _publish_inputs(model: Aerodynamics, metrics: Metrics, motion: Motion, frame: Frame) -> None:
    alpha, qbar = motion.alpha, frame["aero/qbar-psf"]
    half_per_speed = 0.5 / motion.airspeed
    qbar_area = frame["aero/qbar-area"] = qbar * metrics.wing_area
    frame["aero/bi2vel"] = metrics.span * half_per_speed
    frame["aero/ci2vel"] = metrics.chord * half_per_speed
    frame["aero/alpha-wing-rad"] = alpha + metrics.incidence
    lift = frame["forces/fwz-aero-lbs"] / qbar_area  # the last frame's lift, on this frame's qbar
    frame["aero/cl-squared"] = where(qbar > 1.0, lift * lift, frame["aero/cl-squared"])

    stalled = warning = 0.0
    if model.stall_hysteresis:
        low, high = model.stall_hysteresis
        stalled = where(alpha > high, 1.0, where(alpha < low, 0.0, frame["aero/stall-hyst-norm"]))
    lowest, highest = model.alpha_limits or (0.0, 0.0)
    if highest:
        warning = at_least(10.0 * (alpha / highest - 0.85), 0.0)
    frame["aero/stall-hyst-norm"], frame["systems/stall-warn-norm"] = stalled, warning
    frame["aero/alpha-min-rad"], frame["aero/alpha-max-rad"] = lowest, highest
