"""Water vapour, which lowers the air's density. Its state is its mass for each mass of dry air."""

from functools import partial

import numpy as np

from jaxsim.airframe.atmosphere import GAS_CONSTANT, geopotential
from jaxsim.airframe.constants import FREEZING, PASCALS_PER_PSF
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.core.memory import Memory
from jaxsim.graph.lookup import choose, interpolate
from jaxsim.graph.nodes import Value, is_exactly
from jaxsim.graph.ops import at_least, at_most, clamp, equal, exp, log, nonzero, times, where
from jaxsim.parsers.grids import Grid

# The humidity can be given in any of these four ways. The slot "request" holds its number here.
MEASURES = tuple(
    f"atmosphere/{name}"
    for name in ("RH", "dew-point-R", "vapor-pressure-psf", "vapor-fraction-ppm")
)
_OWNER = "humidity"
_MOLAR_RATIO = 18.016 / 28.9645  # of water to dry air
# The Magnus formula's coefficients: psf, a pure number, and °C.
_MAGNUS_PRESSURE, _MAGNUS_SLOPE, _MAGNUS_OFFSET = 611.2 / PASCALS_PER_PSF, 17.62, 243.12
# The highest mass fraction ever measured, by geopotential height, from the 1976 standard.
_RECORD_FRACTION = Grid(
    (np.array([0, 1, 2, 4, 6, 8, 10, 12, 14, 16]) * 3280.8399,),
    np.array([35000, 31000, 28000, 22000, 8900, 4700, 1300, 230, 48, 38]) * 1e-6,
)


def declare_humidity(layout: Layout) -> None:
    layout.declare_memory(_OWNER, ("request", "amount", "fraction"))
    layout.declare_settings(dict.fromkeys(MEASURES, 0.0))
    layout.setters |= {name: partial(_request, name) for name in MEASURES}


def _request(name: str, frame: Frame, amount: Value) -> None:
    """Note the humidity that was asked for. Converting it needs the air, so that is done later."""
    memory = Memory(frame, _OWNER)
    memory["request"], memory["amount"] = MEASURES.index(name) + 1.0, amount


def gas_constant(temperature: Value, pressure: Value, altitude: Value, frame: Frame) -> Value:
    """Update and publish the humidity, and return the moist air's gas constant.

    Vapour that the air can't hold condenses, and doesn't return.
    """
    memory, saturated = Memory(frame, _OWNER), _saturation_pressure(temperature)
    request, fraction = memory["request"], memory["fraction"]
    if is_exactly(request, 0.0) and is_exactly(fraction, 0.0):
        _publish(0.0, pressure, saturated, frame)
        return GAS_CONSTANT

    def fraction_at(vapour: Value) -> Value:
        vapour = clamp(vapour, 0.0, 0.5 * pressure)  # far beyond the record
        return vapour * _MOLAR_RATIO / (pressure - vapour)

    limit = at_most(fraction_at(saturated), interpolate(_RECORD_FRACTION, geopotential(altitude)))
    amount = memory["amount"]
    vapours = (0.01 * amount * saturated, _saturation_pressure(amount), amount)
    asked = choose([fraction, *map(fraction_at, vapours), at_least(amount * 1e-6, 0.0)], request)
    fraction = where(nonzero(request), at_most(asked, limit), fraction)
    memory["request"], memory["fraction"] = 0.0, at_most(fraction, limit)
    _publish(memory["fraction"], pressure, saturated, frame)
    return GAS_CONSTANT * (1.0 + fraction / _MOLAR_RATIO) / (1.0 + fraction)


def _saturation_pressure(temperature: Value) -> Value:
    celsius = at_least((temperature - FREEZING) / 1.8, -200.0)  # the formula has a pole below
    return _MAGNUS_PRESSURE * exp(_MAGNUS_SLOPE * celsius / (_MAGNUS_OFFSET + celsius))


def _publish(fraction: Value, pressure: Value, saturated: Value, frame: Frame) -> None:
    vapour = times(pressure, fraction / (fraction + _MOLAR_RATIO))
    x = log(at_least(vapour, 1e-30) / _MAGNUS_PRESSURE)
    dew_point = _MAGNUS_OFFSET * where(equal(vapour, 0.0), -1.0, x / (_MAGNUS_SLOPE - x))
    relative = times(vapour, 100.0 / saturated)
    values = (relative, FREEZING + 1.8 * dew_point, vapour, fraction * 1e6)
    frame.values |= dict(zip(MEASURES, values, strict=True))  # a plain write would be a request
    frame["atmosphere/saturated-vapor-pressure-psf"] = saturated
