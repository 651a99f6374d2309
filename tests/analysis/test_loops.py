import control
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxsim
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
