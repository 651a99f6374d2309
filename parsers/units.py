"""Unit conversions for the ``unit=`` attribute, which use the same rounded factors as JSBSim."""

import math

_FEET_PER_METRE = 3.2808399
_PASCALS_PER_INHG = 3386.38

# Each family lists the units of one dimension, as multiples of the first.
_FAMILIES = [
    {"FT": 1.0, "IN": 1 / 12, "M": _FEET_PER_METRE, "CM": _FEET_PER_METRE / 100, "KM": 3280.8399},
    {"FT2": 1.0, "IN2": 1 / 144, "M2": _FEET_PER_METRE**2, "CM2": _FEET_PER_METRE**2 / 1e4},
    {"IN3": 1.0, "FT3": 1728.0, "CC": 1 / 16.387064, "LTR": 1e3 / 16.387064, "M3": 1e6 / 16.387064},
    {"LBS": 1.0, "KG": 1 / 0.45359237, "SLUG": 32.174049, "N": 0.22482},
    {"SLUG*FT2": 1.0, "KG*M2": 1 / 1.35594},
    {"RAD": 1.0, "DEG": math.pi / 180},
    {"PA": 1.0, "INHG": _PASCALS_PER_INHG, "PSF": 47.88, "PSI": 6894.757, "ATM": 101325.0},
    {"HP": 1.0, "WATTS": 0.001341022},
    {"LBS/HP*HR": 1.0, "KG/KW*HR": 1 / 0.6083},
    {"LBS/GAL": 1.0, "KG/L": 8.3454045},
    {"FT/SEC": 1.0, "M/S": _FEET_PER_METRE, "M/SEC": _FEET_PER_METRE, "KTS": 1.68781},
    {"RAD/SEC": 1.0, "DEG/SEC": math.pi / 180},
    {"LBS/SEC": 1.0, "KG/SEC": 2.20462},
]


def factors_to(unit: str) -> dict[str, float]:
    """Return the conversion factor to ``unit`` from every unit of the same dimension."""
    (family,) = (family for family in _FAMILIES if unit in family)
    return {name: size / family[unit] for name, size in family.items()}
