"""Scenarios with ground contact and events."""

import numpy as np
import pytest
from scipy import stats

import jaxsim
from jaxsim.report.tables import Statistics
from jaxsim.scenario import load_scenario

BASE = """seconds = 3

[start]
"ic/h-sl-ft" = 3000
"ic/vc-kts" = 90

[[goal]]
kind = "event"
event = "Slow down"
signal = "fcs/flap-cmd-norm"
at_most = 1

[[event]]
name = "first"
when = "simulation/sim-time-sec >= 0.5"

[[event]]
name = "Slow down"
when = ["event/first/count > 0", "velocities/vc-kts > 50"]
set = { "fcs/flap-cmd-norm" = { normal = [0.5, 0.1] } }
delay = { uniform = [0.5, 1.5] }
record = "position/h-sl-ft"
"""


@pytest.fixture
def scenario(tmp_path):
    def write(text):
        (tmp_path / "run.toml").write_text(text)
        return load_scenario(tmp_path / "run.toml")

    return write


def test_an_events_amounts_have_their_distributions(scenario):
    (flights,) = scenario(BASE + '[params]\n"first:threshold" = 1\n').batches(300)
    found = flights.events["slow-down"]
    assert stats.kstest(found["time-sec"], stats.uniform(1.5, 1).cdf).pvalue > 0.01
    assert stats.kstest(found["fcs/flap-cmd-norm"], stats.norm(0.5, 0.1).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (BASE, "nothing needs sideslip"),
        (BASE.replace('{ "fcs/flap', '{ "fcs/rudder'), "fcs/rudder-cmd-norm needs sideslip"),
        (BASE.replace("velocities/vc-kts", "aero/beta-deg"), "aero/beta-deg needs sideslip"),
        (BASE.replace('"ic/h-sl-ft" = 3000', '"ic/h-agl-ft" = 0'), "it starts on the ground"),
        ('seconds = 1\n[start]\n"ic/psi-true-deg" = 90', "it starts on the ground"),
        ("seconds = 1\nground = true", "ground contact needs it"),
    ],
    ids=["neither", "sets", "reads", "rolling", "parked", "no start"],
)
def test_the_ground_and_the_events_choose_the_dynamics(text, reason, scenario):
    aircraft = scenario(text).aircraft
    assert aircraft.dynamics_reason == reason
    assert aircraft.dynamics.can_slip == ("nothing" not in reason)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"first"', '"slow-down"', r":18: event\[2\].name: an earlier event has this name"),
        (">= 0.5", "is 0.5", r":15: event\[1\].when: .* is not a comparison"),
        ("vc-kts > 50", "vc-knots > 50", r":19: event\[2\].when: .*nearest are velocities/vc-kts"),
        ('{ "fcs/flap', '{ "fcs/flop', r':20: event\[2\].set."fcs/flop-cmd-norm": .*no property'),
        ('{ "fcs/flap-cmd-norm', '{ "aero/qbar-psf', r":20: .*qbar-psf can't be set"),
        ("normal", "gauss", r':20: event\[2\].set."fcs/flap-cmd-norm".gauss: there is no such key'),
        ("{ normal = [0.5, 0.1] }", '"fcs/x"', r":20: event\[2\].set.*there is no property fcs/x"),
        ("[0.5, 1.5]", "[-1, 1]", r":21: event\[2\].delay: expected 0 or more seconds"),
        ("{ uniform", '{ from = "h", uniform', r":21: event\[2\].delay: \[start\] has no h"),
        ('d = "position/h-sl-ft', 'd = "position/h', r":22: event\[2\].record: .*no property"),
        ("record =", "recrod =", r":22: event\[2\].recrod: .*nearest are record"),
        ('event = "Slow down"', 'event = "slow-dwn"', r":9: goal\[1\].event: .*are slow-down"),
        ('l = "fcs/flap', 'l = "fcs/flop', r":10: goal\[1\].signal: .*no property"),
        ("at_most = 1", "target = 1", r":7: goal\[1\]: a target needs at_most"),
        ("= 3\n", '= 3\nground = true\ndynamics = "point-mass"', ":2: ground: it needs a rigid"),
        ("[start]", '[params]\n"slow-down:delay" = 1\n[start]', r"\].delay: \[params\] sets"),
        ("[start]", '[tune]\nparams = "slow-down:delay"\n[start]', ":4: .*both tuned and set"),
    ],
)
def test_a_mistake_in_an_event_is_named_with_its_key_and_line(old, new, message, scenario):
    with pytest.raises(jaxsim.ModelError, match=message):
        scenario(BASE.replace(old, new))


def test_statistics_by_parts_are_those_of_the_whole():
    values, found = np.random.default_rng(0).normal(1e6, 3, 100), Statistics()
    for part in np.split(np.sort(values), [0, 1, 30]):
        found.add(part)
    expected = values.min(), values.mean(), values.max(), values.std()
    assert (found.low, found.mean, found.high, found.deviation) == pytest.approx(expected)
