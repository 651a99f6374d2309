import jax
import numpy as np
import pytest
from scipy import stats

import jaxsim
from jaxsim.scenario import load_scenario

BASE = """seconds = 1
record = ["position/h-sl-ft"]

[start]
"ic/h-sl-ft" = { uniform = [2000, 3000] }
"ic/vc-kts" = 90

[inputs]
"ap/altitude_setpoint" = { from = "ic/h-sl-ft", value = 100 }

[[cost]]
signal = "position/h-sl-ft"

[[cost]]
signal = "attitude/phi-rad"
scale = 0.1

[tune]
params = "ap/climb-pid/*"
"""


@pytest.fixture
def scenario(tmp_path):
    def write(text):
        (tmp_path / "run.toml").write_bytes(text.encode())
        return load_scenario(tmp_path / "run.toml")

    return write


def test_cases_have_their_distributions_whatever_the_size_of_the_parts(scenario):
    drawn = '"ap/heading_setpoint" = { normal = [90, 5] }\n'
    drawn += '"ap/airspeed_setpoint" = { choice = [1, 2, 2] }\n'
    names = [
        "position/h-sl-ft",
        "ap/altitude_setpoint",
        "ap/heading_setpoint",
        "ap/airspeed_setpoint",
    ]
    loaded = scenario(
        BASE.replace("[inputs]\n", "[inputs]\n" + drawn).replace('["position/h-sl-ft"]', str(names))
    )
    parts = list(loaded.batches(1000, most=300))
    assert [len(part.cost) for part in parts] == [250] * 4
    height, target, heading, choice = (
        np.concatenate([part[n][:, 0] for part in parts]) for n in names
    )
    assert stats.kstest(height, stats.uniform(2000, 1000).cdf).pvalue > 0.01
    assert stats.kstest(heading, stats.norm(90, 5).cdf).pvalue > 0.01
    assert stats.binomtest(int((choice == 2).sum()), 1000, 2 / 3).pvalue > 0.01
    np.testing.assert_allclose(target - height, 100, atol=0.01)
    few = list(loaded.batches(5, most=2))
    np.testing.assert_allclose(
        np.concatenate([part[names[0]][:, 0] for part in few]), height[:5], rtol=1e-6
    )


def test_inputs_over_time(scenario):
    timed = """"fcs/throttle-cmd-norm" = { steps = [[0.25, 1], [0.5, 0.2]] }
        "gear/gear-cmd-norm" = { steps = [[0.5, 0]] }
        "ap/heading_setpoint" = { from = "ic/vc-kts", ramps = [[0.25, 0], [0.75, 10]] }\n"""
    loaded = scenario("sample_seconds = 0.001\n" + BASE.replace("[inputs]\n", "[inputs]\n" + timed))
    names = ["fcs/throttle-cmd-norm", "gear/gear-cmd-norm", "ap/heading_setpoint"]
    throttle, gear, heading = (loaded.fly({}, jax.random.key(0), names)[name] for name in names)
    assert 0.4 < throttle[0] < 0.9  # trim's own, until the first step
    np.testing.assert_allclose(throttle, np.repeat([throttle[0], 1, 0.2], [30, 30, 60]), rtol=1e-6)
    np.testing.assert_array_equal(gear, np.arange(120) < 60)
    np.testing.assert_allclose(heading, 90 + np.clip(np.arange(120) - 30, 0, 60) / 6, rtol=1e-6)


def test_a_file_from_windows_in_any_letter_case_reads_the_same(scenario):
    typed = (
        BASE.replace("[start]", "[Start]")
        .replace("seconds", "Seconds")
        .replace("uniform", "UNIFORM")
    )
    assert scenario("\ufeff" + typed.replace("\n", "\r\n")).file == scenario(BASE).file


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seconds = 1", "second = 1", ":1: second: there is no such key; the nearest are seconds"),
        ("seconds = 1", "", "toml: seconds: this key is missing"),
        ("seconds = 1", "seconds = -1", ":1: seconds: expected greater than 0, found -1"),
        ("seconds = 1", "seconds = 1e9", ":1: seconds: a flight has 1 to 10,000,000 frames"),
        ("seconds = 1", "seconds = 1,5", ":1: not valid TOML.*decimals with a point"),
        ("seconds = 1", 'seconds = 1\naircraft = "c127x"', ":2: aircraft: .*nearest are c172x"),
        (
            "[2000, 3000]",
            "[3000, 2000]",
            ':5: start."ic/h-sl-ft": uniform takes the lower end first',
        ),
        ("uniform", "unifrom", ':5: start."ic/h-sl-ft".unifrom: .*nearest are uniform'),
        ('"ic/vc-kts"', "ic/vc-kts", ":6: not valid TOML.*needs quotes"),
        ('"ic/vc-kts"', "“ic/vc-kts”", ":6: not valid TOML.*plain quotes"),
        ("vc-kts", "vc-knots", ':6: start."ic/vc-knots": .*nearest are ic/vc-kts'),
        ("= 90", '= "fast"', ':6: start."ic/vc-kts": expected a valid number'),
        ("= 90", '= { from = "ic/vc-kts" }', ":6: .*defined in terms of itself"),
        ("altitude_setpoint", "altitude", ':9: inputs."ap/altitude": trainer has no property'),
        ('from = "ic/h-sl-ft"', 'from = "h"', r":9: .*\[start\] has no h"),
        ("value = 100", "steps = [[2, 0], [1, 0]]", ":9: .*1 follows 2"),
        ("phi-rad", "roll", r":15: cost\[2\].signal: .*nearest are attitude/roll-rad"),
        ("scale = 0.1", "scale = 0", r":16: cost\[2\].scale: expected greater than 0"),
        ("climb-pid", "clmb-pid", ":19: tune.params: no tunable parameter matches"),
    ],
)
def test_a_mistake_is_named_with_its_key_and_line(old, new, message, scenario):
    with pytest.raises(jaxsim.ModelError, match=message):
        scenario(BASE.replace(old, new))
