"""JSBSim's properties that describe a run: its options, and the conditions that it started from."""

import operator
from functools import reduce

from jaxsim.airframe.constants import DEGREES_PER_RADIAN, FPS_PER_KNOT
from jaxsim.controls.built_ins import INTEGRATORS
from jaxsim.controls.catalogue import expand
from jaxsim.core.frame import Frame
from jaxsim.core.layout import Layout
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import equal
from jaxsim.graph.vectors import NED, Axes

TERMINATE = "simulation/terminate"  # the frame in which it is set is the flight's last
_MODELS = """simulation/models/FG{Inertial,Propagate,Input,Atmosphere,Winds,FCS,MassBalance}/enabled
    simulation/models/FG{Auxiliary,Propulsion,Aerodynamics,Aircraft,Accelerations,Output}/enabled
    simulation/models/FG{GroundReactions,ExternalReactions,BuoyantForces}/enabled"""
# jaxsim always runs as JSBSim does with these values, so they can be read but not set.
_FIXED = {
    **dict.fromkeys(expand(_MODELS), 1.0),
    **dict.fromkeys(expand("simulation/{pause,disperse,reset}"), 0.0),
    **dict.fromkeys(
        expand("simulation/do_{simple_trim,linearization} propulsion/set-running"), 0.0
    ),
}
# These change nothing in a flight. They concern JSBSim's logs and its own random generator, or are
# ones that it ignores too.
_INERT = """
    simulation/{randomseed,jsbsim-debug,trim-completed,write-state-file,force-output}
    inertia/print-mass-properties atmosphere/{randomseed,updownburst/number-of-cells}
"""

# Each initial condition is the first value of this property, times a factor.
_STARTS = {
    **{f"ic/{x}-kts": (f"velocities/{x}-kts", 1.0) for x in ("vc", "ve")},
    **{f"ic/{x}-kts": (f"velocities/{x}-fps", 1 / FPS_PER_KNOT) for x in ("vt", "vg")},
    **{f"ic/{x}-fps": (f"velocities/{x}-fps", 1.0) for x in ("vt", "vg", *"uvw")},
    **{f"ic/v{x[0]}-fps": (f"velocities/v-{x}-fps", 1.0) for x in NED},
    **{f"ic/vw-{x}-fps": (f"atmosphere/wind-{x}-fps", 1.0) for x in (*NED, "mag")},
    **{f"ic/{x}-rad_sec": (f"velocities/{x}-rad_sec", 1.0) for x in "pqr"},
    **{f"ic/{x}-ft": (f"position/{x}-ft", 1.0) for x in ("h-sl", "h-agl", "geod-alt")},
    **{
        f"ic/{name}-{unit}": (f"{source}-{unit}", 1.0)
        for name, source in {
            **{x: f"attitude/{x}" for x in ("phi", "theta")},
            **{x: f"aero/{x}" for x in ("alpha", "beta")},
            **{x: f"position/{x}" for x in ("lat-gc", "lat-geod", "long-gc")},
            **{"psi-true": "attitude/psi", "gamma": "flight-path/gamma"},
        }.items()
        for unit in ("rad", "deg")
    },
    "ic/mach": ("velocities/mach", 1.0),
    "ic/roc-fps": ("velocities/h-dot-fps", 1.0),
    "ic/roc-fpm": ("velocities/h-dot-fps", 60.0),
    "ic/vw-dir-deg": ("atmosphere/psiw-rad", DEGREES_PER_RADIAN),
    "ic/terrain-elevation-ft": ("position/terrain-elevation-asl-ft", 1.0),
}
STARTING_CONDITIONS = (*_STARTS, *expand("ic/vw-b{x,y,z}-fps"), "ic/targetNlf")


def declare_run_settings(layout: Layout) -> None:
    layout.declare_constants(_FIXED)
    layout.declare_settings(dict.fromkeys((TERMINATE, *expand(_INERT)), 0.0))


def is_frozen(frame: Frame) -> Value:
    """Return whether an integrator is turned off, which is how a file freezes the aircraft."""
    return reduce(operator.or_, (equal(frame[name], 0.0) for name in INTEGRATORS))


def starting_conditions(frame: Frame) -> dict[str, Value]:
    """Return the ``ic/`` properties that describe the flight in this frame."""
    body = Axes.turned(*frame.vector("attitude/{}-rad", ("phi", "theta", "psi")))
    wind = body.resolve(frame.vector("atmosphere/wind-{}-fps", NED)).named("ic/vw-b{}-fps")
    found = {name: frame[source] * factor for name, (source, factor) in _STARTS.items()}
    return found | wind | {"ic/targetNlf": 1.0}
