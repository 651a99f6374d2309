"""Scripts against the jsbsim package: events, actions, integrators, engine starts and files."""

import csv
from dataclasses import replace

import jax
import numpy as np
import pytest

import jaxsim
from jaxsim.parsers.outputs import GROUPS
from tests.compare import approx
from tests.scripts.writing import CRUISE, both, event, script_for

pytestmark = pytest.mark.filterwarnings("ignore::jaxsim.ModelWarning")
HEIGHT = "position/h-sl-ft"
MOTION = [HEIGHT, "velocities/u-fps", "attitude/phi-deg", "attitude/theta-deg"]
RUNNING = CRUISE + "<running>-1</running>"
POWER = event(0, {"fcs/throttle-cmd-norm": 0.8})


def assert_same(ours, theirs, tolerance):
    np.testing.assert_array_equal(ours.time, theirs.time)
    for name, expected in theirs.records.items():
        np.testing.assert_allclose(ours[name], expected, 0, tolerance, err_msg=name)
    for number, times in theirs.firings.items():
        mine = [each.time for each in ours.notices if each.number == number]
        assert mine == approx(times, abs=1e-4), number
    assert {each.number for each in ours.notices} == theirs.firings.keys()


def random_event(rng, names):
    def condition(depth):
        tests = [
            f"{name} {rng.choice(['lt', 'GE', '>', '&lt;='])} {rng.uniform(0, 2):.2f}"
            for name in rng.choice([*names, *["simulation/sim-time-sec"] * 3], rng.integers(1, 3))
        ]
        inner = condition(0) if depth and rng.random() < 0.3 else ""
        return (
            f'<condition logic="{rng.choice(["AND", "OR"])}">'
            + "\n".join([*tests, inner])
            + "</condition>"
        )

    sets = ""
    for name in rng.choice(names, 2, replace=False):
        how = f'action="{rng.choice(["step", "FG_RAMP", "exp"], p=[0.5, 0.4, 0.1])}" '
        how += f'type="{rng.choice(["value", "FG_DELTA", "bool"])}" tc="{rng.uniform(0.1, 1):.2f}"'
        function = f"<function><sin><p>{rng.choice(names)}</p></sin></function>"
        value = f'value="{rng.uniform(-1, 2):.2f}">' if rng.random() < 0.7 else f">{function}"
        sets += f'<set name="{name}" {how} {value}</set>'
    kind = rng.choice(["", 'persistent="true"', 'continuous="true"'])
    delay = f"<delay>{rng.uniform(0, 0.5):.2f}</delay>" * (rng.random() < 0.4)
    return f"<event {kind}>{condition(1)}{delay}{sets}</event>"


