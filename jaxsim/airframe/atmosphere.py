"""The 1976 US standard atmosphere: dry, up to 282,000 ft, with a uniform temperature offset."""

from dataclasses import dataclass

import numpy as np

from jaxsim.airframe.constants import GRAVITY, METRES_PER_FOOT
from jaxsim.airframe.motion import Motion
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.stage import Stage
from jaxsim.graph.lookup import choose, interval, pick
from jaxsim.graph.nodes import Value, is_constant
from jaxsim.graph.ops import equal, exp, log, sqrt, where

TEMPERATURE_OFFSET = "atmosphere/delta-T"  # °R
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
_LAPSE_RATES = np.diff(_TEMPERATURES) / np.diff(_HEIGHTS)
# In each layer ln P = a + b·ln T + c·height/T: b is zero where T is constant, and c elsewhere.
_B = np.array([-GRAVITY / (GAS_CONSTANT * lapse) if lapse else 0.0 for lapse in _LAPSE_RATES])
_C = np.where(_LAPSE_RATES == 0, -GRAVITY / GAS_CONSTANT, 0.0)


@dataclass(frozen=True)
class Air:
    """The state of the air at one altitude.

    Attributes:
        temperature: the static temperature, in °R.
        pressure: the static pressure, in lbf/ft².
        density: the density, in slug/ft³.
        sound_speed: the speed of sound, in ft/s.
    """

    temperature: Value
    pressure: Value
    density: Value
    sound_speed: Value

    @property
    def kinematic_viscosity(self) -> Value:
        """The kinematic viscosity in ft²/s, by Sutherland's law."""
        t = self.temperature
        return 2.26969e-8 * t * sqrt(t) / (t + 198.72) / self.density


def standard_air(altitude: Value, warmer: Value = 0.0) -> Air:
    """Compute the air of the 1976 US standard atmosphere at one altitude.

    This works under ``jit``, ``vmap`` and ``grad``.

    Args:
        altitude: the geometric altitude above sea level, in ft. The model holds up to 282,000 ft.
        warmer: the temperature offset at every altitude, in °R, as in ``atmosphere/delta-T``. The
            pressure at sea level stays standard.

    Returns:
        The air's ``temperature`` (°R), ``pressure`` (lbf/ft²), ``density`` (slug/ft³) and
        ``sound_speed`` (ft/s).

    Example:
        >>> from jaxsim.airframe.atmosphere import standard_air
        >>> air = standard_air(10_000.0)
        >>> round(air.temperature, 1), round(air.pressure, 1), round(air.density, 6)
        (483.0, 1455.6, 0.001756)
        >>> standard_air(10_000.0, warmer=27.0).density < air.density
        True
    """
    height = altitude * _EARTH_RADIUS / (_EARTH_RADIUS + altitude)
    layer = interval(_HEIGHTS[:-1], height)
    bases = [temperature + warmer for temperature in _TEMPERATURES.tolist()]

    def of_layer(values: list[Value]) -> Value:
        return pick(np.array(values), layer) if is_constant(warmer) else choose(values, layer)

    def per_base(values: np.ndarray) -> Value:
        return of_layer([x / base for x, base in zip(values.tolist(), bases, strict=False)])

    above = height - pick(_HEIGHTS[:-1], layer)
    ratio = 1.0 + per_base(_LAPSE_RATES) * above
    decay = exp(pick(_B, layer) * log(ratio) + per_base(_C) * above)
    temperature, pressure = of_layer(bases[:-1]) * ratio, of_layer(_base_pressures(bases)) * decay
    density = pressure / (GAS_CONSTANT * temperature)
    return Air(temperature, pressure, density, sqrt(1.4 * GAS_CONSTANT * temperature))


def _base_pressures(bases: list[Value]) -> list[Value]:
    pressures: list[Value] = [SEA_LEVEL_PRESSURE]
    for i, depth in enumerate(np.diff(_HEIGHTS[:-1]).tolist()):
        log_ratio = _B[i].item() * log(bases[i + 1] / bases[i]) + _C[i].item() * depth / bases[i]
        pressures.append(pressures[-1] * exp(log_ratio))
    return pressures


def _standard_altitude(value: Value, is_density: bool) -> Value:
    """Return the altitude at which the standard atmosphere has this density or pressure."""
    temperatures = _TEMPERATURES[:-1]
    bases = np.array(_base_pressures(_TEMPERATURES.tolist()))
    bases /= GAS_CONSTANT * temperatures if is_density else 1
    layer, is_isothermal = interval(-bases, -value), _LAPSE_RATES == 0
    log_ratio = log(value / pick(bases, layer))
    powers = np.where(is_isothermal, 0.0, 1 / np.where(is_isothermal, 1.0, _B - is_density))
    lapse_scales = np.where(
        is_isothermal, 0.0, temperatures / np.where(is_isothermal, 1.0, _LAPSE_RATES)
    )
    isothermal_scales = np.where(is_isothermal, -GAS_CONSTANT * temperatures / GRAVITY, 0.0)
    above = pick(lapse_scales, layer) * (exp(pick(powers, layer) * log_ratio) - 1.0)
    above += pick(isothermal_scales, layer) * log_ratio
    height = pick(_HEIGHTS[:-1], layer) + above
    return height * _EARTH_RADIUS / (_EARTH_RADIUS - height)


class AtmosphereStage(Stage):
    """The stage that provides the ``Air`` at the aircraft's altitude."""

    def declare(self, layout: Layout) -> None:
        layout.declare_settings({TEMPERATURE_OFFSET: 0.0})

    def step(self, frame: Frame) -> None:
        frame.provide(Air, _update_atmosphere(frame.require(Motion).position.altitude, frame))


def _update_atmosphere(altitude: Value, frame: Frame) -> Air:
    warmer = frame[TEMPERATURE_OFFSET]
    air, sea, is_standard = (
        standard_air(altitude, warmer),
        standard_air(0.0, warmer),
        equal(warmer, 0.0),
    )
    frame.update(
        {
            "atmosphere/T-R": air.temperature,
            "atmosphere/P-psf": air.pressure,
            "atmosphere/rho-slugs_ft3": air.density,
            "atmosphere/a-fps": air.sound_speed,
            "atmosphere/T-sl-R": sea.temperature,
            "atmosphere/P-sl-psf": SEA_LEVEL_PRESSURE,
            "atmosphere/rho-sl-slugs_ft3": sea.density,
            "atmosphere/a-sl-fps": sea.sound_speed,
            "atmosphere/theta": air.temperature / sea.temperature,
            "atmosphere/delta": air.pressure / SEA_LEVEL_PRESSURE,
            "atmosphere/sigma": air.density / sea.density,
            "atmosphere/a-ratio": air.sound_speed / sea.sound_speed,
            "atmosphere/density-altitude": where(
                is_standard, altitude, _standard_altitude(air.density, True)
            ),
            "atmosphere/pressure-altitude": where(
                is_standard, altitude, _standard_altitude(air.pressure, False)
            ),
        }
    )
    return air
