"""The stock aircraft that JSBSim can trim, and where."""

from functools import cache

import jaxsim
from jaxsim.parsers.names import indexed

_JETS = ("737", "787-8", "A320", "A4", "B747", "Concorde", "F4N", "F80C", "MD11", "T37", "T38")
# Feet, calibrated knots, and for a piston engine its propeller's lever and its mixture.
TRIMS = {
    **dict.fromkeys((*_JETS, "XB-70", "f15", "f16", "global5000"), (15_000, 280)),
    "OV10": (15_000, 190),
    "t6texan2": (15_000, 220),
    **dict.fromkeys(("c172p", "c172r", "c172x"), (4000, 100, 1, 1)),
    "c182": (4000, 85, 1, 1),
    "Camel": (4000, 70, 1, 1),
    "J3Cub": (4000, 60, 1, 1),
    "c310": (3000, 120, 0, 0.8),
    "pa28": (3000, 100, 0, 0.8),
    "Boeing314": (3000, 130, 0.6, 0.8),
}


@cache
def load(name, dynamics="rigid-body"):
    return jaxsim.load(name, dynamics=dynamics, zero_missing=True)


def on_each_engine(name, **levers):
    engines = range(len(load(name).model.airframe.engines))
    return {indexed(f"fcs/{k}-cmd-norm", i): x for k, x in levers.items() for i in engines}


def cruise(name):
    """Off the equator and off north, so that every effect of the Earth's turning is felt."""
    feet, knots, *levers = TRIMS[name]
    return {
        "ic/lat-geod-deg": 40,
        "ic/h-sl-ft": feet,
        "ic/vc-kts": knots,
        "ic/psi-true-deg": 70,
        "gear/gear-cmd-norm": 0,
        "gear/gear-pos-norm": 0,
        **on_each_engine(name, **dict(zip(("advance", "mixture"), levers, strict=False))),
    }
