"""Goals at events, and the other goals on flights that an event has ended."""

import math

import numpy as np
import pytest

from jaxsim.optimize import AtEvent, Effort, Limit, Oscillation, Rate, Rejection, Tracking
from jaxsim.optimize.goals.goal import Traces
from jaxsim.optimize.goals.oscillation import lasting_oscillations
from jaxsim.optimize.parameter_space import Space
from jaxsim.optimize.tuning.robustness import Stop
from jaxsim.optimize.tuning.scoring import judge

TIME = np.arange(1, 1001) / 100
WAVE = 5 + TIME * np.sin(4 * np.pi * TIME)


def traces_of(row, end=math.inf):
    rest, ends = {"y": np.array([5.0])}, np.array([end])
    return Traces({"y": row[None]}, rest, np.ones(1, bool), 0.01, len(row) / 100, ends=ends)


@pytest.mark.parametrize(
    "goal",
    [
        Tracking("y", 3, at_most=1),
        Rejection("y", at_most=1),
        Effort("y", at_most=1, after=1),
        Rate("y", at_most=1),
        Limit("y", at_most=20),
        Oscillation("y", at_most=1),
    ],
    ids=lambda goal: goal.label,
)
def test_an_ended_flight_measures_as_a_shorter_one(goal):
    frozen = np.where(np.arange(1000) < 410, WAVE, WAVE[409])
    ended, short = goal.measure(traces_of(frozen, 4.1)), goal.measure(traces_of(WAVE[:410]))
    assert ended.reading.item() == pytest.approx(short.reading.item(), rel=0.01)


def test_nothing_is_measured_after_the_end():
    traces = traces_of(WAVE, 4.0)
    assert np.isnan(Tracking("y", at_most=1, after=5).measure(traces).value)
    assert lasting_oscillations(traces_of(WAVE)) and not lasting_oscillations(traces)
    at_stop = (traces_of(np.ones(1000), end) for end in (math.inf, 4.0))
    assert [Stop("y", -1, 1).late_travel(each)[0] for each in at_stop] == [1, 0]


def test_an_events_delay_is_never_tuned_below_zero():
    assert Space.of({"e:delay": 0.0, "e:threshold": 0.0}, {}).low.tolist() == [0, -math.inf]


def score(goal, values, times):
    has_fired, cases = np.array(times)[:, None] <= TIME, np.arange(len(values))
    records = {"event/e/count": 1.0 * has_fired, "event/e/y": has_fired * np.c_[values]}
    return judge(goal, goal.measure(Traces(records, {}, cases >= 0, 0.01, 8.0)), cases, False)


@pytest.mark.parametrize(
    ("keys", "reading", "value"),
    [
        ({"target": 4, "at_most": 2}, math.hypot(np.std([1, 2, 6]), 1), math.sqrt(17 / 3) / 2),
        ({"target": 4, "at_most": 2, "hard": True}, 3, 1.5),
        ({"target": 359, "at_most": 14, "wrap": 360, "over": "worst"}, 7, 0.5),
        ({"at_most": 8}, 6, 0.75),
        ({"at_least": 2}, 1, 1.5),
        ({"at_least": 0, "at_most": 10}, 1, 0.8),
    ],
)
def test_a_goal_reads_the_values_at_an_event(keys, reading, value):
    found = score(AtEvent("y", "E", **keys), [1.0, 2.0, 6.0], [1, 2, 3])
    assert (found.reading, found.value) == pytest.approx((reading, value))
    assert found.passes == (value < 1)


@pytest.mark.parametrize(
    ("time", "keys"), [(99, {}), (9, {}), (5, {"until": 4}), (1, {"after": 2})]
)
def test_one_flight_without_its_event_misses_the_goal(time, keys):
    goal = AtEvent("y", "e", target=1, at_most=5, **keys)
    found = score(goal, np.ones(50), [*[3] * 49, time])
    assert (found.passes, found.value > 1, found.unfired, found.worst_case) == (False, True, 1, 49)
