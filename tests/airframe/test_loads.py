"""Atmosphere, air data, mass, engine and aerodynamics, at states from JSBSim's own manoeuvres."""

from math import cos, sin

import pytest

import jaxsim
from jaxsim.airframe.atmosphere import standard_air, update_atmosphere
from jaxsim.airframe.loads import total_load
from jaxsim.airframe.mass import update_mass
from jaxsim.airframe.motion import Motion, publish_motion
from jaxsim.airframe.pitot import calibrated_speed, true_speed
from jaxsim.airframe.propeller import speed_name
from jaxsim.frame import Frame, memory_name
from jaxsim.graph.vectors import Axes, Vector
from tests import oracle
from tests.compare import approx

COMPARED = [
    *(f"forces/fb{axis}-{kind}-lbs" for axis in "xyz" for kind in ("aero", "prop")),
    *(f"moments/{axis}-{kind}-lbsft" for axis in "lmn" for kind in ("aero", "prop")),
    *(f"inertia/i{axes}-slugs_ft2" for axes in ("xx", "yy", "zz", "xy", "xz", "yz")),
    *(f"inertia/cg-{axis}-in" for axis in "xyz"),
    *(f"propulsion/engine/{name}" for name in ("power-hp", "map-inhg", "propeller-rpm")),
    *(f"propulsion/engine/{name}" for name in ("thrust-lbs", "fuel-flow-rate-pps", "set-running")),
    *(f"velocities/{name}" for name in ("vc-kts", "ve-kts", "mach", "vg-fps", "psidot-rad_sec")),
    *("inertia/weight-lbs", "aero/Re", "aero/h_b-mac-ft", "aero/cl-squared", "forces/fwz-aero-lbs"),
    *("accelerations/Nz", "accelerations/Nx", "flight-path/psi-gt-rad", "velocities/w-fps"),
]


def motion_of(fdm):
    def vector(pattern, parts):
        return Vector(*(fdm[pattern.format(part)] for part in parts))

    def wind_axes(alpha, beta):
        along = Vector(cos(alpha) * cos(beta), sin(beta), sin(alpha) * cos(beta))
        below = Vector(-sin(alpha), 0.0, cos(alpha))
        return Axes(along, below.cross(along), below)

    alpha, beta = fdm["aero/alpha-rad"], fdm["aero/beta-rad"]
    return Motion(
        north=0.0,
        east=0.0,
        altitude=fdm["position/h-sl-ft"],
        velocity=vector("velocities/v-{}-fps", ("north", "east", "down")),
        body=Axes(*(Vector(*row) for row in fdm.get_propagate().get_Tl2b().tolist())),
        euler=vector("attitude/{}-rad", ("phi", "theta", "psi")),
        rates=vector("velocities/{}-rad_sec", "pqr"),
        airspeed=fdm["velocities/vt-fps"],
        alpha=alpha,
        beta=beta,
        wind_axes=wind_axes(alpha, beta),
        stability_axes=wind_axes(alpha, 0.0),
        alpha_rate=fdm["aero/alphadot-rad_sec"],
        angular_acceleration=Vector(),
    )


@pytest.mark.parametrize(
    ("name", "knots", "settings"),
    [
        ("c172x", 100, {}),
        ("c172x", 90, {"fcs/flap-cmd-norm": 0.5, "inertia/pointmass-weight-lbs[4]": 20}),
        ("c172p", 100, {"propulsion/magneto_cmd": 1}),
        ("c172r", 100, {"propulsion/magneto_cmd": 0}),
        ("c172r", 100, {"fcs/mixture-cmd-norm": 0.75}),
        ("c172r", 100, {"fcs/mixture-cmd-norm": 0.0}),
        ("c172r", 100, {"fcs/mixture-cmd-norm": 0.3}),
        ("J3Cub", 60, {}),
        ("trainer", 100, {}),
    ],
)
def test_agrees_with_jsbsim_in_a_manoeuvre(name, knots, settings):
    aircraft = jaxsim.load(name)
    fdm = oracle.trimmed(name, {"ic/h-sl-ft": 4000, "ic/vc-kts": knots})
    stick = {"fcs/elevator-cmd-norm": -0.2, "fcs/aileron-cmd-norm": 0.2, "fcs/rudder-cmd-norm": 0.3}
    oracle.run(
        fdm, stick | settings | {"fcs/throttle-cmd-norm": 0.4, "propulsion/fuel_freeze": 1}, [], 60
    )
    readable = [n for n in aircraft.properties if fdm.get_property_manager().hasNode(n)]
    for _ in range(5):
        oracle.run(fdm, {}, [], 40)
        before = {n: fdm[n] for n in readable} | {
            speed_name(0): fdm["propulsion/engine/propeller-rpm"] / 60,
            memory_name("propulsion/engine", "manifold-pressure"): fdm["propulsion/engine/map-pa"],
            "propulsion/magneto_cmd": float(settings.get("propulsion/magneto_cmd", 3)),
        }
        for function in aircraft.layout.derived.keys() & before.keys():
            before |= {f"{function} latched": fdm[function], f"{function} is-latched": 1.0}
        fdm.run()
        controls = {n: fdm[n] for n in readable if n.startswith(("fcs/", "gear/"))}
        frame, motion = Frame(aircraft.layout, (before | controls).get), motion_of(fdm)
        publish_motion(motion, frame)
        air, mass = update_atmosphere(motion.altitude, frame), update_mass(aircraft.airframe, frame)
        total_load(aircraft.airframe, motion, air, mass, frame)
        for property in COMPARED:
            # The Earth's rotation is in JSBSim's gyroscopic couple: 7e-5 rad/s of 500 slug·ft²/s.
            slack = 0.04 if property.endswith("prop-lbsft") else 1e-6
            slack = (
                1e-7 * 150 if property.endswith("hp") else slack
            )  # of the terms that cancel in it
            assert frame[property] == approx(fdm[property], rel=2e-6, abs=slack), property


@pytest.mark.parametrize(
    "feet", [-500, 0, 4000, 36_500, 70_000, 120_000, 160_000, 200_000, 260_000]
)
@pytest.mark.parametrize("mach", [0.05, 0.8, 2.5])
def test_atmosphere_and_calibrated_speed_agree_with_jsbsim(feet, mach):
    fdm = oracle.load("trainer")
    fdm["ic/terrain-elevation-ft"], fdm["ic/h-sl-ft"], fdm["ic/mach"] = -1000, feet, mach
    fdm.run_ic()
    air = standard_air(float(feet))
    found = [
        air.temperature,
        air.pressure,
        air.density,
        air.sound_speed,
        calibrated_speed(mach, air),
    ]
    names = ["atmosphere/T-R", "atmosphere/P-psf", "atmosphere/rho-slugs_ft3", "atmosphere/a-fps"]
    assert found == approx([fdm[n] for n in (*names, "velocities/vc-fps")], rel=1e-7)
    assert true_speed(found[-1], air) == approx(fdm["velocities/vt-fps"], rel=1e-4)
