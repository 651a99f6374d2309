"""Unit conversions for the ``unit=`` attribute, which use the same rounded factors as JSBSim."""

import math

POUNDS_PER_SLUG = 32.174049

_FEET_PER_METRE = 3.2808399
_POUNDS_PER_KG = 1 / 0.45359237
_PASCALS_PER_INHG = 3386.0
_CUBIC_INCHES_PER_LITRE = 61.0237441

# Each family lists the units of one dimension, as multiples of the first.
_FAMILIES = [
    {"FT": 1.0, "IN": 1 / 12, "M": _FEET_PER_METRE, "CM": _FEET_PER_METRE / 100, "KM": 3280.8399},
    {"FT2": 1.0, "IN2": 1 / 144, "M2": _FEET_PER_METRE**2, "CM2": _FEET_PER_METRE**2 / 1e4},
    {
        **{"IN3": 1.0, "FT3": 1728.0, "CC": 1 / 16.387064, "GAL": 1728 * 0.133681},
        **{"LTR": _CUBIC_INCHES_PER_LITRE, "M3": 1e3 * _CUBIC_INCHES_PER_LITRE},
    },
    {"LBS": 1.0, "KG": _POUNDS_PER_KG, "SLUG": 14.5939 * _POUNDS_PER_KG, "N": 0.22482},
    {"SLUG*FT2": 1.0, "KG*M2": 1 / 1.35594},
    {"RAD": 1.0, "DEG": math.pi / 180},
    {
        **{"INHG": 1.0, "PA": 1 / _PASCALS_PER_INHG, "PSF": 1 / 70.7180803},
        **{"PSI": 2.03625437, "ATM": 29.9246899},
    },
    {"HP": 1.0, "WATTS": 0.001341022},
    {"LBS/HP*HR": 1.0, "KG/KW*HR": 1 / 0.6083},
    {"LBS/GAL": 1.0, "KG/L": 8.3454045},
    {
        **{"FT/SEC": 1.0, "FT/S": 1.0, "KTS": 1.6878098571, "KM/SEC": 1e3 * _FEET_PER_METRE},
        **{"M/S": _FEET_PER_METRE, "M/SEC": _FEET_PER_METRE},
    },
    {"LBS/FT": 1.0, "N/M": 1 / 14.5939},
    {"LBS/FT/SEC": 1.0, "N/M/SEC": 1 / 14.5939},
    {"LBS/FT2/SEC2": 1.0, "N/M2/SEC2": 1 / 47.880259},
    {"RAD/SEC": 1.0, "DEG/SEC": math.pi / 180},
    {"LBS/SEC": 1.0, "KG/SEC": _POUNDS_PER_KG, "N/SEC": 0.224808943},
    {"LBS/MIN": 1.0, "KG/MIN": _POUNDS_PER_KG},
    *({unit: 1.0} for unit in ("DEGK", "VOLTS", "OHMS", "AMPERES")),
]


def factors_to(unit: str) -> dict[str, float]:
    """Return the conversion factor to ``unit`` from every unit of the same dimension."""
    (family,) = (family for family in _FAMILIES if unit in family)
    return {name: size / family[unit] for name, size in family.items()}
