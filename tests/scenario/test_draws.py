"""What a scenario can draw, and how its mistakes are reported."""

import jax
import numpy as np
import pytest
from scipy import stats

import jaxsim
from jaxsim.scenario import load_scenario

BASE = """seconds = 2
[start]
"ic/h-sl-ft" = { uniform = [2000, 3000] }
"ic/vc-kts" = { normal = [90, 10], at_least = 80, at_most = 100 }
"""
LOADS = """"inertia/pointmass-weight-lbs[0]" = { table = "loads.csv", column = "Crew" }
"inertia/pointmass-weight-lbs[1]" = { table = "loads.csv" }
"""
CREW, BAGS = (f"inertia/pointmass-weight-lbs[{i}]" for i in (0, 1))


@pytest.fixture
def scenario(tmp_path):
    def write(text, loads=f"crew,{BAGS}\n170,0\n340.5,20\n200,90\n"):
        (tmp_path / "loads.csv").write_bytes(loads.encode())
        (tmp_path / "run.toml").write_text(text)
        return load_scenario(tmp_path / "run.toml")

    return write


def drawn(scenario, cases):
    return scenario.drawn(scenario.dispersions.cases(np.arange(cases)))


def test_a_case_draws_what_it_did_in_the_first_release():
    """These are case 7's values at 0.1.0, so stored scenarios still give the same cases."""
    built_in = load_scenario()
    found = built_in.drawn(built_in.sample(7))
    names = ("ic/h-sl-ft", "ic/vc-kts", "ap/altitude_setpoint")
    assert [float(found[name]) for name in names] == pytest.approx(
        [5489.321, 88.73514, 5523.748], rel=1e-6
    )


@pytest.mark.slow
def test_each_kind_of_draw_with_a_correlation(scenario):
    more = """[params]
        "atmosphere/wind-north-fps" = { weibull = [12, 2] }
        "inertia/empty-weight-offset-lbs" = { lognormal = [3, 0.5], at_most = 50 }
        "fcs/flap-cmd-norm" = { choice = [0, 0.5], weights = [9, 1] }
        [inputs]
        "ap/altitude_setpoint" = { from = "ic/h-sl-ft", normal = [0, 10] }
        [[correlation]]
        between = ["ic/h-sl-ft", "atmosphere/wind-north-fps"]
        coefficient = 0.8"""
    found = drawn(scenario('sampling = "Latin hypercube"\n' + BASE + LOADS + more), 1024)
    wind, height = found["atmosphere/wind-north-fps"], found["ic/h-sl-ft"]
    assert stats.kstest(found["ic/vc-kts"], stats.truncnorm(-1, 1, 90, 10).cdf).statistic < 1e-3
    assert stats.kstest(wind, stats.weibull_min(2, scale=12).cdf).pvalue > 0.01
    assert stats.spearmanr(wind, height).statistic == pytest.approx(0.786, abs=0.03)
    assert 49 < found["inertia/empty-weight-offset-lbs"].max() <= 50
    assert np.mean(found["fcs/flap-cmd-norm"] > 0) == pytest.approx(0.1, abs=0.002)
    assert np.std(found["ap/altitude_setpoint"] - height) == pytest.approx(10, rel=0.02)
    assert {*zip(found[CREW], found[BAGS], strict=True)} == {(170, 0), (340.5, 20), (200, 90)}


@pytest.mark.slow
def test_a_grid_sets_the_number_of_cases_and_a_table_reads_as_a_spreadsheet_saves_it(scenario):
    text = BASE.replace("uniform = [2000, 3000]", "grid = [2000, 3000]")
    saved = f"\ufeffOur loads\r\n\r\nCREW;note;{BAGS}\r\n170;a;0\r\n;;\r\n340,5;b;20\r\n"
    loaded = scenario(text + LOADS.replace('"Crew"', '"Crew", in_order = true'), saved)
    found = drawn(loaded, loaded.cases)
    assert np.transpose([found["ic/h-sl-ft"], found[CREW], found[BAGS]]).tolist() == [
        [height, *row] for height in (2000, 3000) for row in ([170, 0], [340.5, 20])
    ]