@pytest.mark.slow_except("0")
@pytest.mark.parametrize("seed", range(6))
def test_random_events_act_as_in_jsbsim(seed, tmp_path):
    rng, names = np.random.default_rng(seed), [f"t/x{index}" for index in range(6)]
    declared = [f'<property value="{rng.uniform(0, 2):.2f}">{name}</property>' for name in names]
    events = [random_event(rng, names) for _ in range(12)]
    ours, theirs = both(script_for(tmp_path, CRUISE, declared + events, 3), names, tmp_path)
    assert len(theirs.firings) > 3
    assert_same(ours, theirs, 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("code", range(1, 10))
def test_each_integrator_is_jsbsims(code, tmp_path):
    kinds = ["position/rotational"]
    kinds += ["position/translational", "rate/rotational", "rate/translational"] * (
        code not in (6, 7, 8)
    )
    settings = {f"simulation/integrator/{kind}": code for kind in kinds}
    events = [event(0.5, settings | {"fcs/aileron-cmd-norm": 0.5, "fcs/elevator-cmd-norm": -0.2})]
    assert_same(*both(script_for(tmp_path, CRUISE, events, 3, dt=0.005), MOTION, tmp_path), 2e-5)


TRIMS = {
    "longitudinal": (0, {}),
    "full": (1, {"ic/h-sl-ft": 6000, "ic/gamma-deg": 2}),
    "pull-up": (3, {"ic/targetNlf": 1.2}),
    "turn": (5, {"ic/phi-deg": 25, "ic/vc-kts": 85}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TRIMS)
def test_each_trim_is_jsbsims(name, tmp_path):
    mode, conditions = TRIMS[name]
    events = [POWER, event(0.5, conditions | {"simulation/do_simple_trim": mode})]
    levers = ["fcs/throttle-cmd-norm", "fcs/pitch-trim-cmd-norm", "fcs/rudder-cmd-norm"]
    ours, theirs = both(script_for(tmp_path, RUNNING, events, 2), MOTION + levers, tmp_path)
    # A pull-up isn't steady. JSBSim balances its pitch with the α̇ term, and we without it.
    assert_same(ours, theirs, 0.05 if name == "pull-up" else 0.02)


ACTIONS = {
    "reset": [
        '<property persistent="true">t/runs</property><property value="2">t/local</property>',
        event(0.5, {"t/local": 'value="1" type="delta"', "fcs/elevator-cmd-norm": 0.1}),
        event(
            "simulation/sim-time-sec ge 1\n t/runs lt 2",
            {"ic/h-agl-ft": 3000, "simulation/reset": 0, "t/runs": 'value="1" type="delta"'},
        ),
    ],
    "hold-down": [event(0.5, {"forces/hold-down": 1}), event(1.5, {"forces/hold-down": 0})],
    "move": [event(0.5, {"position/h-sl-ft": 5000}), event(1, {"position/lat-gc-deg": 41})],
    "terminate": [event(f"{HEIGHT} lt 3995", {"simulation/terminate": 1})],
    "gusts": [
        '<property value="20">atmosphere/cosine-gust/magnitude-ft_sec</property>',
        '<property value="1">atmosphere/cosine-gust/Z-velocity-ft_sec</property>',
        *(
            f'<property value="0.2">atmosphere/cosine-gust/{part}-duration-sec</property>'
            for part in ("startup", "steady", "end")
        ),
        *(event(time, {"atmosphere/cosine-gust/start": 1}) for time in (0.1, 1.2)),
    ],
}


@pytest.mark.slow_except("reset")
@pytest.mark.parametrize("name", ACTIONS)
def test_each_action_is_jsbsims(name, tmp_path):
    path = script_for(tmp_path, RUNNING, [POWER, *ACTIONS[name]], 2)
    record = MOTION + ["accelerations/uidot-ft_sec2"] * (name == "hold-down")
    assert_same(*both(path, record, tmp_path), 0.02)


def switch(time, **positions):
    names = {"engine": "propulsion/active_engine"}
    return event(time, {names.get(n, f"propulsion/{n}_cmd"): x for n, x in positions.items()})


PARKED = "<altitude>10</altitude><trim>ground</trim>"
STARTS = {
    "piston": (
        "trainer",
        "<altitude>3.3</altitude>",
        [event(0, {"fcs/mixture-cmd-norm": 1}), switch(1, magneto=3, starter=1)],
        [switch(6, starter=0), switch(20, magneto=0)],
        ["engine/propeller-rpm", "engine/set-running"],
    ),
    "one turbine at a time": (
        "737",
        PARKED,
        [switch(1, engine=1, starter=1), switch(7, cutoff=0), switch(10, engine=0, starter=1)],
        [switch(13, starter=0), switch(32, engine=-1, cutoff=1)],
        [
            "engine/n2",
            "engine[1]/n1",
            "engine[1]/n2",
            "engine[1]/fuel-flow-rate-pps",
            "starter_cmd",
        ],
    ),
    "windmill relight": (
        "737",
        "<altitude>20000</altitude><vc>320</vc><running>-1</running>",
        [switch(1, cutoff=1), switch(5, cutoff=0)],
        [event(30, {f"propulsion/tank[{index}]/contents-lbs": 0 for index in range(3)})],
        ["engine/n2", "engine/thrust-lbs", "engine/set-running"],
    ),
    "turboprop": (
        "DHC6",
        "<altitude>8.4</altitude>",
        [switch(1, starter=1), switch(15, cutoff=0)],
        [switch(32, cutoff=1)],
        ["engine/n1", "engine/power-hp", "engine/set-running", "engine/propeller-rpm"],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", STARTS)
def test_engines_start_and_stop_as_in_jsbsim(name, tmp_path):
    aircraft, initial, starting, stopping, leaves = STARTS[name]
    path = script_for(tmp_path, initial, starting + stopping, 35, aircraft=aircraft)
    ours, theirs = both(path, [f"propulsion/{leaf}" for leaf in leaves], tmp_path)
    for each, expected in theirs.records.items():
        assert np.ptp(expected) > 0.1, each
        np.testing.assert_allclose(ours[each], expected, 0, 1e-3 * np.ptp(expected), err_msg=each)


@pytest.mark.slow_except("trainer")
@pytest.mark.parametrize("aircraft", ["trainer", "737", "X15", "DHC6"])
def test_output_files_have_jsbsims_headings_rows_and_values(aircraft, tmp_path):
    inside = "".join(f"<{group}>ON</{group}>" for group in GROUPS)
    inside += '<property caption="Knots">velocities/vc-kts</property><property>aero/Re</property>'
    output = f'<output type="CSV" name="all.csv" rate="7">{inside}</output>'
    events = [event(1, {"fcs/aileron-cmd-norm": 0.3})]
    initial = "<altitude>4000</altitude><vc>140</vc><psi>1</psi><theta>0.1</theta><beta>2</beta>"
    path = script_for(tmp_path, initial, events, 2, outputs=output, aircraft=aircraft)
    runs = both(path, [], tmp_path, writes=True)
    ours, theirs = (list(csv.reader(run.files[-1].read_text().splitlines())) for run in runs)
    assert ours[0] == theirs[0] and len(ours) == len(theirs) > 10
    # At the start, JSBSim gives a stopped engine values that it never has in flight.
    found, expected = np.array(ours[2:], float).T, np.array(theirs[2:], float).T
    errors = abs(found - expected).max(axis=1) / (1 + abs(expected).max(axis=1))
    assert [
        heading for heading, error in zip(ours[0], errors, strict=True) if not error < 2e-3
    ] == []


@pytest.mark.slow
def test_a_script_becomes_a_batch_that_starts_after_its_trim(tmp_path):
    events = [POWER, event(0.5, {"simulation/do_simple_trim": 1})]
    events += [event(1, {"fcs/elevator-cmd-norm": 0.1}, 'name="Push over"')]
    events += [event(f"{HEIGHT} lt 3950", {"simulation/terminate": 1}, 'name="low"')]
    script = jaxsim.load_script(script_for(tmp_path, RUNNING, events, 20))
    run, case = script.run([HEIGHT]), script.case()

    def time_of_low(stick):
        params = {"push-over:fcs/elevator-cmd-norm": stick}
        return replace(case, params=params).fly().events["low"]["time-sec"]

    times, slopes = jax.vmap(jax.value_and_grad(time_of_low))(np.array([0.09, 0.1, 0.11]))
    assert times[1] == approx(run.time[-1], abs=0.01)
    assert slopes[1] == approx((times[2] - times[0]) / 0.02, rel=0.05)


def test_a_batch_refuses_a_reset_by_its_line(tmp_path):
    script = jaxsim.load_script(
        script_for(tmp_path, CRUISE, [event(1, {"simulation/reset": 0})], 2)
    )
    with pytest.raises(jaxsim.ModelError, match=r"test.xml:4: a batch can't set simulation/reset"):
        script.case()
