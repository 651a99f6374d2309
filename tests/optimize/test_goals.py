import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxsim import ModelError
from jaxsim.optimize import Bounds, Effort, Limit, Overshoot, Rate, Rejection, Settling, Tracking
from jaxsim.optimize.goals.goal import Measured, Traces
from jaxsim.optimize.parameter_space import Space
from jaxsim.optimize.tuning.scoring import judge
from tests.compare import approx

TIME = np.arange(1, 10_001) / 1000
DAMPED = 1 - np.exp(-TIME) * (np.cos(2 * TIME) + np.sin(2 * TIME) / 2)
SINE = 5 + 2 * np.sin(2 * np.pi * TIME)


def measure(goal, *rows, rest=0.0, seconds=10.0):
    records, counts = {"y": np.array(rows)}, np.ones(len(rows), bool)
    return goal.measure(Traces(records, {"y": rest + 0.0 * counts}, counts, 0.001, seconds))


@pytest.mark.parametrize(
    ("goal", "signal", "reading"),
    [
        (Tracking("y", 5, at_most=2), SINE, math.sqrt(2)),
        (Tracking("y", 355, at_most=2, wrap=360, peak=True), SINE, 12),
        (Rejection("y", at_most=2), SINE, 2),
        (Rejection("y", 0, at_most=2, after=1, until=3), np.exp(-TIME), math.exp(-1)),
        (Effort("y", at_most=2), SINE, math.sqrt(2)),
        (Rate("y", at_most=2), SINE, 2 * math.pi * math.sqrt(2)),
        (Rate("y", at_most=2, peak=True, wrap=360), (5 + 100 * TIME) % 360, 100),
        (Rate("y", at_most=2, peak=True), 6 + 0 * TIME, 1000),
        (Overshoot("y", 1, at_most=2), DAMPED, 100 * math.exp(-math.pi / 2)),
        (Overshoot("y", -3, at_most=2), -3 * DAMPED, 100 * math.exp(-math.pi / 2)),
        (Overshoot("y", 1, at_most=2), 1 - np.exp(-TIME), 0),
        (Settling("y", 1, at_most=2), 1 - np.exp(-TIME), math.log(20)),
        (Settling("y", 1, at_most=2, band=0.01, after=1), 1 - np.exp(-TIME), math.log(100) - 1),
    ],
)
def test_readings_match_closed_forms(goal, signal, reading):
    found = measure(goal, signal, rest=5.0)
    assert [found.reading[0], 2 * found.value[0]] == approx([reading] * 2, rel=3e-3)


def test_a_limit_is_the_share_of_its_room_that_is_used():
    found = measure(Limit("y", at_least=1, at_most=6), SINE, 5 - abs(SINE - 5), rest=5.0)
    np.testing.assert_allclose(found[:2], [[2, 0.5], [7, 3]], rtol=1e-4)


@pytest.mark.parametrize(
    ("bounds", "start", "turn", "value"),
    [({"at_most": 200}, 180, 70, 3.5), ({"at_least": -20, "at_most": 20}, 350, 15, 0.5)],
)
def test_a_limit_on_a_heading(bounds, start, turn, value):
    heading = (start + turn * TIME / 10) % 360
    assert measure(Limit("y", wrap=360, **bounds), heading, rest=start).value[0] == approx(
        value, rel=1e-3
    )


def test_a_goal_that_most_cases_cannot_measure_fails():
    values = np.array([0.5, np.nan, np.nan])
    assert not judge(
        Effort("y", at_most=1), Measured(*[values] * 3), np.ones(3, bool), False
    ).passes


@given(st.floats(0.5, 6))
def test_the_guide_to_settling_passes_just_when_the_goal_does(seconds):
    found = measure(Settling("y", 1, at_most=seconds), DAMPED)
    assert (found.surrogate[0] <= 1) == (found.value[0] <= 1) or abs(found.value[0] - 1) < 0.003


def test_a_tiny_step_and_a_quiet_ending_hide_nothing():
    wobble = 1e-3 * DAMPED * 10
    assert measure(Overshoot("y", 1, at_most=1), DAMPED, 1 - 1e-6 + wobble).reading[1] < 5
    goal, burst = Tracking("y", at_most=1), 1.0 * (TIME <= 2)
    assert measure(goal, burst, 1 - burst, seconds=2.0).value.tolist() == approx([1, 1])


@pytest.mark.parametrize(
    ("options", "value"),
    [
        ({}, 49.5),
        ({"over": "tail"}, 94.5),
        ({"over": "tail", "tail": 0.02}, 98.5),
        ({"hard": True}, 99),
    ],
)
def test_the_mean_the_tail_and_the_worst(options, value):
    values = np.append(np.random.default_rng(0).permutation(100), np.nan)
    found = judge(Effort("y", at_most=1, **options), Measured(*[values] * 3), values + 7, False)
    assert (found.value, found.passes, found.worst_case) == (value, False, 106)


@given(
    st.sampled_from([0.0, 1e-6, -3.0, 4000.0]),
    st.sampled_from([Bounds(), Bounds(sign="any"), Bounds(-5, 5000), Bounds(-5, scale=10)]),
    st.floats(-8, 8),
)
def test_coordinates_keep_bounds_and_signs(start, bounds, x):
    space = Space.of({"a/kp": start}, {"a/*": bounds})
    x = space.clip(np.array([x]))
    (value,), (rounded,) = space.values(x), space.rounded(x)
    assert space.rounded(0 * x) == start
    assert bounds.at_least <= rounded <= bounds.at_most
    assert rounded == approx(value, rel=6e-4, abs=1e-300)
    assert space.coordinates(np.array([value])) == approx(x, abs=1e-6)
    assert bounds != Bounds() or value * start > 0 or start == 0


def test_what_cannot_be_negative_stays_so_and_a_start_must_be_in_bounds():
    assert Space.of({"a/deadband_width": 0, "a/bias": 0}, {}).low.tolist() == [0, -math.inf]
    with pytest.raises(ModelError, match="a/kp starts at 2, outside"):
        Space.of({"a/kp": 2}, {"*": (0, 1)})
