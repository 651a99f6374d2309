import control
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxsim
from jaxsim.analysis.crossings import crossings
from jaxsim.analysis.engaged import engaged_trims, engagement
from jaxsim.analysis.feedback import last_in_line, loops_of, perturbed
from tests import oracle
from tests.compare import approx
from tests.optimize.plant import CRUISE, loop, open_loop


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    path = tmp_path_factory.mktemp("plant") / "plant.xml"
    declared = "".join(f"<property>t/{name}</property>" for name in "ab")
    path.write_text(f'<system name="t">{declared}<channel name="t">{loop(1, 1)}</channel></system>')
    return jaxsim.load(path)


def margins_at(plant, kp, ki):
    start = plant.trim(CRUISE, {"t/pi/kp": kp, "t/pi/ki": ki})
    return jaxsim.margins(plant, start, "t/pi")["t/pi"]


@given(st.floats(0.3, 8), st.floats(0.1, 3))
def test_margins_are_python_controls(plant, kp, ki):
    found = margins_at(plant, kp, ki)
    gain, phase, _, _, crossover, _ = control.stability_margins(open_loop(kp, ki))
    assert found.gain == approx(20 * np.log10(gain), abs=0.02)
    assert found.phase == approx(phase, abs=0.05)
    assert found.crossover == approx(crossover, rel=1e-3)
    assert found.delay == approx(np.radians(phase) / crossover, rel=3e-3)


def test_an_unstable_loop_has_no_margin_and_an_open_one_has_none_to_measure(plant):
    found = margins_at(plant, 30.0, 1.0)
    assert (found.gain, found.phase, found.delay) == (0, 0, 0)
    assert found.growth == approx(control.feedback(open_loop(30, 1)).poles().real.max(), rel=0.01)
    assert np.isnan(margins_at(plant, 0.0, 0.0).gain)


def test_a_gain_margin_is_where_jsbsim_goes_unstable():
    """The stock c172x's roll loop has backlash and a rate limit, which a limit cycle overcomes."""
    aircraft, name = jaxsim.load("c172x", dynamics="rigid-body"), "fcs/heading-pi-controller"
    engaged = CRUISE | {"ap/heading_hold": 1.0}
    margin = 10 ** (jaxsim.margins(aircraft, aircraft.trim(engaged), name)[name].gain / 20)

    def late_activity(factor):
        def change(folder):
            gains = {key: x * factor * margin for key, x in aircraft.params(f"{name}/*").items()}
            saved = aircraft.save(gains, folder / "other")
            (folder / "c172ap.xml").write_bytes(saved.with_name("c172ap.xml").read_bytes())

        fdm = oracle.trimmed("c172x", CRUISE, change=change)
        inputs = {"ap/heading_hold": 1.0, "ap/heading_setpoint": 2.0}
        (aileron,) = oracle.run(fdm, inputs, ["fcs/left-aileron-pos-rad"], 2400).values()
        return abs(np.diff(aileron[-600:])).mean()

    assert late_activity(1.2) > 10 * late_activity(0.5)


def test_a_spread_gain_and_a_delay_are_what_they_say(plant):
    case = jaxsim.Case(plant, plant.trim(CRUISE), 4.0, inputs={"t/a": 1.0})

    def response(gain, delay):
        return perturbed(case, {"t/pi": (gain, delay)}, 0.1).fly(["t/y"])["t/y"]

    time = np.arange(962) / 240
    gains, delays = np.array([1.0, 2.0, 2.0]), np.array([0.0, 0.0, 0.1])
    for found, gain, delay in zip(jax.vmap(response)(gains, delays), gains, delays, strict=True):
        late = control.tf(*control.pade(delay, 4))
        expected = control.step_response(control.feedback(gain * open_loop(1, 1) * late), time).y
        # Tustin's rule starts a step half a frame early, and the forward path lags no frame.
        np.testing.assert_allclose(found, expected.ravel()[3::2], atol=0.002)


