"""The day's air: the standard atmosphere with its offsets, its humidity and any overrides."""

from jaxsim.airframe import humidity
from jaxsim.airframe.atmosphere import (
    GAS_CONSTANT,
    GRADIENT_TOP,
    SEA_LEVEL_PRESSURE,
    Air,
    air_of,
    standard_altitude,
    temperature_and_pressure,
)
from jaxsim.airframe.motion import Motion
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.stage import Stage
from jaxsim.graph.nodes import Value, is_constant
from jaxsim.graph.ops import equal, where

TEMPERATURE_OFFSET = "atmosphere/delta-T"  # °R
# As in JSBSim, it is set as an offset at sea level in °R, and read as a gradient in °R/ft.
_GRADED_OFFSET = "atmosphere/SL-graded-delta-T"
_PRESSURE = "atmosphere/P-sl-psf"
_OVERRIDES = tuple(f"atmosphere/override/{x}" for x in ("temperature", "pressure", "density"))
_STANDARD_DAY = {
    **dict.fromkeys((TEMPERATURE_OFFSET, _GRADED_OFFSET, *_OVERRIDES), 0.0),
    _PRESSURE: SEA_LEVEL_PRESSURE,
}


class AtmosphereStage(Stage):
    """The stage that provides the ``Air`` at the aircraft's altitude."""

    def declare(self, layout: Layout) -> None:
        layout.declare_settings(_STANDARD_DAY)
        layout.created_on_demand.update(_OVERRIDES)
        layout.setters[_GRADED_OFFSET] = _set_gradient
        humidity.declare_humidity(layout)

    def step(self, frame: Frame) -> None:
        altitude = frame.require(Motion).position.altitude
        air, sea = ambient_air(altitude, frame), air_of(*_profile(0.0, frame), GAS_CONSTANT)
        is_standard: Value = equal(frame["atmosphere/vapor-fraction-ppm"], 0.0)
        for name, standard in _STANDARD_DAY.items():
            is_standard &= equal(frame[name], standard)
        # Only a day that is known to be standard skips the inversion, which has the gradients.
        is_standard = is_constant(is_standard) and is_standard
        frame.provide(Air, air)
        frame.update(
            {
                "atmosphere/T-R": air.temperature,
                "atmosphere/P-psf": air.pressure,
                "atmosphere/rho-slugs_ft3": air.density,
                "atmosphere/a-fps": air.sound_speed,
                "atmosphere/T-sl-R": sea.temperature,
                "atmosphere/rho-sl-slugs_ft3": sea.density,
                "atmosphere/a-sl-fps": sea.sound_speed,
                "atmosphere/theta": air.temperature / sea.temperature,
                "atmosphere/delta": air.pressure / frame[_PRESSURE],
                "atmosphere/sigma": air.density / sea.density,
                "atmosphere/a-ratio": air.sound_speed / sea.sound_speed,
                "atmosphere/density-altitude": altitude
                if is_standard
                else standard_altitude(air.density, is_density=True),
                "atmosphere/pressure-altitude": altitude
                if is_standard
                else standard_altitude(air.pressure, is_density=False),
            }
        )


def ambient_air(altitude: Value, frame: Frame) -> Air:
    """Return the air at an altitude, and update the humidity. An override acts if it is above 0."""

    def overridden(index: int, value: Value) -> Value:
        return where(frame[_OVERRIDES[index]] > 0.0, frame[_OVERRIDES[index]], value)

    temperature, pressure = map(overridden, (0, 1), _profile(altitude, frame))
    gas_constant = humidity.gas_constant(temperature, pressure, altitude, frame)
    air = air_of(temperature, pressure, gas_constant)
    return Air(temperature, pressure, overridden(2, air.density), air.sound_speed)


def _profile(altitude: Value, frame: Frame) -> tuple[Value, Value]:
    offset, gradient = frame[TEMPERATURE_OFFSET], frame[_GRADED_OFFSET]
    temperature, pressure = temperature_and_pressure(altitude, offset, gradient)
    return temperature, pressure * (frame[_PRESSURE] / SEA_LEVEL_PRESSURE)


def _set_gradient(frame: Frame, at_sea_level: Value) -> None:
    frame.values[_GRADED_OFFSET] = at_sea_level / GRADIENT_TOP
