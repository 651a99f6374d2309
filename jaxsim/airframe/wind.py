"""The motion of the air: a steady wind with shear, gusts, and turbulence."""

import math
from dataclasses import dataclass

from jaxsim.airframe import turbulence
from jaxsim.airframe.motion import ORIGIN_ALTITUDE, TERRAIN
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.memory import Memory
from jaxsim.graph.nodes import Value, is_exactly
from jaxsim.graph.ops import (
    at_least,
    atan2,
    clamp,
    cos,
    equal,
    exp,
    length,
    log,
    nonzero,
    sin,
    sqrt,
    times,
    where,
    wrap_angle,
)
from jaxsim.graph.vectors import NED, Axes, Vector

TOTAL, ROUGH = "atmosphere/total-wind-{}-fps", "atmosphere/turb-{}-fps"
WIND, GUST = "atmosphere/wind-{}-fps", "atmosphere/gust-{}-fps"
SHEAR = "atmosphere/shear/{}-fps_ft"
EXPONENT, REFERENCE = "atmosphere/shear/exponent", "atmosphere/shear/reference-agl-ft"
SPEED, DIRECTION = "atmosphere/wind-mag-fps", "atmosphere/psiw-rad"  # it blows towards that
_DEFAULT_SPAN = 30.0  # ft, for the turbulence of a body that has no wing
_COSINE = "atmosphere/cosine-gust/"
SETTINGS = {
    **{pattern.format(axis): 0.0 for pattern in (WIND, GUST, SHEAR) for axis in NED},
    EXPONENT: 0.0,
    REFERENCE: 20.0,
    **{f"{_COSINE}{axis}-velocity-ft_sec": 0.0 for axis in "XYZ"},
    f"{_COSINE}startup-duration-sec": 2.0,
    f"{_COSINE}steady-duration-sec": 4.0,
    f"{_COSINE}end-duration-sec": 2.0,
    f"{_COSINE}magnitude-ft_sec": 1.0,
    f"{_COSINE}frame": 3.0,
    f"{_COSINE}start": 0.0,
    **turbulence.SETTINGS,
}


@dataclass(frozen=True)
class Wind:
    """The air's velocity and angular rates at the aircraft."""

    velocity: Vector  # north, east, down
    rates: Vector  # in body axes


def declare_wind(layout: Layout) -> None:
    layout.declare_settings(SETTINGS)
    layout.declare_memory("cosine-gust", ("start", "left", *NED))
    layout.declare_memory("steady-wind", ["direction"])
    layout.derived |= {SPEED: _speed, DIRECTION: _direction}
    layout.setters |= {SPEED: _set_speed, DIRECTION: _set_direction}
    turbulence.declare_turbulence(layout)


def _speed(frame: Frame) -> Value:
    return length(*frame.vector(WIND, NED))


def _direction(frame: Frame) -> Value:
    """Return the steady wind's direction or, in a calm, the last one that was set."""
    north, east, _ = frame.vector(WIND, NED)
    is_calm = abs(north) + abs(east) < 1e-9
    blowing = wrap_angle(atan2(east, where(is_calm, 1.0, north)))
    return where(is_calm, Memory(frame, "steady-wind")["direction"], blowing)


def _set_speed(frame: Frame, speed: Value) -> None:
    _blow(speed, _direction(frame), frame)


def _set_direction(frame: Frame, direction: Value) -> None:
    _blow(_speed(frame), direction, frame)


def _blow(speed: Value, direction: Value, frame: Frame) -> None:
    Memory(frame, "steady-wind")["direction"] = direction
    frame.update((Vector(cos(direction), sin(direction)) * speed).named(WIND, NED))


def mean_wind(altitude: Value, frame: Frame) -> Vector:
    """Return the wind without turbulence or the cosine gust, in north, east and down."""
    height = at_least(altitude - frame[TERRAIN], 1.0)
    profile = exp(times(frame[EXPONENT], log(height / frame[REFERENCE])))
    shear = frame.vector(SHEAR, NED) * (altitude - frame[ORIGIN_ALTITUDE])
    return frame.vector(WIND, NED) * profile + shear + frame.vector(GUST, NED)


def update_wind(altitude: Value, body: Axes, heading: Value, span: float, frame: Frame) -> Wind:
    """Compute and publish the total wind.

    Turbulence is aligned with ``heading``, and is traversed at the previous frame's airspeed.
    """
    height, airspeed = altitude - frame[TERRAIN], frame["velocities/vt-fps"]
    turbulent, rates = turbulence.turbulence(height, airspeed, span or _DEFAULT_SPAN, frame)
    turbulent = Axes.turned(0.0, 0.0, heading).compose(turbulent)
    total = mean_wind(altitude, frame) + _cosine_gust(body, frame) + turbulent
    frame.update(turbulent.named(ROUGH, NED))
    frame.update(rates.named("atmosphere/{}-turb-rad_sec", "pqr"))
    frame.update(total.named(TOTAL, NED))
    return Wind(total, rates)


def _cosine_gust(body: Axes, frame: Frame) -> Vector:
    """Return the 1 − cosine gust's velocity.

    One gust begins each time that the ``start`` property turns on, and its direction is fixed then.
    """
    start, memory = frame[f"{_COSINE}start"], Memory(frame, "cosine-gust")
    if frame.in_trim or (
        is_exactly(start, 0.0)
        and is_exactly(memory["start"], 0.0)
        and is_exactly(memory["left"], 0.0)
    ):
        return Vector()
    begins = nonzero(start) & equal(memory.exchange("start", start), 0.0)
    rise, hold, fall = (frame[f"{_COSINE}{p}-duration-sec"] for p in ("startup", "steady", "end"))
    left = where(begins, rise + hold + fall, memory["left"])
    memory["left"] = at_least(left - frame.dt, 0.0)
    # As in JSBSim, the property clears when the gust is over, so that a write starts another.
    stays = (memory["left"] > 0.0) | (f"{_COSINE}start" in frame.given)
    memory["start"] = frame[f"{_COSINE}start"] = where(stays, start, 0.0)

    given, axes = frame.vector(f"{_COSINE}{{}}-velocity-ft_sec", "XYZ"), frame[f"{_COSINE}frame"]
    size = sqrt(at_least(given.dot(given), 1e-30))
    given *= where(size > 1e-12, frame[f"{_COSINE}magnitude-ft_sec"] / size, 0.0)
    of_wind = wind_axes(frame["aero/alpha-rad"], frame["aero/beta-rad"]).compose(given)
    choices = zip(body.compose(given), body.compose(of_wind), given, strict=True)
    for axis, (by_body, by_wind, local) in zip(NED, choices, strict=True):
        chosen = where(equal(axes, 1.0), by_body, where(equal(axes, 2.0), by_wind, local))
        memory[axis] = where(begins, chosen, memory[axis])
    risen = clamp((rise + hold + fall - left) / at_least(rise, 1e-6), 0.0, 1.0)
    phase = risen * clamp(left / at_least(fall, 1e-6), 0.0, 1.0)
    return Vector(*(memory[axis] for axis in NED)) * (0.5 - 0.5 * cos(math.pi * phase))


def wind_axes(alpha: Value, beta: Value) -> Axes:
    """Return the wind axes, expressed in body axes."""
    return Axes.turned(0.0, -alpha, 0.0).carry(Axes.turned(0.0, 0.0, beta))