def test_a_spread_gain_keeps_the_trim(trainer):
    held = jaxsim.Case(trainer, trainer.trim(CRUISE), 2.0)
    last = [
        c.label for c in trainer.model.description.components if "fcs/elevator-pos-rad" in c.writes
    ]
    flight = perturbed(held, {last[0]: (3.0, 0.05)}, 0.05).fly(["velocities/q-rad_sec"])
    assert abs(held.at_rest(["fcs/elevator-pos-rad"])["fcs/elevator-pos-rad"]) > 0.003
    assert abs(flight["velocities/q-rad_sec"]).max() < 1e-4


def test_loops_are_found_from_the_numbers(c172x):
    keys = ["ap/hdg-roll-err-c1", "fcs/hdot-command:table(0)", "fcs/altitude-hold-pid/kp"]
    loops = loops_of(
        c172x.model, [*keys, "fcs/elevator-control:range-max", "fcs/roll-ap-autoswitch:threshold"]
    )
    assert loops[:3] == ["fcs/heading-roll-error-lag", "fcs/hdot-command", "fcs/altitude-hold-pid"]
    assert last_in_line(c172x.model, loops[:3]) == [
        "fcs/heading-roll-error-lag",
        "fcs/altitude-hold-pid",
    ]
    assert "fcs/roll-ap-autoswitch" not in loops
    assert loops_of(c172x.model, ["fcs/flaps-control:time"]) == []  # a command, with no feedback


@given(st.floats(0.3, 8), st.floats(0.1, 3))
def test_frequency_responses_and_the_disk_margin_are_python_controls(plant, kp, ki):
    start, expected = plant.trim(CRUISE, {"t/pi/kp": kp, "t/pi/ki": ki}), open_loop(kp, ki)
    grid = np.geomspace(0.05, 8, 30)
    broken = jaxsim.frequency_response(plant, start, "t/pi", frequencies=grid)
    assert broken.to_control()(1j * grid) == approx(expected(1j * grid), rel=2e-3)
    closed = jaxsim.frequency_response(
        plant, start, input="t/a", output="t/y", frequencies=grid[::5]
    )
    # t/y is read as soon as it is written, without the frame of delay that its feedback has.
    ahead = control.feedback(expected)(1j * grid[::5]) * np.exp(1j * grid[::5] / 120)
    assert closed.response == approx(ahead, rel=3e-3)
    disk, *_ = control.disk_margins(expected, np.geomspace(0.01, 100, 3000))
    assert jaxsim.margins(plant, start, "t/pi")["t/pi"].disk == approx(disk, rel=0.01)


def test_a_batch_has_a_response_for_each_state(trainer):
    engaged = CRUISE | {"ap/altitude_hold": 1.0, "ap/altitude_setpoint": 4000.0}
    each = [trainer.trim(engaged | {"ic/vc-kts": knots}) for knots in (80.0, 100.0)]
    batch = jaxsim.frequency_response(
        trainer, jax.tree.map(lambda *x: np.array(x), *each), "ap/climb-pid"
    )
    assert batch.gain[1] == approx(jaxsim.frequency_response(trainer, each[1], "ap/climb-pid").gain)
    assert len(batch.to_control()) == 2 and abs(batch.gain[0] - batch.gain[1]).max() > 1
    with pytest.raises(TypeError, match="either a loop"):
        jaxsim.frequency_response(trainer, each[0], input="ap/altitude_setpoint")


