"""The 1976 US standard atmosphere: dry, and up to 282,000 ft."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from jaxsim.airframe.constants import GRAVITY, METRES_PER_FOOT
from jaxsim.frame import Frame
from jaxsim.graph.lookup import interval, pick
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import exp, log, sqrt

CEILING = 282_000.0  # geometric ft
GAS_CONSTANT = 1716.557158
SEA_LEVEL_PRESSURE = 2116.228
SEA_LEVEL_TEMPERATURE = 518.67
SEA_LEVEL_DENSITY = SEA_LEVEL_PRESSURE / (GAS_CONSTANT * SEA_LEVEL_TEMPERATURE)
SEA_LEVEL_SOUND_SPEED = (1.4 * GAS_CONSTANT * SEA_LEVEL_TEMPERATURE) ** 0.5

_EARTH_RADIUS = 6356766 / METRES_PER_FOOT
_HEIGHTS = np.array(  # geopotential
    [0, 36089.2388, 65616.7979, 104986.8766, 154199.4751, 167322.8346, 232939.6325, 278385.8268]
)
_TEMPERATURES = np.array([518.67, 389.97, 389.97, 411.57, 487.17, 487.17, 386.37, 336.5028])
_LAPSES = np.diff(_TEMPERATURES) / np.diff(_HEIGHTS)
# In each layer ln P = a + b·ln T + c·height: b is zero where T is constant, and c elsewhere.
_B = np.array([-GRAVITY / (GAS_CONSTANT * lapse) if lapse else 0.0 for lapse in _LAPSES])
_C = np.where(_LAPSES == 0, -GRAVITY / (GAS_CONSTANT * _TEMPERATURES[:-1]), 0.0)
_FALLS = np.exp(_B * np.diff(np.log(_TEMPERATURES)) + _C * np.diff(_HEIGHTS))
_PRESSURES = np.array(list(accumulate(_FALLS, np.multiply, initial=SEA_LEVEL_PRESSURE)))


@dataclass(frozen=True)
class Air:
    temperature: Value
    pressure: Value
    density: Value
    sound_speed: Value

    @property
    def kinematic_viscosity(self) -> Value:
        t = self.temperature
        return 2.26969e-8 * t * sqrt(t) / (t + 198.72) / self.density


def standard_air(altitude: Value) -> Air:
    height = altitude * _EARTH_RADIUS / (_EARTH_RADIUS + altitude)
    layer = interval(_HEIGHTS[:-1], height)
    above = height - pick(_HEIGHTS[:-1], layer)
    ratio = 1.0 + pick(_LAPSES / _TEMPERATURES[:-1], layer) * above
    fall = exp(pick(_B, layer) * log(ratio) + pick(_C, layer) * above)
    temperature = pick(_TEMPERATURES[:-1], layer) * ratio
    pressure = pick(_PRESSURES[:-1], layer) * fall
    density = pressure / (GAS_CONSTANT * temperature)
    return Air(temperature, pressure, density, sqrt(1.4 * GAS_CONSTANT * temperature))


def update_atmosphere(altitude: Value, frame: Frame) -> Air:
    air = standard_air(altitude)
    frame.update(
        {
            "atmosphere/T-R": air.temperature,
            "atmosphere/P-psf": air.pressure,
            "atmosphere/rho-slugs_ft3": air.density,
            "atmosphere/a-fps": air.sound_speed,
            "atmosphere/T-sl-R": SEA_LEVEL_TEMPERATURE,
            "atmosphere/P-sl-psf": SEA_LEVEL_PRESSURE,
            "atmosphere/rho-sl-slugs_ft3": SEA_LEVEL_DENSITY,
            "atmosphere/a-sl-fps": SEA_LEVEL_SOUND_SPEED,
            "atmosphere/theta": air.temperature / SEA_LEVEL_TEMPERATURE,
            "atmosphere/delta": air.pressure / SEA_LEVEL_PRESSURE,
            "atmosphere/sigma": air.density / SEA_LEVEL_DENSITY,
            "atmosphere/a-ratio": air.sound_speed / SEA_LEVEL_SOUND_SPEED,
            "atmosphere/density-altitude": altitude,
            "atmosphere/pressure-altitude": altitude,
        }
    )
    return air
