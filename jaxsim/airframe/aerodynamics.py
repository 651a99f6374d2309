"""The aerodynamic force and moment: the XML's functions, summed and transferred to the CG."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress

from jaxsim.airframe.constants import DEGREES_PER_RADIAN
from jaxsim.airframe.load_stage import LoadStage
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import Motion
from jaxsim.controls.functions import declare_functions, evaluate, latch
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.graph.factoring import factored_sum
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, checked_later, where
from jaxsim.graph.vectors import Load, Vector
from jaxsim.parsers.aerodynamics import Aerodynamics
from jaxsim.parsers.airframe import Metrics
from jaxsim.parsers.expressions import Function


@dataclass(frozen=True)
class AerodynamicsStage(LoadStage):
    """The stage that adds the aerodynamic force and moment."""

    model: Aerodynamics
    metrics: Metrics

    kind = "aero"

    def declare(self, layout: Layout) -> None:
        metrics, functions = self.metrics, scaled_functions(self.model)
        declare_functions(functions.values(), layout)
        layout.declare_settings(dict.fromkeys(functions, 1.0))
        layout.declare_constants(
            {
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
            }
        )

    def load(self, frame: Frame) -> Load:
        motion, mass = frame.require(Motion), frame.require(Mass)
        return _aerodynamic_load(self.model, self.metrics, motion, mass, frame)


def scaled_functions(model: Aerodynamics) -> dict[str, Function]:
    """Return each named function, keyed by the scale-factor property that disperses it."""
    return {f"{f.name}/scale": f for f in chain(model.functions, *model.axes) if f.name}


def _evaluate_scaled(functions: Sequence[Function], frame: Frame) -> list[Value]:
    factors = [frame[f"{f.name}/scale"] if f.name else 1.0 for f in functions]
    return latch(functions, frame, finite=True, factors=factors)


def _aerodynamic_load(
    model: Aerodynamics, metrics: Metrics, motion: Motion, mass: Mass, frame: Frame
) -> Load:
    _evaluate_scaled(model.functions, frame)  # these read the previous frame's qbar-area and ci2vel
    _publish_inputs(model, metrics, motion, frame)
    sums, at_cg, qbar = [], [], frame["aero/qbar-psf"]
    for functions, flags in zip(model.axes, model.at_cg, strict=True):
        terms = _evaluate_scaled(functions, frame)
        sums.append(checked_later(factored_sum(terms, qbar)))
        at_cg.append(checked_later(sum(compress(terms, flags), 0.0)))
    frames = {"WIND": motion.wind_axes, "STABILITY": motion.stability_axes}

    def in_body(parts: list[Value]) -> Vector:
        x, y, z = parts[:3]
        force = Vector(x, y, z) if model.force_frame == "BODY" else Vector(-x, y, -z)
        return frames[model.force_frame].compose(force) if model.force_frame in frames else force

    force, moment = in_body(sums), Vector(*sums[3:])
    in_wind_axes = Vector(-sums[0], sums[1], -sums[2])
    if model.force_frame != "WIND":
        in_wind_axes = motion.wind_axes.resolve(force)
    if model.moment_frame in frames:
        moment = frames[model.moment_frame].compose(moment)
    shift = evaluate(model.reference_shift, frame) if model.reference_shift else 0.0
    arm = mass.arm(metrics.reference_point) - Vector(shift * metrics.chord)
    moment += arm.cross(force - in_body(at_cg))

    drag, side, lift = -in_wind_axes.x, in_wind_axes.y, -in_wind_axes.z
    frame.update(Vector(drag, side, lift).named("forces/fw{}-aero-lbs"))
    return Load(force, moment)


def _publish_inputs(model: Aerodynamics, metrics: Metrics, motion: Motion, frame: Frame) -> None:
    alpha, qbar = motion.alpha, frame["aero/qbar-psf"]
    per_speed = 1.0 / motion.airspeed
    qbar_area = frame["aero/qbar-area"] = qbar * metrics.wing_area
    frame["aero/bi2vel"] = per_speed * (metrics.span / 2)
    frame["aero/ci2vel"] = per_speed * (metrics.chord / 2)
    frame["aero/alpha-wing-rad"] = alpha + metrics.incidence
    # The lift coefficient is the previous frame's lift over this frame's dynamic pressure.
    lift = frame["forces/fwz-aero-lbs"] / at_least(qbar_area, metrics.wing_area)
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