@pytest.mark.slow_except("1")
@pytest.mark.parametrize("execrate", [1, 6])
def test_responses_agree_with_sines_flown_in_jsbsim(execrate, edited_trainer):
    path = edited_trainer(
        ('<channel name="pitch">', f'<channel name="pitch" execrate="{execrate}">')
    )
    aircraft, frequencies = jaxsim.load(path, dynamics="rigid-body"), [0.3, 1.0, 3.0, 9.0]
    engaged = {"ap/altitude_hold": 1.0, "ap/altitude_setpoint": 4000.0, "ap/heading_hold": 1.0}
    start, time = aircraft.trim(CRUISE | engaged), np.arange(120 * 160) / 120
    signals = ["velocities/q-rad_sec", "fcs/elevator-demand"]
    closed = jaxsim.frequency_response(
        aircraft, start, input="fcs/elevator-cmd-norm", output=signals[0], frequencies=frequencies
    )
    broken = jaxsim.frequency_response(aircraft, start, "ap/climb-pid", frequencies=frequencies)
    for index, frequency in enumerate(frequencies):
        stick = 0.002 * np.sin(frequency * time)
        inputs = engaged | {"fcs/elevator-cmd-norm": stick}
        log = oracle.run(oracle.trimmed(path, CRUISE), inputs, [signals[0], "ap/elevator_cmd"])
        late = time > 80
        basis = np.stack([np.sin(frequency * time), np.cos(frequency * time), time**0, time], 1)
        rate, command = (
            complex(*np.linalg.lstsq(basis[late], x[late])[0][:2]) / 0.002 for x in log.values()
        )
        for ours, theirs in ((closed, rate), (broken, -command / (1 + command))):
            ratio = ours.response[index] / theirs
            assert abs(20 * np.log10(abs(ratio))) < 0.5 and abs(np.angle(ratio, deg=True)) < 3


def test_a_slow_channels_margins_are_those_of_a_sampled_loop(system):
    law = '<pure_gain name="t/k"><input>t/error</input><gain>4</gain></pure_gain>'
    error = '<summer name="t/error"><input>t/a</input><input>-t/y</input></summer>'
    plant = '<integrator name="t/y"><input>t/k</input><c1 type="rect">1</c1></integrator>'
    slow = f'</channel><channel name="slow" execrate="12">{error}{law}</channel><channel name="p">'
    aircraft = jaxsim.load(system(slow + plant))
    found = jaxsim.margins(aircraft, aircraft.trim(CRUISE), "t/k")["t/k"]
    # An integrator behind a hold of 0.1 s has L = 0.4/(z − 1).
    assert found.gain == approx(20 * np.log10(2 / 0.4), abs=0.01)
    assert found.phase == approx(90 - np.degrees(np.arcsin(0.2)), abs=0.05)


@given(st.floats(1.5, 8), st.floats(0.1, 3))
def test_each_crossings_sensitivity_gives_its_margins_derivative(kp, ki):
    grid = np.geomspace(0.01, 100, 20_000)
    before, after = open_loop(kp, ki), open_loop(kp * 1.001, ki * 0.998)
    pairs = zip(*(crossings(x(1j * grid), grid) for x in (before, after)), strict=True)
    for old, new in pairs:
        change = np.log(after(1j * old.frequency) / before(1j * old.frequency))
        assert new.margin - old.margin == approx(
            (old.sensitivity * change).real, rel=0.02, abs=2e-5
        )


def test_margins_are_taken_at_the_trim_though_a_step_saturates_the_loop(c172x):
    start, name = c172x.trim(CRUISE), "fcs/altitude-hold-pid"

    def engaged(target):
        inputs = {"ap/altitude_hold": np.arange(120) > 60, "ap/altitude_setpoint": target}
        return engagement(jaxsim.Case(c172x, start, 1.0, inputs=inputs))

    trims = engaged_trims(c172x.model, jax.vmap(engaged)(np.array([3100.0, 4000.0, 6500.0])))
    assert trims["ap/altitude_setpoint"] == approx(4000, abs=0.5)
    level = c172x.trim(CRUISE | {"ap/altitude_hold": 1.0, "ap/altitude_setpoint": 4000.0})
    expected = jaxsim.margins(c172x, level, name)[name]
    assert jaxsim.margins(c172x, trims, name)[name].phase == approx(float(expected.phase), abs=0.05)
