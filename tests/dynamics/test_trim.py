import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from lxml import etree

import jaxsim
from jaxsim import Status
from jaxsim.loading import locate
from tests import oracle
from tests.compare import approx

ALPHA, THROTTLE = "point-mass/alpha-rad", "fcs/throttle-cmd-norm"
FROZEN = {"propulsion/fuel_freeze": 1}


def at(knots, feet=4000.0, **more):
    return {"ic/h-sl-ft": feet, "ic/vc-kts": knots, **more}


@pytest.mark.parametrize(
    ("name", "conditions"),
    [
        ("c172x", at(100)),
        ("c172x", at(75)),
        ("c172x", at(110, 1500)),
        ("c172x", at(85, 8000)),
        ("c172x", at(80) | {"ic/gamma-deg": 3}),
        ("c172x", at(70) | {"fcs/flap-cmd-norm": 0.4, "inertia/pointmass-weight-lbs[4]": 0}),
        ("c172p", at(100)),
        ("c172r", at(100)),
        ("J3Cub", at(60)),
        ("Camel", at(70)),
        ("trainer", at(100)),
        ("trainer", at(65, 9000)),
    ],
)
@pytest.mark.filterwarnings("ignore:.*CamelProp.*<p_factor>")
def test_agrees_with_jsbsim(name, conditions):
    state, fdm = jaxsim.load(name).trim(conditions), oracle.trimmed(name, conditions)
    assert np.degrees(state[ALPHA]) == approx(fdm["aero/alpha-deg"], abs=0.1)
    for lever in (THROTTLE, "fcs/pitch-trim-cmd-norm", "fcs/aileron-cmd-norm"):
        assert state[lever] == approx(fdm[lever], abs=0.01), lever


@pytest.mark.parametrize("name", ["c172x", "trainer"])
def test_a_trimmed_aircraft_stays_as_it_is(name, engine):
    aircraft = jaxsim.load(name)
    start = aircraft.trim(
        at(90, **{"ic/psi-true-deg": 200, "atmosphere/wind-east-fps": 20}), FROZEN
    )
    expected = {"position/h-sl-ft": 4000, "velocities/vc-kts": 90, "attitude/psi-deg": 200}
    flight = jaxsim.simulate(aircraft, start, seconds=60, record=expected, every=120, engine=engine)
    for property, value in expected.items():
        np.testing.assert_allclose(flight[property], value, atol=0.02)
    drift = 60 * (20 + start["point-mass/airspeed-fps"] * np.sin(np.radians(200)))
    assert flight.final["point-mass/east-ft"] == approx(drift, abs=1)


@pytest.mark.parametrize(
    "speed", [{"ic/vt-fps": 170}, {"ic/vt-kts": 99}, {"ic/ve-kts": 95}, {"ic/mach": 0.15}]
)
def test_each_way_to_give_the_conditions_agrees_with_jsbsim(speed, trainer):
    conditions = {"ic/terrain-elevation-ft": 900, "ic/h-agl-ft": 3000} | speed | {"ic/roc-fpm": 300}
    state, fdm = trainer.trim(conditions), oracle.trimmed("trainer", conditions)
    assert state["point-mass/altitude-ft"] == approx(fdm["position/h-sl-ft"])
    assert state["point-mass/airspeed-fps"] == approx(fdm["velocities/vt-fps"], rel=1e-5)
    assert state["point-mass/flight-path-rad"] == approx(fdm["flight-path/gamma-rad"], rel=1e-5)


FAILURES = [
    (at(30), Status.TRIM_LIFT),
    (at(170), Status.TRIM_THRUST),
    (at(80) | {"ic/gamma-deg": 15}, Status.TRIM_THRUST),
    (at(80) | {"ic/gamma-deg": -25}, Status.TRIM_IDLE),
    (at(90) | {"inertia/pointmass-weight-lbs[5]": 1000}, Status.TRIM_ROLL),
    (at(80) | {"inertia/pointmass-location-X-inches[4]": -1500}, Status.TRIM_PITCH),
    (at(90) | {"propulsion/magneto_cmd": 0}, Status.TRIM_ENGINE),
    (at(90, -10), Status.TRIM_CONDITIONS),
    (at(0), Status.TRIM_CONDITIONS),
]


@pytest.mark.parametrize(("conditions", "status"), FAILURES)
def test_failure_says_why(conditions, status, c172x):
    with pytest.raises(jaxsim.TrimError, match=re.escape(status.cause)) as caught:
        c172x.trim(conditions)
    assert caught.value.status == status


