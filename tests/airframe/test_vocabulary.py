"""Each of JSBSim's airframe elements and properties is modelled, refused, or ignored by it too."""

import os
import re

import numpy as np
import pytest
from lxml import etree

import jaxsim
from jaxsim.parsers.names import unindexed
from tests import oracle
from tests.airframe.lockstep import Lockstep, catalogue, differences
from tests.airframe.random_airframes import RandomAirframe, tag

SEEDS = range(int(os.environ.get("JAXSIM_EXAMPLES", "20")))
# The elements that JSBSim's readers ask for, by their parent. The random airframes must have each.
ELEMENTS = {
    "fdm_config": """aerodynamics external_reactions fileheader ground_reactions mass_balance
        metrics propulsion""",
    "metrics": """chord function htailarea htailarm location vtailarea vtailarm wing_incidence
        wingarea wingspan""",
    "mass_balance": "emptywt function ixx ixy ixz iyy iyz izz location pointmass",
    "pointmass": "form ixx ixy ixz iyy iyz izz location weight",
    "form": "length radius",
    "aerodynamics": "aero_ref_pt_shift_x alphalimits axis function hysteresis_limits",
    "external_reactions": "force function moment",
    "force": "direction function location",
    "contact": """brake_group castered damping_coeff damping_coeff_rebound dynamic_friction location
        max_steer orientation retractable rolling_friction spring_coeff static_friction strut_force
        table""",
    "propulsion": "dump-rate engine function refuel-rate tank",
    "engine": """brushless_dc_motor electric_engine feed piston_engine rocket_engine thruster
        turbine_engine turboprop_engine""",
    "thruster": "direct location nozzle orient p_factor pointing propeller sense",
    "nozzle": "area",
    "propeller": """constspeed cp_factor ct_factor diameter gearratio ixx maxpitch maxrpm minpitch
        minrpm numblades reversepitch table""",
    "tank": """capacity contents density drain_location grain_config inertia_factor location
        priority radius standpipe temperature type unusable-volume""",
    "grain_config": "bore_diameter ixx iyy izz length",
    "brushless_dc_motor": "coilresistance maxvolts noloadcurrent velocityconstant",
    "electric_engine": "power",
    "piston_engine": """air-intake-impedance-factor boost-loss-factor boostmanual boostoverride bore
        bsfc compression-ratio cooling-factor cycles cylinder-head-mass cylinders
        design-oil-temp-degK displacement dynamic-fmep idlerpm man-press-lag maxhp maxmp maxrpm
        maxthrottle minmp minthrottle numboostspeeds oil-pressure-relief-valve-psi
        oil-pressure-rpm-max oil-viscosity-index peak-piston-speed ram-air-factor ratedaltitude1
        ratedaltitude2 ratedaltitude3 ratedboost1 ratedboost2 ratedboost3 ratedpower1 ratedpower2
        ratedpower3 ratedrpm1 ratedrpm2 ratedrpm3 sparkfaildrop starter-rpm starter-torque
        static-fmep static-friction stroke table takeoffboost volumetric-efficiency""",
    "rocket_engine": """builduptime isp maxthrottle minthrottle mixtureratio propflowmax
        slfuelflowmax sloxiflowmax thrust_table variation""",
    "variation": "thrust total_isp",
    "turbine_engine": """atsfc augmented augmethod bleed bypassratio disable-windmill function
        idlen1 idlen2 ignitionn1 ignitionn2 injected injection-N1-inc injection-N2-inc
        injection-time maxn1 maxn2 maxthrust milthrust n1spindown n1spinup n1startrate n2spindown
        n2spinup n2startrate tsfc""",
    "turboprop_engine": """betarangeend function idlefuelflow idlen1 ielumaxtorque itt_delay maxn1
        maxpower maxstartingtime n1idle_max_delay psfc reversemaxpower startern1 table""",
}
# A control may not write to these. They move the aircraft, start engines, or control the run.
REFUSED = re.compile(
    r"""ic/.* | position/(h-.*|(lat|long)-gc-.*)
    | propulsion/set-running
    | simulation/(do_.*|frame|models/.*|pause|reset)""",
    re.VERBOSE,
)
# JSBSim answers a write to these with a file or a report, or with a scheme or a turbulence model
# of its own. The end of a flight and the hold-down have their own tests.
UNTRIED = re.compile(
    r"simulation/(write-state|jsbsim-debug|integrator|terminate).*|inertia/print.*|.*/severity"
    r"|.*turb-type|forces/hold-down"
)
# JSBSim applies parts of a write to these within the frame. We apply all of it in the next one, so
# what they describe is compared afterwards.
DEFERRED = re.compile(
    r"""atmosphere/((SL-graded-)?delta-T|P-sl-psf|RH|dew-point-R|vapor-.*|wind-(north|east)-fps)
    | position/terrain-.* | orbital/.* | simulation/gravity-model | gear/unit/WOW""",
    re.VERBOSE,
)
DESCRIBED = re.compile(
    r"""atmosphere/(T-R|P-psf|rho-slugs_ft3|a-fps|psiw-rad|total-wind-.*) | position/h-agl-ft
    | accelerations/gravity-.* | gear/wow""",
    re.VERBOSE,
)
# JSBSim stops updating a fuel flow that is cut off or frozen, and a running turbine clears the
# starter.
STALE = re.compile(r"propulsion/(tank/priority|fuel_freeze|cutoff_cmd|starter_cmd)")


