"""External forces and moments."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxsim.airframe.inertial import local_axes
from jaxsim.airframe.load_stage import LoadStage
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import Motion
from jaxsim.controls.functions import evaluate
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.graph.ops import checked_later
from jaxsim.graph.vectors import Load, Vector
from jaxsim.parsers.airframe import Airframe
from jaxsim.parsers.external import ExternalLoad

# Users set these to add a correction that the XML lacks. They act at the CG, in body axes.
_EXTRA_FORCE, _EXTRA_MOMENT = ("forces/fb{}-extra-lbs", "xyz"), ("moments/{}-extra-lbsft", "lmn")


@dataclass(frozen=True)
class ExternalLoadsStage(LoadStage):
    """The stage that adds the XML's external reactions and the user's extra force and moment."""

    airframe: Airframe

    kind = "external"

    def declare(self, layout: Layout) -> None:
        layout.declare_settings(_settings(self.airframe.external_loads))

    def load(self, frame: Frame) -> Load:
        motion, mass = frame.require(Motion), frame.require(Mass)
        return _external_load(self.airframe.external_loads, motion, mass, frame)


def _settings(loads: Sequence[ExternalLoad]) -> dict[str, float]:
    settings = Vector().named(*_EXTRA_FORCE) | Vector().named(*_EXTRA_MOMENT)
    for load in loads:
        settings |= Vector(*load.direction).named(*load.direction_pattern)
        if load.location:
            settings |= Vector(*load.location).named(f"{load.name}/location-{{}}-in")
        if not load.magnitude:
            settings[load.magnitude_name] = 0.0
    return settings


def _external_load(loads: Sequence[ExternalLoad], motion: Motion, mass: Mass, frame: Frame) -> Load:
    total = Load(frame.vector(*_EXTRA_FORCE), frame.vector(*_EXTRA_MOMENT))
    for load in loads:
        if load.magnitude:
            frame[load.magnitude_name] = evaluate(load.magnitude, frame, finite=True)
        vector = frame.vector(*load.direction_pattern) * checked_later(frame[load.magnitude_name])
        if load.frame == "INERTIAL":
            vector = local_axes(frame).resolve(vector)
        if load.frame != "BODY":
            is_wind = load.frame == "WIND"
            vector = motion.wind_axes.compose(vector) if is_wind else motion.body.resolve(vector)
        if load.location:
            arm = mass.arm(frame.vector(f"{load.name}/location-{{}}-in"))
            total += Load(vector, arm.cross(vector))
        else:
            total += Load(moment=vector)
    return total
