"""The rigid body against JSBSim, closed forms and finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim import Status
from tests import oracle, stock
from tests.compare import approx

pytestmark = pytest.mark.filterwarnings("ignore::jaxsim.ModelWarning")

SIGNALS = [
    *("aero/alpha-rad", "aero/beta-rad", "velocities/vt-fps", "position/h-sl-ft"),
    *(f"velocities/{axis}-rad_sec" for axis in "pqr"),
    *(f"attitude/{angle}-rad" for angle in ("phi", "theta", "psi")),
]
STICKS = [f"fcs/{surface}-cmd-norm" for surface in ("elevator", "aileron", "rudder")]
LEVEL = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 100.0, "ic/psi-true-deg": 70.0}


def doublets(held, size=0.1):
    """On each axis in turn, over 15 s."""
    time = np.arange(1800) / 120

    def pulse(begin):
        return (time >= begin) * (time < begin + 1.0) * size

    return {n: held(n) + pulse(1 + 4 * i) - pulse(2 + 4 * i) for i, n in enumerate(STICKS)}


def assert_doublets_agree(name, conditions, engine):
    aircraft, fdm = stock.load(name), oracle.trimmed(name, conditions)
    start = aircraft.trim(conditions)
    assert np.degrees(start["aero/alpha-rad"]) == approx(fdm["aero/alpha-deg"], abs=0.002)
    assert start["fcs/throttle-cmd-norm"] == approx(fdm["fcs/throttle-cmd-norm"], abs=0.0005)

    theirs = oracle.run(fdm, doublets(fdm.get_property_value), SIGNALS)
    inputs = doublets(lambda name: start.held.get(name, 0.0))
    ours = jaxsim.simulate(
        aircraft, start, seconds=15, inputs=inputs, record=SIGNALS, engine=engine
    )
    for signal, expected in theirs.items():
        expected = np.unwrap(expected) if "attitude" in signal else expected
        found = np.unwrap(ours[signal]) if "attitude" in signal else ours[signal]
        assert abs(found - expected).max() < 0.02 * np.ptp(expected), signal


@pytest.mark.slow_except("f16", "c172x")
@pytest.mark.parametrize("name", stock.TRIMS)
def test_trim_and_doublets_agree_with_jsbsim(name):
    # The XB-70 is unstable here. It grows float32's rounding a millionfold, and tumbles.
    with jax.enable_x64(name == "XB-70"):
        assert_doublets_agree(name, stock.cruise(name), "auto")


@pytest.mark.parametrize(
    ("name", "feet", "knots"), [("f16", 30_000, 500), ("f16", 2000, 180), ("c172x", 8000, 75)]
)
def test_doublets_agree_with_jsbsim_across_the_envelope(name, feet, knots, engine):
    conditions = stock.cruise(name) | {"ic/h-sl-ft": feet, "ic/vc-kts": knots}
    assert_doublets_agree(name, conditions, engine)


@pytest.mark.slow_except("737")
@pytest.mark.parametrize("name", stock.TRIMS)
def test_each_also_trims_and_flies_as_a_point_mass(name):
    aircraft, conditions = stock.load(name, "point-mass"), stock.cruise(name)
    start, fdm = aircraft.trim(conditions), oracle.trimmed(name, conditions)
    assert np.degrees(start["point-mass/alpha-rad"]) == approx(fdm["aero/alpha-deg"], abs=0.1)
    assert start["fcs/throttle-cmd-norm"] == approx(fdm["fcs/throttle-cmd-norm"], abs=0.01)
    final = jaxsim.simulate(aircraft, start, seconds=5).final
    assert final.status == 0
    assert final["point-mass/altitude-ft"] == approx(conditions["ic/h-sl-ft"], abs=1)


def test_a_ball_falls_as_in_jsbsim_and_stops_at_the_ground(engine):
    conditions = {"ic/lat-geod-deg": 50, "ic/h-sl-ft": 10_000, "ic/u-fps": 900, "ic/w-fps": -300}
    record = ["position/h-sl-ft", "position/lat-geod-rad", "position/long-gc-rad"]
    record += ["velocities/v-east-fps", "position/distance-from-start-mag-mt"]
    ball, fdm = stock.load("ball"), oracle.load("ball")
    for name, value in conditions.items():
        fdm[name] = value
    fdm.run_ic()
    theirs = oracle.run(fdm, {}, record, 3600, every=120)
    ours = jaxsim.simulate(
        ball, ball.start(conditions), seconds=60, record=record, every=120, engine=engine
    )
    assert theirs["velocities/v-east-fps"][-1] > 1  # Coriolis
    for name, expected in theirs.items():
        np.testing.assert_allclose(
            ours[name][:30], expected, atol=1e-4 * np.ptp(expected), err_msg=name
        )
    assert ours.status == Status.GROUND
    assert 30 < ours.stop_time < 40


@pytest.mark.parametrize("dynamics", ["point-mass", "rigid-body"])
def test_float32_holds_for_an_hour_under_the_autopilot(dynamics):
    aircraft = stock.load("trainer", dynamics)
    record = ["position/h-sl-ft", "position/distance-from-start-mag-mt"]
    setpoints = {"ap/altitude_setpoint": 4500.0, "ap/heading_setpoint": 100.0}
    holds = {"ap/altitude_hold": 1.0, "ap/heading_hold": 1.0}

    def fly():
        start = aircraft.trim(LEVEL | setpoints | {"ic/lat-geod-deg": 40.0})
        return jaxsim.simulate(
            aircraft, start, seconds=3600, inputs=holds, record=record, every=1200
        )

    single = jax.device_get(fly().records)
    with jax.enable_x64():
        double = jax.device_get(fly().records)
    assert double[record[1]][-1] > 150_000
    np.testing.assert_allclose(single[record[0]], double[record[0]], atol=1, rtol=0)
    np.testing.assert_allclose(single[record[1]], double[record[1]], rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["f16", "trainer"])
def test_gradients_agree_with_finite_differences(name, engine, float64):
    aircraft = stock.load(name)
    start = aircraft.trim(stock.cruise(name) if name == "f16" else LEVEL)
    drag = "aero/coefficient/CDDh/scale" if name == "f16" else "inertia/iyy-scale"
    point = {STICKS[0]: -0.07, STICKS[2]: 0.13, "inertia/cg-x-offset-in": 0.7, drag: 1.1}
    point |= {"atmosphere/wind-east-fps": 4.0, "atmosphere/delta-T": 9.0}

    @jax.jit
    def cost(params):
        def error(p):
            return (p["aero/beta-deg"] + p["attitude/theta-deg"]) ** 2 + p["velocities/vc-kts"]

        return jaxsim.simulate(
            aircraft, start, seconds=2, params=params, cost=error, engine=engine
        ).cost

    for key, slope in jax.grad(cost)(point).items():
        above, below = (cost(point | {key: point[key] + step}) for step in (1e-6, -1e-6))
        assert slope != 0
        assert slope == approx((above - below) / 2e-6, rel=1e-4), key


@pytest.mark.slow
def test_a_flight_may_go_straight_up_but_not_over_a_pole(engine):
    f16 = stock.load("f16")
    loop = jaxsim.simulate(
        f16,
        f16.trim(stock.cruise("f16") | {"ic/vc-kts": 500}),
        seconds=25,
        inputs={STICKS[0]: -0.6, "fcs/throttle-cmd-norm": 1.0},
        record=["attitude/theta-deg"],
        engine=engine,
    )
    assert loop.status == 0
    assert loop["attitude/theta-deg"].max() > 85
    northward = stock.cruise("f16") | {"ic/lat-geod-deg": 89.89, "ic/psi-true-deg": 0}
    assert (
        jaxsim.simulate(f16, f16.trim(northward), seconds=25, engine=engine).status == Status.POLE
    )


@pytest.mark.slow
def test_a_resumed_flight_is_the_same_flight(engine):
    aircraft = stock.load("trainer")
    inputs = {STICKS[2]: 0.2, "atmosphere/turbulence/sigma-fps": 3.0}

    def fly(state, seconds):
        options = {"inputs": inputs, "key": jax.random.key(0), "engine": engine}
        return jaxsim.simulate(aircraft, state, seconds=seconds, **options).final

    start = aircraft.trim(LEVEL)
    whole, parts = fly(start, 4), fly(fly(start, 1), 3)
    for name in aircraft.dynamics.states:
        assert parts[name] == approx(whole[name], rel=1e-5, abs=1e-7), name


def test_an_envelope_trims_in_one_call():
    f16, gear = stock.load("f16"), {"gear/gear-cmd-norm": 0.0}
    feet, knots = (
        x.ravel() for x in jnp.meshgrid(jnp.linspace(1e3, 3e4, 4), jnp.linspace(200, 500, 4))
    )

    def at(feet, knots):
        return {"ic/h-sl-ft": feet, "ic/vc-kts": knots} | gear

    starts = jax.vmap(lambda *point: f16.trim(at(*point)))(feet, knots)
    assert not starts.status.any()
    for i in range(16):
        fdm = oracle.trimmed("f16", at(float(feet[i]), float(knots[i])) | {"gear/gear-pos-norm": 0})
        assert np.degrees(starts["aero/alpha-rad"][i]) == approx(fdm["aero/alpha-deg"], abs=0.02)
        assert starts["fcs/throttle-cmd-norm"][i] == approx(fdm["fcs/throttle-cmd-norm"], abs=0.005)


@pytest.mark.parametrize("dynamics", ["point-mass", "rigid-body"])
@pytest.mark.parametrize(
    "manoeuvre",
    [
        {"ic/phi-deg": 30.0},
        {"ic/turn-rate-deg_sec": -3.0},
        {"ic/phi-deg": 20.0, "ic/gamma-deg": 2.0},
        {"ic/roc-fpm": 400.0},
    ],
    ids=lambda manoeuvre: " ".join(manoeuvre),
)
def test_trimmed_turns_and_climbs_are_steady(manoeuvre, dynamics):
    aircraft = stock.load("trainer", dynamics)
    record = ["attitude/phi-deg", "velocities/psidot-rad_sec", "flight-path/gamma-deg"]
    record += ["velocities/vt-fps", "aero/beta-deg", "velocities/h-dot-fps"]
    start = aircraft.trim(LEVEL | {"ic/vc-kts": 85.0} | manoeuvre)
    flight = jaxsim.simulate(aircraft, start, seconds=3, record=record, every=12)
    bank, turning, path, speed, slip, climb = (flight[name] for name in record)
    found = {"ic/phi-deg": bank, "ic/turn-rate-deg_sec": np.degrees(turning)}
    found |= {"ic/gamma-deg": path, "ic/roc-fpm": 60 * climb}
    for name, value in manoeuvre.items():
        np.testing.assert_allclose(found[name], value, rtol=0.005, err_msg=name)
    np.testing.assert_allclose(turning, 32.1 * np.tan(np.radians(bank)) / speed, atol=0.003)
    assert np.ptp(speed) < 0.05
    assert abs(slip).max() < 0.02


FIRST_FORM = """<initialize name="cruise"><altitude unit="M">1200</altitude>
    <latitude unit="DEG">47</latitude><longitude unit="DEG">-122</longitude><vc unit="KTS">90</vc>
    <psi unit="DEG">200</psi>{}<elevation>300</elevation><running>-1</running></initialize>"""
SPIN = '<attitude_rate frame="{}"><x>0.1</x><y>0.2</y><z>0.3</z></attitude_rate>'
SECOND_FORM = """<initialize name="upset" version="2.0"><position frame="ECEF">
    <latitude unit="DEG" type="geodetic">47</latitude><longitude unit="DEG">-122</longitude>
    <altitudeMSL unit="FT">5000</altitudeMSL></position>
    <orientation frame="LOCAL" unit="DEG">
    <roll>20</roll><pitch>5</pitch><yaw>200</yaw></orientation>
    <velocity frame="BODY" unit="FT/SEC"><x>150</x><y>4</y><z>8</z></velocity></initialize>"""


@pytest.mark.parametrize(
    "text",
    [
        FIRST_FORM.format(""),
        FIRST_FORM.format('<gamma unit="DEG">3</gamma>'),
        FIRST_FORM.format('<phi unit="DEG">10</phi><theta unit="DEG">4</theta>'),
        FIRST_FORM.format('<alpha unit="DEG">4</alpha>'),
        FIRST_FORM.format('<alpha unit="DEG">4</alpha><beta unit="DEG">2</beta>'),
        FIRST_FORM.format('<winddir unit="DEG">90</winddir><vwind unit="FT/SEC">20</vwind>'),
        FIRST_FORM.replace('<vc unit="KTS">90</vc>', "<ubody>150</ubody>").format(
            "<wbody>6</wbody>"
        ),
        FIRST_FORM.format('<theta unit="DEG">4</theta><alpha unit="DEG">7</alpha>'),
        FIRST_FORM.format("<phi>0.5</phi><alpha>6</alpha><roc>12</roc>"),
        FIRST_FORM.format("<phi>3</phi><alpha>6</alpha><gamma>-12</gamma>"),
        FIRST_FORM.format("<phi>0.5</phi><alpha>6</alpha><beta>-5</beta><theta>0.2</theta>"),
        FIRST_FORM.format("<ubody>99</ubody><vbody>9</vbody><phi>-0.4</phi><gamma>5</gamma>"),
        FIRST_FORM.format("<vnorth>-99</vnorth><veast>-30</veast><vdown>4</vdown><vwind>9</vwind>"),
        FIRST_FORM.format("<mach>0.2</mach><vt>50</vt><roc>9</roc><gamma>1</gamma>"),
        FIRST_FORM.format("<altitudeMSL>900</altitudeMSL>"),
        SECOND_FORM,
        SECOND_FORM.replace("</init", SPIN.format("BODY") + "</init"),
        SECOND_FORM.replace('"BODY"', '"LOCAL"').replace("150", "-150"),
    ],
    ids=range(18),
)
def test_an_initialize_file_starts_as_in_jsbsim(text, tmp_path, float64):
    (tmp_path / "start.xml").write_text(text)
    aircraft, fdm = stock.load("trainer"), oracle.load("trainer")
    fdm.load_ic(str(tmp_path / "start.xml"), False)
    fdm.run_ic()
    start = aircraft.start(tmp_path / "start.xml")
    place = ["position/lat-geod-rad", "position/long-gc-rad"]
    first = jaxsim.simulate(aircraft, start, seconds=aircraft.dt, record=place, engine="scan")
    assert [first[name][0] for name in place] == approx([fdm[name] for name in place], abs=1e-6)
    for name in SIGNALS:
        assert start[name] == approx(fdm[name], rel=1e-5, abs=1e-6), name


def test_trim_takes_a_stock_initialize_file_by_name():
    c172x = stock.load("c172x")
    start, fdm = c172x.trim("reset01"), oracle.load("c172x")
    fdm.load_ic(str(oracle.STOCK / "aircraft/c172x/reset01.xml"), False)
    fdm.run_ic()
    fdm["propulsion/set-running"] = -1
    fdm.do_trim(1)
    for name in SIGNALS:
        assert start[name] == approx(fdm[name], rel=1e-5, abs=1e-4), name


@pytest.mark.parametrize("dynamics", ["point-mass", "rigid-body"])
def test_trim_crabs_into_a_files_crosswind(dynamics, tmp_path):
    (tmp_path / "start.xml").write_text(
        FIRST_FORM.format("<vwind>15</vwind><winddir>290</winddir>")
    )
    aircraft, record = stock.load("trainer", dynamics), ["flight-path/psi-gt-rad", "aero/beta-rad"]
    flight = jaxsim.simulate(
        aircraft, aircraft.trim(tmp_path / "start.xml"), seconds=1, record=record
    )
    assert [flight[name][-1] for name in record] == approx([np.radians(200), 0], abs=1e-3)


def test_a_speed_is_not_mixed_with_body_velocities():
    with pytest.raises(jaxsim.ModelError, match="ic/w-fps and ic/vc-kts both give the velocity"):
        stock.load("trainer").start(LEVEL | {"ic/w-fps": 10.0})


@pytest.mark.parametrize(("engine_out", "side"), [("", -1), ("[1]", 1)])
def test_a_piston_twin_trims_on_one_engine(engine_out, side):
    c310, levers = stock.load("c310"), stock.on_each_engine("c310", advance=1, mixture=1)
    conditions = stock.cruise("c310") | levers | {f"fcs/mixture-cmd-norm{engine_out}": 0}
    start = c310.trim(conditions | {"ic/vc-kts": 100, "ic/h-sl-ft": 1000})
    assert start["fcs/rudder-cmd-norm"] * side > 0.1
    flight = jaxsim.simulate(c310, start, seconds=5, record=["position/h-sl-ft", "aero/beta-deg"])
    assert [x[-1] for x in flight.records.values()] == approx([1000, 0], abs=0.5)


@pytest.mark.parametrize(
    ("name", "conditions", "status"),
    [
        (
            "DHC6",
            {"ic/vc-kts": 150} | stock.on_each_engine("DHC6", advance=0.2),
            Status.TRIM_THRUST,
        ),
        (
            "f16",  # its leading edges drop at an α of 5°, just where it would balance
            {"ic/h-sl-ft": 1e4, "ic/vc-kts": 400, "ic/gamma-deg": 9, "ic/turn-rate-deg_sec": -8},
            Status.TRIM_JUMP,
        ),
    ],
)
def test_a_torque_limit_or_a_switch_may_leave_no_trim(name, conditions, status):
    with pytest.raises(jaxsim.TrimError) as caught:
        stock.load(name).trim({"ic/h-sl-ft": 4000, "gear/gear-cmd-norm": 0} | conditions)
    assert caught.value.status == status


@pytest.mark.parametrize("pitch", [90.0, 89.9999, -90.0])
def test_roll_and_yaw_together_give_the_heading_of_a_vertical_nose(pitch):
    aircraft = jaxsim.load("trainer", dynamics="rigid-body")
    for heading in (0.0, 40.0, 130.0, 270.0):
        given = {"ic/theta-deg": pitch, "ic/psi-true-deg": heading, "ic/u-fps": 150.0}
        start = aircraft.start({"ic/h-sl-ft": 9000.0, **given})
        flight = jaxsim.simulate(
            aircraft, start, seconds=1 / 120, record=["attitude/psi-deg", "attitude/phi-deg"]
        )
        found = flight["attitude/psi-deg"] - np.sign(pitch) * flight["attitude/phi-deg"]
        assert abs((found[0] - heading + 180) % 360 - 180) < 0.01