def assert_flies_as_in_jsbsim(airframe, folder):
    pair = Lockstep(airframe.write(folder), airframe.conditions)
    assert not pair.aircraft.problems
    ours = pair.ours(airframe.inputs, 60)
    errors = differences(ours, oracle.run(pair.fdm, airframe.inputs, pair.readable, 60))
    assert {name: error for name, error in errors.items() if not error < 1e-6} == {}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_airframe_has_every_property_as_in_jsbsim(seed, tmp_path):
    assert_flies_as_in_jsbsim(RandomAirframe(seed), tmp_path)


def test_the_random_airframes_have_every_element(tmp_path):
    roots = (etree.parse(RandomAirframe(seed).write(tmp_path)) for seed in range(100))
    found = {(e.getparent().tag, e.tag) for root in roots for e in root.iterfind(".//*")}
    assert {(parent, x) for parent, tags in ELEMENTS.items() for x in tags.split()} - found == set()


def writer(names):
    """A system that writes t/value to the property whose number, from 1, is in t/which."""
    cases = (
        tag("case", tag("test", f"t/which eq {number}"), tag("property", name, value="t/value"))
        for number, name in enumerate(names, start=1)
    )
    channel = tag("channel", tag("distributor", *cases, name="writer", type="inclusive"), name="c")
    return tag("system", tag("property", "t/which"), tag("property", "t/value"), channel, name="s")


@pytest.fixture
def everything(tmp_path):
    airframe = RandomAirframe(1, is_full=True)
    return airframe, catalogue(oracle.load(airframe.write(tmp_path)))


def test_each_refused_write_is_named(everything, tmp_path):
    airframe, access = everything
    refused = [n for n in access if "W" in access[n] and REFUSED.fullmatch(unindexed(n))]
    assert len(refused) > 60
    for first in range(0, len(refused), 20):
        with pytest.raises(jaxsim.ModelError) as caught:
            jaxsim.load(airframe.write(tmp_path, writer(refused[first : first + 20])))
        assert (
            re.findall(r"write to (\S+) is not", str(caught.value)) == refused[first : first + 20]
        )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::jaxsim.ModelWarning")
@pytest.mark.parametrize("part", range(4))
def test_a_control_that_writes_any_other_property_acts_as_in_jsbsim(part, everything, tmp_path):
    airframe, access = everything
    names = [n for n in access if not (REFUSED.fullmatch(unindexed(n)) or UNTRIED.fullmatch(n))]
    # A write to a read-only property does nothing. Trying one engine's of those is enough.
    names = [n for n in names if "W" in access[n] or not re.match(r"t/|aero/term|.*\[", n)][part::4]
    pair = Lockstep(airframe.write(tmp_path, writer(names)), airframe.conditions)
    now = np.array([pair.fdm[name] if "R" in access[name] else 0.0 for name in names])
    now = np.nan_to_num(now)  # JSBSim leaves some uninitialised
    values = np.where(
        (now == 0) | (now == -1), 1.0, np.where(now == 1, 0.0, 0.97 * np.minimum(now, 1e30))
    )
    numbers = np.arange(1.0, len(names) + 1)
    ours, wrong = pair.ours({"t/which": numbers, "t/value": values}, 6), {}
    for index, name in enumerate(names):
        inputs = {"t/which": numbers[index], "t/value": values[index]}
        theirs = oracle.in_a_copy(lambda x=inputs: oracle.run(pair.fdm, x, pair.readable, 6))
        frames = slice(None)
        if DEFERRED.fullmatch(unindexed(name)):
            frames, theirs = slice(1, None), {n: x for n, x in theirs.items() if DESCRIBED.match(n)}
        if STALE.fullmatch(unindexed(name)):
            theirs = {n: x for n, x in theirs.items() if not re.search("flow-rate|starter_cmd", n)}
        errors = differences(
            {n: x[index, frames] for n, x in ours.items()},
            {n: x[frames] for n, x in theirs.items()},
        )
        if not all(error < 1e-6 for error in errors.values()):
            wrong[name] = max(errors.items(), key=lambda item: np.nan_to_num(item[1], nan=np.inf))
    assert not wrong, "\n".join(map(str, wrong.items()))


@pytest.mark.parametrize("dynamics", ["point-mass", "rigid-body"])
def test_a_flight_ends_when_an_integrator_is_turned_off(dynamics):
    aircraft = jaxsim.load("trainer", dynamics=dynamics)
    start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})
    schemes = np.where(np.arange(24) < 12, 2.0, 0.0)
    flight = jaxsim.simulate(
        aircraft, start, seconds=0.2, inputs={"simulation/integrator/rate/rotational": schemes}
    )
    assert flight.status == jaxsim.Status.FROZEN
    assert flight.stop_time == pytest.approx(13 / 120)


def test_controls_read_the_conditions_of_the_start(everything, tmp_path):
    airframe, access = everything
    names = [name for name in access if name.startswith("ic/")]
    names.remove("ic/vw-dir-deg")  # in a calm, JSBSim gives the direction of its rounding errors
    functions = (tag("function", tag("p", n), name=f"t/ic{i}") for i, n in enumerate(names))
    path = RandomAirframe(2).write(tmp_path, tag("system", *functions, name="s"))
    start = {name: x for name, x in airframe.conditions.items() if name.startswith("ic/")}
    pair = Lockstep(path, start)
    ours = pair.ours({}, 30)
    for index, name in enumerate(names):
        assert ours[f"t/ic{index}"][-1] == pytest.approx(pair.fdm[name], rel=1e-6, abs=1e-6), name
