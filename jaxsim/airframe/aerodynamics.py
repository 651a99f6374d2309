"""The aerodynamic force and moment: the XML's functions, summed and transferred to the CG."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress

from jaxsim.airframe.load_stage import LoadStage
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.metrics import REFERENCE_POINT, declare_metrics
from jaxsim.airframe.motion import Motion
from jaxsim.controls.functions import declare_functions, evaluate, latch
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.graph.factoring import factored_sum
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, checked_later, divide, equal, nonzero, where
from jaxsim.graph.vectors import Load, Vector
from jaxsim.parsers.aerodynamics import Aerodynamics
from jaxsim.parsers.airframe import Metrics
from jaxsim.parsers.expressions import Function

_MIN_ALPHA, _MAX_ALPHA = "aero/alpha-min-rad", "aero/alpha-max-rad"


@dataclass(frozen=True)
class AerodynamicsStage(LoadStage):
    """The stage that adds the aerodynamic force and moment."""

    model: Aerodynamics
    metrics: Metrics

    kind = "aero"

    def declare(self, layout: Layout) -> None:
        functions = scaled_functions(self.model)
        declare_functions(functions.values(), layout)
        layout.declare_settings(dict.fromkeys(functions, 1.0))
        lowest, highest = self.model.alpha_limits or (0.0, 0.0)
        layout.declare_settings({_MIN_ALPHA: lowest, _MAX_ALPHA: highest})
        declare_metrics(self.metrics, layout)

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
    # The lift coefficient is the previous frame's lift over this frame's dynamic pressure.
    qbar, area = frame["aero/qbar-psf"], metrics.wing_area
    lift = frame["forces/fwz-aero-lbs"] / at_least(qbar * area, area) if area else 0.0
    frame["aero/cl-squared"] = where(qbar > 1.0, lift * lift, frame["aero/cl-squared"])
    _evaluate_scaled(model.functions, frame)  # these read the previous frame's qbar-area and ci2vel
    _publish_inputs(model, metrics, motion, frame)
    sums, at_cg = [], []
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
    arm = mass.arm(frame.vector(REFERENCE_POINT)) - Vector(shift * metrics.chord)
    moment += arm.cross(force - in_body(at_cg))

    _publish_components(Load(force, moment), in_wind_axes, motion, frame)
    return Load(force, moment)


def _publish_components(load: Load, in_wind_axes: Vector, motion: Motion, frame: Frame) -> None:
    """Publish the load in wind and stability axes. Drag and lift are positive."""
    in_stability_axes = motion.stability_axes.resolve(load.force)
    for letter, (x, y, z) in (("w", in_wind_axes), ("s", in_stability_axes)):
        frame.update(Vector(-x, y, -z).named(f"forces/f{letter}{{}}-aero-lbs"))
    for name, axes in (("wind", motion.wind_axes), ("stab", motion.stability_axes)):
        moment = axes.resolve(load.moment)
        frame.update(moment.named(f"moments/{{}}-{name}-aero-lbsft", ("roll", "pitch", "yaw")))
    drag, _, lift = in_wind_axes
    frame["forces/lod-norm"] = where(nonzero(drag), abs(divide(lift, drag)), 0.0)


def _publish_inputs(model: Aerodynamics, metrics: Metrics, motion: Motion, frame: Frame) -> None:
    alpha, qbar = motion.alpha, frame["aero/qbar-psf"]
    per_speed = 1.0 / motion.airspeed
    frame["aero/qbar-area"] = qbar * metrics.wing_area
    frame["aero/bi2vel"] = per_speed * (metrics.span / 2)
    frame["aero/ci2vel"] = per_speed * (metrics.chord / 2)
    frame["aero/alpha-wing-rad"] = alpha + metrics.incidence

    stalled = 0.0
    if model.stall_hysteresis:
        low, high = model.stall_hysteresis
        stalled = where(alpha > high, 1.0, where(alpha < low, 0.0, frame["aero/stall-hyst-norm"]))
    has_no_limit = equal(frame[_MAX_ALPHA], 0.0)
    highest = where(has_no_limit, 1.0, frame[_MAX_ALPHA])
    warning = where(has_no_limit, 0.0, at_least(10.0 * (alpha / highest - 0.85), 0.0))
    frame["aero/stall-hyst-norm"], frame["systems/stall-warn-norm"] = stalled, warning
