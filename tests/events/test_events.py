"""Events in flights, against closed forms and finite differences."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import jaxsim
from jaxsim import Event, ModelError, Status
from tests.compare import approx

TIME, HEIGHT, STICK = "simulation/sim-time-sec", "position/h-sl-ft", "fcs/elevator-cmd-norm"
NORTH = "position/from-start-neu-n-ft"


@pytest.fixture(scope="module")
def descent(trainer):
    return trainer.trim({"ic/h-sl-ft": 4000.0, "ic/vt-fps": 150.0, "ic/roc-fps": -10.0})


def test_an_event_fires_once_reports_and_ends_the_flight(trainer, descent, engine):
    events = [
        Event("Never", f"{HEIGHT} > 5000", record=NORTH),
        Event("low", f"{HEIGHT}<3980 and {TIME} ge 1 or {TIME} > 9", record=[NORTH], ends=True),
    ]

    def fly(threshold):
        options = {"events": events, "cost": lambda p: 1.0 + 0 * p[HEIGHT], "engine": engine}
        return jaxsim.simulate(
            trainer, descent, seconds=5, params={"low:threshold": threshold}, **options
        )

    def results(threshold):
        low = (flight := fly(threshold)).events["low"]
        return (low["time-sec"], low[NORTH], flight.cost), flight

    values, slopes, flight = jax.jvp(results, (3970.0,), (1.0,), has_aux=True)
    along = np.sqrt(150**2 - 10**2)
    assert np.array(values) == approx([3, 3 * along, 3], rel=0.01)
    assert np.array(slopes) == approx([-0.1, -0.1 * along, -0.1], rel=0.01)
    assert flight.status == Status.ENDED and flight.ended and not flight.stopped
    assert flight.stop_time == approx(values[0], abs=1e-4)
    assert flight.events["never"]["count"] == 0 and np.isnan(flight.events["never"][NORTH])


def test_delays_ramps_and_repeats_follow_their_definitions(trainer, descent):
    events = [
        Event("ramp", f"{TIME} >= 0.499", set={"fcs/flap-cmd-norm": 0.8}, delay=0.5, ramp=2.0),
        Event("tick", f"{TIME} > mission/next", set={"mission/next": 99}, repeat=True),
        Event("rewind", f"{TIME} > 2", set={"mission/next": 3.0, "ap/altitude_setpoint": HEIGHT}),
    ]
    record = ["fcs/flap-cmd-norm", "event/tick/count", "ap/altitude_setpoint", HEIGHT]
    case = jaxsim.Case(trainer, descent, 4.0, events=events, record=record)
    flight = case.fly()
    np.testing.assert_allclose(
        flight[record[0]], np.interp(flight.time, [1, 3], [0, 0.8]), atol=1e-5
    )
    assert flight[record[1]][np.array([0, 300, -1])].tolist() == [1, 1, 2]
    assert flight[record[2]][-1] == approx(flight[HEIGHT][239], abs=0.1)
    # A flight that is cut in the middle of the ramp carries on where it was.
    half = replace(case, seconds=2.0)
    second = replace(half, start=half.fly().final).fly()
    for name in record:
        np.testing.assert_allclose(second[name], flight[name][240:], rtol=1e-6, err_msg=name)


PULLS = {
    "step": [Event("pull", f"{HEIGHT} < 3980", set={STICK: -0.1})],
    "ramp": [Event("pull", f"{HEIGHT} < 3980", set={STICK: -0.1}, delay=0.3, ramp=1.0)],
    "chain": [
        Event("act", "mission/phase == 1", set={STICK: -0.1}, delay=0.3),
        Event("pull", f"{HEIGHT} < 3980", set={"mission/phase": 1}),
    ],
    "switch": [Event("pull", f"{HEIGHT} < 3980", set={"ap/altitude_hold": 1})],
}


@pytest.mark.slow_except("step")
@pytest.mark.parametrize("name", PULLS)
def test_gradients_follow_the_moment_of_an_event(name, trainer, descent):
    def height(threshold):
        params = {"pull:threshold": threshold, "ap/altitude_setpoint": 4500.0}
        flight = jaxsim.simulate(trainer, descent, seconds=8, events=PULLS[name], params=params)
        return flight.final["point-mass/altitude-ft"]

    thresholds = np.linspace(3979, 3981, 16)
    heights, slopes = jax.vmap(jax.value_and_grad(height))(thresholds)
    assert slopes == approx(np.polyfit(thresholds, heights, 1)[0], rel=0.03)


@pytest.mark.slow
def test_gradients_follow_an_event_that_starts_an_actuator(edited_trainer):
    channel = f"""<property>late/on</property><property value="-0.1">late/stick</property>
        <channel name="late" execute="late/on"><actuator name="late/servo">
        <input>late/stick</input><lag>3</lag><output>{STICK}</output></actuator></channel>"""
    path = edited_trainer()
    path.write_text(path.read_text().replace("<channel", f"{channel}<channel", 1))
    aircraft = jaxsim.load(path).with_events([Event("on", f"{HEIGHT} < 3980", set={"late/on": 1})])
    start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vt-fps": 150.0, "ic/roc-fps": -10.0})

    def height(threshold):
        flight = jaxsim.simulate(aircraft, start, seconds=6, params={"on:threshold": threshold})
        return flight.final["point-mass/altitude-ft"]

    thresholds = np.linspace(3979, 3981, 16)
    heights, slopes = jax.vmap(jax.value_and_grad(height))(thresholds)
    assert slopes == approx(np.polyfit(thresholds, heights, 1)[0], rel=0.03)


def test_an_events_numbers_are_parameters(trainer):
    event = Event("Flare", [f"{HEIGHT} < 20", "velocities/vc-kts > 50"], set={STICK: -0.2}, ramp=2)
    assert trainer.with_events([event]).params("flare:*") == {
        "flare:threshold": 20,
        "flare:threshold#2": 50,
        "flare:ramp": 2,
        f"flare:{STICK}": -0.2,
        "flare:delay": 0,
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"when": f"{HEIGHT} = 5"}, "is not a comparison"),
        ({"when": "position/h-sl-fts < 5"}, "no property position/h-sl-fts; the nearest"),
        ({"set": {"fcs/elevator-cmd": 1}}, "no property fcs/elevator-cmd; the nearest"),
        ({"set": {"velocities/vc-kts": 1}}, "can't be set"),
        ({"set": {"simulation/do_simple_trim": 1}}, "is not supported"),
        ({"set": {STICK: np.ones(2)}}, f"give 'e:{STICK}' in params"),
        ({"record": ["nothing"]}, "no property nothing"),
        ({"delay": -1}, "0 or more seconds"),
    ],
)
def test_a_mistake_names_its_event(arguments, message, trainer):
    with pytest.raises(ModelError, match=f"event 'e': .*{message}"):
        trainer.with_events([Event("e", **{"when": f"{HEIGHT} < 5"} | arguments)])