@pytest.mark.slow
def test_the_times_of_steps_ramps_and_events_can_be_drawn(scenario):
    timed = """[inputs]
        "ap/heading_setpoint" = { steps = [[{ uniform = [0, 1] }, 10], [0.75, 20]] }
        "ap/airspeed_setpoint" = { ramps = [[0, 0], [1, { uniform = [1, 2] }]], delay = DELAY }
        [[event]]
        name = "failure"
        when = "simulation/sim-time-sec >= 0"
        delay = { weibull = [1, 1], at_most = 1.5 }
        set = { "fcs/flap-cmd-norm" = { uniform = [0, 1] } }"""
    loaded = scenario(
        "sample_seconds = 0.001\n" + BASE + timed.replace("DELAY", "{ grid = [0, 0.5] }")
    )
    names = ["ap/heading_setpoint", "ap/airspeed_setpoint", "fcs/flap-cmd-norm"]
    flights = jax.jit(jax.vmap(lambda n: loaded.fly({}, loaded.sample(n), names)))(np.arange(16))
    found = {name: x[:, None] for name, x in drawn(loaded, 16).items()}
    frames, first = np.arange(240), np.round(120 * found["ap/heading_setpoint time 1"])
    assert first.min() < 90 < first.max()  # a late first step comes together with the second
    expected = np.where(frames >= first, np.where(frames >= 90, 20, 10), 0)
    np.testing.assert_array_equal(flights[names[0]], expected)
    ramp = (frames / 120 - found["ap/airspeed_setpoint delay"]).clip(0, 1) * found[names[1]]
    np.testing.assert_allclose(flights[names[1]], ramp, atol=1e-5)
    fired = flights.events["failure"]["time-sec"]
    np.testing.assert_allclose(fired, found["failure:delay"][:, 0], atol=2.1 / 120)
    np.testing.assert_allclose(flights[names[2]][:, -1:], found[names[2]], rtol=1e-6)


CORRELATION = '[[correlation]]\nbetween = ["ic/vc-kts", "{}"]\ncoefficient = {}\n'


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ('"ic/psi-true-deg" = { lognormal = [2300, 50] }', ":5: .*natural logarithm"),
        ('"ic/psi-true-deg" = { weibull = [0, 2] }', ":5: .*a scale and a shape"),
        ('"ic/psi-true-deg" = { normal = [0, 1], at_least = 9 }', ":5: .*almost none"),
        ('"ic/psi-true-deg" = { uniform = [0, 1], at_most = 9 }', ":5: .*only with normal or"),
        ('"ic/psi-true-deg" = { choice = [0, 1], weights = [1] }', ":5: .*for each of 2 values"),
        ('"ic/psi-true-deg" = { table = "none.csv" }', ":5: .*there is no file .*none.csv"),
        (LOADS.replace("Crew", "crow"), ":5: .*has no column crow; the nearest are crew"),
        (CORRELATION.format("ic/h-sl", 0.5), r":6: correlation\[1\].between: ic/h-sl isn't drawn"),
        (CORRELATION.format("ic/h-sl-ft", 1), r":7: correlation\[1\].coefficient: expected less"),
        (CORRELATION.format("ic/vc-kts", 0.5), ":6: .*tied to each other already"),
        ('[inputs]\n"ap/altitude_hold" = { value = 1, delay = 1 }', ":6: .*only with steps or"),
        (
            '[inputs]\n"ap/altitude_hold" = { steps = [[{ uniform = [-1, 1] }, 1]] }',
            ":6: .*found -1",
        ),
        ('[[measure]]\nkind = "max"\nsignal = "aero/alpha-deg"', ":6: .*one of minimum, "),
        ('[[measure]]\nkind = "RMS"\nsignal = "aero/alfa-deg"', ":7: .*nearest are aero/alpha-deg"),
        ('[[measure]]\nkind = "time beyond"\nsignal = "aero/alpha-deg"', ":5: .*needs at_least"),
        ('[[goal]]\nkind = "effort"\nsignal = "aero/alpha-deg"\nat_most = 1\nrisk = 5', "0 and 1"),
    ],
)
def test_a_mistake_is_named_with_its_key_and_line(more, message, scenario):
    with pytest.raises(jaxsim.ModelError, match=message):
        scenario(BASE + more)


def test_a_bad_cell_is_named_with_its_line(scenario):
    with pytest.raises(jaxsim.ModelError, match=r"loads\.csv:3: expected a finite number for Crew"):
        scenario(BASE + LOADS, f"crew,{BAGS}\n170,0\ninf,20\n")
