"""Goals that are measured while a case flies equal those that are measured on its traces."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim.optimize import (
    AtEvent,
    Effort,
    Limit,
    Oscillation,
    Overshoot,
    Rate,
    Rejection,
    Settling,
    Tracking,
)
from jaxsim.optimize.goals.goal import Traces, end_times
from jaxsim.optimize.goals.in_flight import GoalMeter

HEIGHT, TARGET = "position/h-sl-ft", "ap/altitude_setpoint"
HEADING, COURSE, SURFACE = "attitude/psi-deg", "ap/heading_setpoint", "fcs/elevator-pos-rad"
GOALS = [
    Tracking(HEIGHT, TARGET, at_most=30, after=3, until=31),
    Tracking(HEADING, COURSE, at_most=10, peak=True, after=25),
    Rejection("velocities/vc-kts", at_most=5),
    Effort(SURFACE, at_most=0.01),
    Rate(SURFACE, at_most=0.01),
    Rate(HEADING, at_most=3, peak=True),
    Limit(HEIGHT, at_least=3990, at_most=4100, after=1),
    Limit(HEADING, at_most=20, wrap=360),
    Overshoot(HEIGHT, TARGET, at_most=10, after=2),
    Overshoot(HEADING, COURSE, at_most=10, smallest_step=15),
    Settling(HEIGHT, TARGET, at_most=15, after=2),
    Settling(HEADING, COURSE, at_most=10, band=2, until=35),
    Settling(HEIGHT, "position/h-agl-ft", at_most=10, band=5),
    Oscillation(HEIGHT, at_most=1),
    AtEvent("velocities/vc-kts", "turned", target=90, at_most=1),
    AtEvent("time-sec", "turned", at_most=9, after=4, until=20),
]


@pytest.mark.slow
@pytest.mark.parametrize("ends", [False, True])
def test_every_kind_of_goal(trainer, ends):
    turned = jaxsim.Event("turned", f"{HEADING} < 180", record=["velocities/vc-kts"])
    low = jaxsim.Event("low", f"{HEIGHT} < 3950", ends=ends)
    aircraft = trainer.with_events([turned, low])
    start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0, "ic/psi-true-deg": 350.0})
    meter = GoalMeter(aircraft, GOALS, [TARGET])
    assert meter.traced == sorted([HEIGHT, "position/h-agl-ft", *[TARGET] * ends])

    def case(climb, course):
        inputs = {"ap/altitude_hold": 1.0, "ap/heading_hold": 1.0, COURSE: course}
        inputs[TARGET] = 4000 + climb * (np.arange(4800) >= 240)
        return jaxsim.Case(aircraft, start, 40.0, inputs=inputs, record=HEADING, every=12)

    def on_traces(climb, course):
        own = replace(case(climb, course), every=1)
        return own.fly(meter.signals), own.at_rest(meter.signals)

    batch = jnp.array([120.0, -90.0, 10.0, -45.0]), jnp.array([30.0, 320.0, 355.0, 3.0])
    flights, rest = jax.jit(jax.vmap(on_traces))(*batch)
    assert flights.ended.any() == ends
    traces = Traces(flights.records, rest, np.ones(4, bool), 1 / 120, 40.0, ends=end_times(flights))
    largest = [getattr(goal, "largest_step", lambda *_: 0.0)(traces, jnp) for goal in GOALS]
    flown = jax.jit(jax.vmap(lambda *x: meter.fly(case(*x), jnp.array(largest))))(*batch)
    np.testing.assert_allclose(flown.flight[HEADING], flights[HEADING][:, 11::12], atol=1e-3)
    np.testing.assert_allclose(np.max(flown.steps, axis=1), largest, atol=1e-3)
    for goal, measured in zip(GOALS, flown.measured, strict=True):
        expected = goal.measure(traces)
        np.testing.assert_allclose(measured[:2], expected[:2], 1e-3, 1e-4, err_msg=goal.label)
        is_known = np.isfinite(measured.value)
        assert ((measured.surrogate > 1) == (measured.value > 1))[is_known].all(), goal.label