def test_a_batch_agrees_with_single_trims_and_flags_its_failures(c172x, engine):
    knots = jnp.array([30, 60, 100, 118, 170, np.nan])
    starts = jax.vmap(lambda v: c172x.trim(at(v)))(knots)
    expected = [Status.TRIM_LIFT, 0, 0, 0, Status.TRIM_THRUST, Status.TRIM_CONDITIONS]
    assert starts.status.tolist() == expected
    for i in (1, 2, 3):
        single = c172x.trim(at(float(knots[i])))
        for name in (ALPHA, THROTTLE):
            assert starts[name][i] == approx(single[name], abs=1e-5)
    flights = jax.vmap(lambda s: jaxsim.simulate(c172x, s, seconds=1, engine=engine))(starts)
    assert flights.status.tolist() == expected
    assert flights.stop_time.tolist() == [0, np.inf, np.inf, np.inf, 0, 0]


def test_failure_under_jit_is_a_status(c172x):
    assert jax.jit(lambda: c172x.trim(at(30)))().status == Status.TRIM_LIFT


def test_gradient_agrees_with_finite_differences_beside_failed_trims(c172x, float64):
    def effort(knots, payload):
        state = c172x.trim(at(knots), {"inertia/pointmass-weight-lbs[4]": payload})
        return jnp.where(state.status == 0, state[THROTTLE] + 10 * state[ALPHA], 0.0)

    def total(knots, payload):
        return jax.vmap(effort, (0, None))(knots, payload).sum()

    by_knots, by_payload = jax.grad(total, (0, 1))(jnp.array([93.0, 30.0, np.nan]), 100.0)
    assert by_knots.tolist() == approx([(effort(93.001, 100) - effort(92.999, 100)) / 0.002, 0, 0])
    assert by_payload == approx((effort(93, 100.01) - effort(93, 99.99)) / 0.02)


def test_without_an_engine_it_finds_the_glide(tmp_path):
    tree = etree.parse(locate("trainer"))
    for element in tree.xpath("//engine | //autopilot"):
        element.getparent().remove(element)
    tree.write(tmp_path / "glider.xml")
    glider = jaxsim.load(tmp_path / "glider.xml")
    start = glider.trim(at(70))
    forces = ["forces/fwx-aero-lbs", "forces/fwz-aero-lbs"]
    drag, lift = jaxsim.simulate(glider, start, seconds=glider.dt, record=forces).records.values()
    assert np.tan(start["point-mass/flight-path-rad"]) == approx(-drag[0] / lift[0], rel=1e-4)


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"ic/h-sl-ft": 4000}, "trim needs the airspeed"),
        (at(90) | {"ic/mach": 0.1}, "both give the airspeed"),
        (at(90) | {"ic/vc-knots": 1}, "nearest are ic/vc-kts"),
        (at(90) | {"ap/altitude_setpont": 1}, "nearest are ap/altitude_setpoint"),
        (at(90) | {"aero/qbar-psf": 1}, "can't be set"),
    ],
)
def test_bad_conditions_are_named(conditions, message, c172x):
    with pytest.raises(jaxsim.ModelError, match=message):
        c172x.trim(conditions)


def test_a_lever_that_the_controls_write_gives_way_to_a_free_one(system):
    leveller = """<pure_gain name="t/roll"><input>attitude/phi-rad</input><gain>-0.2</gain>
        <output>fcs/aileron-cmd-norm</output><output>fcs/pitch-trim-cmd-norm</output></pure_gain>"""
    aircraft = jaxsim.load(system(leveller), airframe="c172x")
    final = jaxsim.simulate(aircraft, aircraft.trim(at(100), FROZEN), seconds=10).final
    assert (final["point-mass/altitude-ft"], final["point-mass/bank-rad"]) == approx(
        (4000, 0), abs=0.01
    )


def test_a_loop_within_the_controls_that_does_not_settle_is_a_failure(system):
    loop = """<summer name="t/e"><input>fcs/pitch-trim-cmd-norm</input><input>-t/f</input></summer>
        <pure_gain name="t/g"><input>t/e</input><gain>1.2</gain></pure_gain>
        <lag_filter name="t/f"><input>t/g</input><c1>1</c1>
        <output>ap/elevator_cmd</output></lag_filter>"""
    with pytest.raises(jaxsim.TrimError, match="feedback loop"):
        jaxsim.load(system(loop)).trim(at(70))
