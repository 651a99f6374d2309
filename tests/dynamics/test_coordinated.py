"""Aircraft on the point mass, flown by their surfaces and by attitude."""

import numpy as np
import pytest

import jaxsim
from jaxsim.loading import locate
from tests import oracle
from tests.compare import approx

CRUISE = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 100.0, "ic/psi-true-deg": 90.0}
ENGAGED = {"ap/altitude_hold": 1.0, "ap/heading_hold": 1.0}
ALTITUDE, HEADING = "position/h-sl-ft", "attitude/psi-deg"
G = 9.80665 / 0.3048


def setpoints(climb=0.0, turn=0.0):
    return {"ap/altitude_setpoint": 4000.0 + climb, "ap/heading_setpoint": 90.0 + turn}


@pytest.mark.parametrize(("climb", "turn"), [(200, 0), (0, 40), (200, 40)])
def test_the_stock_autopilots_steps_follow_jsbsim(climb, turn, c172x, engine):
    aircraft, inputs = c172x, ENGAGED | setpoints(climb, turn)
    record = [ALTITUDE, HEADING]
    ours = jaxsim.simulate(
        aircraft,
        aircraft.trim(CRUISE | setpoints()),
        seconds=60,
        inputs=inputs,
        record=record,
        every=12,
        engine=engine,
    )
    theirs = oracle.run(oracle.trimmed("c172x", CRUISE | setpoints()), inputs, record, 7200, 12)
    np.testing.assert_allclose(ours[ALTITUDE], theirs[ALTITUDE], atol=10)
    np.testing.assert_allclose(ours[HEADING], theirs[HEADING], atol=3)


def test_a_gust_is_felt_as_in_jsbsim_a_frame_later(trainer, engine):
    gust = np.clip(np.arange(600) / 60 - 1, 0, 1)
    inputs = {"atmosphere/wind-down-fps": -10 * gust, "atmosphere/wind-east-fps": -15 * gust}
    record = ["velocities/vt-fps", "velocities/h-dot-fps", "aero/alpha-deg", "velocities/q-rad_sec"]
    ours = jaxsim.simulate(
        trainer, trainer.trim(CRUISE), seconds=5, inputs=inputs, record=record, engine=engine
    )
    for name, expected in oracle.run(oracle.trimmed("trainer", CRUISE), inputs, record).items():
        np.testing.assert_allclose(
            ours[name][1:], expected[:-1], atol=0.05 * np.ptp(expected), err_msg=name
        )


def test_controls_see_values_of_the_same_age_as_in_jsbsim(system, engine):
    sensed = {
        "velocities/q-rad_sec": 0,
        "position/h-sl-ft": 0,
        "aero/alpha-rad": 1,
        "accelerations/Nz": 1,
    }
    copies = "".join(
        f'<summer name="t/copy{i}"><input>{name}</input></summer>' for i, name in enumerate(sensed)
    )
    aircraft = jaxsim.load(system(copies))
    flight = jaxsim.simulate(
        aircraft,
        aircraft.trim(CRUISE),
        seconds=1,
        inputs={"fcs/elevator-cmd-norm": -0.3},
        record=[*sensed, *(f"t/copy{i}" for i in range(len(sensed))), "forces/fbz-total-lbs"],
        engine=engine,
    )
    for i, (name, age) in enumerate(sensed.items()):
        np.testing.assert_array_equal(flight[f"t/copy{i}"][age:], flight[name][: 120 - age])
    force = flight["forces/fbz-total-lbs"]
    np.testing.assert_allclose(flight["accelerations/Nz"][1:], -force[:-1] / 1800, rtol=1e-5)


def test_a_commanded_load_factor_and_bank_make_the_textbook_turn(engine):
    aircraft = jaxsim.load(command="load-factor")
    bank = np.radians(30)
    record = ["velocities/psidot-rad_sec", "velocities/vt-fps", "point-mass/heading-rad"]
    flight = jaxsim.simulate(
        aircraft,
        aircraft.trim(CRUISE),
        seconds=12,
        params={"point-mass/bank-rad": bank},
        inputs={"point-mass/bank-cmd-rad": bank, "point-mass/load-factor-cmd": 1 / np.cos(bank)},
        record=record,
        engine=engine,
    )
    euler_rate, speed, heading = (flight[name] for name in record)
    expected = G * np.tan(bank) / speed[-1]
    assert (heading[-1] - heading[-13]) * 10 == approx(expected, rel=0.005)
    assert euler_rate[-1] == approx(expected, rel=0.005)


