"""Linear models against JSBSim's own, and against the flights that they stand for."""

import control
import jsbsim
import numpy as np
import pytest

import jaxsim
from tests import oracle, stock

ELEVATOR = "fcs/elevator-pos-rad"
LEVEL = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 100.0}


def modes_of(name, **options):
    aircraft = stock.load(name)
    model = jaxsim.linearize(aircraft, aircraft.trim(stock.cruise(name)), **options)
    return {mode.name: mode for mode in model.modes()}


def test_the_modes_agree_with_jsbsims_linear_model():
    ours, fdm = modes_of("T37"), oracle.trimmed("T37", stock.cruise("T37"))
    theirs = np.linalg.eigvals(jsbsim.FGLinearization(fdm).system_matrix)
    for name in ("short period", "Dutch roll", "roll"):
        assert min(abs(theirs - ours[name].eigenvalue)) < 0.02 * ours[name].frequency, name
    assert ours["short period"].frequency > 10 * ours["phugoid"].frequency


def test_closing_the_loops_brings_in_the_yaw_damper():
    bare, damped = (modes_of("737", closed_loop=closed)["Dutch roll"] for closed in (False, True))
    assert damped.damping > 2 * bare.damping > 0


@pytest.mark.parametrize("dynamics", ["point-mass", "rigid-body"])
def test_the_closed_loop_is_a_small_step_of_the_flight(dynamics, float64):
    aircraft, setpoint = stock.load("trainer", dynamics), "ap/altitude_setpoint"
    off_kink = {"ic/beta-deg": 1.0} if dynamics == "rigid-body" else {}  # drag goes by |β|
    start = aircraft.trim(LEVEL | off_kink | {setpoint: 4000.0, "ap/altitude_hold": 1.0})
    record = ["position/h-sl-ft", ELEVATOR, "accelerations/Nz"]
    model = jaxsim.linearize(aircraft, start, [setpoint], record, closed_loop=True)

    def fly(change):
        inputs = {setpoint: 4000.0 + change, "propulsion/fuel_freeze": 1.0}
        return jaxsim.simulate(aircraft, start, seconds=20, inputs=inputs, record=record)

    above, below = fly(0.1), fly(-0.1)
    steps = control.step_response(model.to_control(), np.arange(2400) * aircraft.dt).outputs
    for name, (step,) in zip(record, steps, strict=True):
        flown = (above[name] - below[name]) / 0.2
        np.testing.assert_allclose(step, flown, atol=0.002 * np.ptp(flown), err_msg=name)


def test_the_open_loop_is_a_small_step_of_a_surface_in_jsbsim():
    """Over a phugoid's period. JSBSim takes short frames, to come near to continuous time."""
    aircraft, record = stock.load("A4"), ["aero/alpha-rad", "velocities/vt-fps"]
    start = aircraft.trim(stock.cruise("A4"))
    system = jaxsim.linearize(aircraft, start, [ELEVATOR], record).to_control()
    assert (system.input_labels, system.output_labels) == ([ELEVATOR], record)

    def fly(stick):
        fdm = oracle.trimmed("A4", stock.cruise("A4"), dt=1 / 600)
        inputs = {"fcs/elevator-cmd-norm": stick, "propulsion/fuel_freeze": 1}
        return oracle.run(fdm, inputs, [*record, ELEVATOR], 48_000, every=60)

    above, below = fly(1e-4), fly(-1e-4)
    steps = control.step_response(system, np.arange(801) / 10).outputs
    for name, (step,) in zip(record, steps, strict=True):
        flown = (above[name] - below[name]) / (above[ELEVATOR] - below[ELEVATOR])
        np.testing.assert_allclose(step[1:], flown, atol=0.01 * np.ptp(flown), err_msg=name)


@pytest.mark.parametrize("closed_loop", [False, True])
def test_a_gust_is_an_input_and_turbulence_is_left_out(closed_loop):
    aircraft, gust, height = stock.load("trainer"), "atmosphere/gust-down-fps", "position/h-sl-ft"
    rough = aircraft.trim(LEVEL | {"atmosphere/turbulence/sigma-fps": 5.0})
    model = jaxsim.linearize(aircraft, rough, gust, height, closed_loop=closed_loop)
    step = control.step_response(model.to_control(), np.arange(600) * aircraft.dt).outputs
    fdms = [oracle.trimmed("trainer", LEVEL) for _ in range(2)]
    down, up = (
        oracle.run(f, {gust: x}, [height], 600)[height]
        for f, x in zip(fdms, (0.1, -0.1), strict=True)
    )
    np.testing.assert_allclose(step, (down - up) / 0.2, atol=0.03)
    assert step[-1] < -2


@pytest.mark.parametrize(
    ("inputs", "closed_loop", "message"),
    [
        (["fcs/elevator-cmd-norm"], False, "use closed_loop=True"),
        ([ELEVATOR], True, "open the loop"),
        ([ELEVATOR] * 2, False, "given twice"),
        (["aero/alpha-rad"], False, "can't be set"),
        (["rigid-body/altitude-ft"], False, "is a state"),
    ],
)
def test_an_input_that_cannot_act_is_refused(inputs, closed_loop, message):
    aircraft = stock.load("trainer")
    with pytest.raises(jaxsim.ModelError, match=message):
        jaxsim.linearize(aircraft, aircraft.trim(LEVEL), inputs, closed_loop=closed_loop)


def test_fuel_and_temperature_are_inputs_too():
    aircraft, inputs = stock.load("trainer"), ["propulsion/tank/contents-lbs", "atmosphere/delta-T"]
    model = jaxsim.linearize(aircraft, aircraft.trim(LEVEL), inputs)
    assert (model.B[model.states.index("aero/alpha-rad")] > 0).all()  # with either, it sinks
