"""The 1976 US standard atmosphere: dry, with offsets to its temperature.

Its layers end at 282,000 ft. As in JSBSim, the air above is isothermal.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxsim.airframe.constants import GRAVITY, METRES_PER_FOOT
from jaxsim.graph.lookup import choose, interval, pick
from jaxsim.graph.nodes import Value, is_constant, is_exactly
from jaxsim.graph.ops import exp, log, sqrt, times

GRADIENT_TOP = 298_556.4304  # geopotential ft; a graded temperature offset fades out there
CEILING = 282_000.0  # geometric ft
GAS_CONSTANT = 1716.557158
SEA_LEVEL_PRESSURE = 2116.228
SEA_LEVEL_TEMPERATURE = 518.67
SEA_LEVEL_DENSITY = SEA_LEVEL_PRESSURE / (GAS_CONSTANT * SEA_LEVEL_TEMPERATURE)
SEA_LEVEL_SOUND_SPEED = (1.4 * GAS_CONSTANT * SEA_LEVEL_TEMPERATURE) ** 0.5

_EARTH_RADIUS = 6356766 / METRES_PER_FOOT
_HEIGHTS, _TEMPERATURES = np.transpose(  # geopotential ft, and °R
    [
        (0, 518.67),
        (36089.2388, 389.97),
        (65616.7979, 389.97),
        (104986.8766, 411.57),
        (154199.4751, 487.17),
        (167322.8346, 487.17),
        (232939.6325, 386.37),
        (278385.8268, 336.5028),
        (GRADIENT_TOP, 336.5028),
    ]
)
_LAPSE_RATES = np.diff(_TEMPERATURES) / np.diff(_HEIGHTS)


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
    return air_of(*temperature_and_pressure(altitude, warmer), GAS_CONSTANT)


def air_of(temperature: Value, pressure: Value, gas_constant: Value) -> Air:
    density = pressure / (gas_constant * temperature)
    return Air(temperature, pressure, density, sqrt(1.4 * gas_constant * temperature))


def geopotential(altitude: Value) -> Value:
    return altitude * _EARTH_RADIUS / (_EARTH_RADIUS + altitude)


def temperature_and_pressure(
    altitude: Value, warmer: Value, gradient: Value = 0.0
) -> tuple[Value, Value]:
    """Compute both for an offset of ``warmer``, plus ``gradient`` °R/ft below ``GRADIENT_TOP``."""
    height, is_graded = geopotential(altitude), not is_exactly(gradient, 0.0)
    index = interval(_HEIGHTS[:-1], height)
    is_standard = is_exactly(warmer, 0.0) and not is_graded
    layers = _STANDARD_LAYERS if is_standard else _layers(warmer, gradient)

    def of_layer(values: Sequence[Value]) -> Value:
        is_known = all(map(is_constant, values))
        return pick(np.array(values), index) if is_known else choose(values, index)

    layer = _Layer(*map(of_layer, zip(*layers, strict=True)))
    ratio, decay = layer.ratios(height - pick(_HEIGHTS[:-1], index), is_graded)
    return layer.temperature * ratio, layer.pressure * decay


class _Layer(NamedTuple):
    """A layer's values at its base, and the coefficients of ln(P/P₀) within it."""

    temperature: Value
    pressure: Value
    relative_lapse: Value  # per ft
    exponent: Value  # on T/T₀; 0 in a layer that is isothermal on a standard day
    decay_rate: Value  # per ft, in such a layer; 0 in the others

    def ratios(self, above: Value, is_graded: bool) -> tuple[Value, Value]:
        """Return T/T₀ and P/P₀ at this height above the base."""
        x, linear = times(self.relative_lapse, above), times(self.decay_rate, above)
        if is_graded:  # a series for ln(1 + x)/x, as that layer's exponent would be unbounded
            linear = times(linear, 1.0 - x * (1 / 2 - x * (1 / 3 - x * (1 / 4 - x / 5))))
        return 1.0 + x, exp(times(self.exponent, log(1.0 + x)) + linear)


def _layers(warmer: Value, gradient: Value) -> list[_Layer]:
    layers, pressure, hydrostatic = [], SEA_LEVEL_PRESSURE, -GRAVITY / GAS_CONSTANT
    columns = (_HEIGHTS[:-1], np.diff(_HEIGHTS), _TEMPERATURES[:-1], _LAPSE_RATES)
    for base, depth, standard, lapse in np.transpose(columns).tolist():
        temperature = standard + warmer + times(gradient, GRADIENT_TOP - base)
        exponent = hydrostatic / (lapse - gradient) if lapse else 0.0
        decay_rate = 0.0 if lapse else hydrostatic / temperature
        relative_lapse = times(lapse - gradient, 1.0 / temperature)
        layers.append(_Layer(temperature, pressure, relative_lapse, exponent, decay_rate))
        pressure = pressure * layers[-1].ratios(depth, not is_exactly(gradient, 0.0))[1]
    return layers


_STANDARD_LAYERS = _layers(0.0, 0.0)


def standard_altitude(value: Value, is_density: bool) -> Value:
    """Return the altitude at which the standard atmosphere has this density or pressure."""
    temperatures = _TEMPERATURES[:-1]
    bases = np.array([each.pressure for each in _STANDARD_LAYERS])
    bases /= GAS_CONSTANT * temperatures if is_density else 1
    layer, is_isothermal = interval(-bases, -value), _LAPSE_RATES == 0
    log_ratio = log(value / pick(bases, layer))
    exponents = np.array([each.exponent for each in _STANDARD_LAYERS])
    powers = np.where(is_isothermal, 0.0, 1 / np.where(is_isothermal, 1.0, exponents - is_density))
    lapse_scales = np.where(
        is_isothermal, 0.0, temperatures / np.where(is_isothermal, 1.0, _LAPSE_RATES)
    )
    isothermal_scales = np.where(is_isothermal, -GAS_CONSTANT * temperatures / GRAVITY, 0.0)
    above = pick(lapse_scales, layer) * (exp(pick(powers, layer) * log_ratio) - 1.0)
    above += pick(isothermal_scales, layer) * log_ratio
    height = pick(_HEIGHTS[:-1], layer) + above
    return height * _EARTH_RADIUS / (_EARTH_RADIUS - height)