def test_commanded_angles_follow_their_lags_within_their_limits(engine):
    aircraft = jaxsim.load(command="alpha")
    start = aircraft.trim(CRUISE)
    alpha = start["point-mass/alpha-rad"]
    flight = jaxsim.simulate(
        aircraft,
        start,
        seconds=4,
        params={"point-mass/bank-limit-rad": 0.4, "point-mass/bank-rate-limit-rad_sec": 0.2},
        inputs={"point-mass/alpha-cmd-rad": alpha + 0.02, "point-mass/bank-cmd-rad": 1.0},
        record=["aero/alpha-rad", "point-mass/bank-rad"],
        engine=engine,
    )
    time = flight.time - aircraft.dt
    lagged = alpha + 0.02 * (1 - np.exp(-time / 0.3))
    np.testing.assert_allclose(flight["aero/alpha-rad"], lagged, atol=2e-4)
    limited = np.where(time < 1.5, 0.2 * time, 0.4 - 0.1 * np.exp(-(time - 1.5) / 0.5))
    np.testing.assert_allclose(flight["point-mass/bank-rad"], limited, atol=1e-3)


@pytest.mark.parametrize("airframe", [None, "c172x"])
def test_a_lone_guidance_law_flies_any_airframe(airframe, system, engine):
    law = """
        <fcs_function name="t/n"><function><sum><v>1</v>
          <product><v>0.002</v><difference><v>4100</v><p>position/h-sl-ft</p></difference></product>
          <product><v>-0.015</v><p>velocities/h-dot-fps</p></product>
        </sum></function><output>point-mass/load-factor-cmd</output></fcs_function>
        <summer name="t/throttle"><bias>0.8</bias><output>fcs/throttle-cmd-norm</output></summer>"""
    aircraft = jaxsim.load(system(law), airframe=airframe)
    with pytest.warns(jaxsim.ModelWarning, match="the controls write fcs/throttle-cmd-norm"):
        start = aircraft.trim(CRUISE)
    flight = jaxsim.simulate(aircraft, start, seconds=40, record=[ALTITUDE], engine=engine)
    assert aircraft.model.command == "load-factor"
    assert flight[ALTITUDE][-1] == approx(4100, abs=1)


def test_the_stock_autopilot_file_flies_the_built_in_airframe(engine):
    aircraft = jaxsim.load(locate("c172x").with_name("c172ap.xml"))
    flight = jaxsim.simulate(
        aircraft,
        aircraft.trim(CRUISE | setpoints()),
        seconds=60,
        params={"fcs/altitude-hold-pid/kp": 0.003, "fcs/altitude-hold-pid/kd": 0.003},
        inputs=ENGAGED | setpoints(200, 40),
        record=[ALTITUDE, HEADING],
        engine=engine,
    )
    assert (flight[ALTITUDE][-1], flight[HEADING][-1]) == approx((4200, 130), abs=15)


@pytest.mark.filterwarnings("ignore:the controls write fcs/elevator-pos-rad")
@pytest.mark.parametrize("unit", ["rad", "deg"])
def test_a_lone_file_that_writes_a_surface_wins_over_the_airframes_controls(unit, system, engine):
    surface = f"fcs/elevator-pos-{unit}"
    aircraft = jaxsim.load(
        system(f'<summer name="t/e"><input>t/a</input><output>{surface}</output></summer>')
    )
    flight = jaxsim.simulate(
        aircraft,
        aircraft.trim(CRUISE),
        seconds=1,
        inputs={"t/a": 0.125},
        record=[surface],
        engine=engine,
    )
    assert (flight[surface] == 0.125).all()


def test_coordinates_agree_with_jsbsim(trainer, engine, float64):
    conditions = {"ic/lat-geod-deg": 47, "ic/long-gc-deg": 8} | CRUISE | {"ic/psi-true-deg": 40}
    record = ["position/lat-geod-deg", "position/long-gc-deg", "position/lat-gc-deg"]
    ours = jaxsim.simulate(
        trainer, trainer.trim(conditions), seconds=5, record=record, engine=engine
    )
    for name, expected in oracle.run(
        oracle.trimmed("trainer", conditions), {}, record, 600
    ).items():
        np.testing.assert_allclose(ours[name], expected, atol=5e-5, rtol=0, err_msg=name)
