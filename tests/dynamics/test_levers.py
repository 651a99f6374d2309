"""Trim and ``verify`` on aircraft whose controls aren't wired as JSBSim's own aircraft are."""

import re
import shutil

import jax
import numpy as np
import pytest

import jaxsim
from jaxsim.dynamics.sideslip import Wiring
from jaxsim.loading import locate
from jaxsim.scenario import load_scenario
from jaxsim.verify import compare
from tests.airframe.random_airframes import tag
from tests.compare import approx

LEVEL = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0}
SIGNALS = ["position/h-sl-ft", "velocities/vc-kts", "attitude/phi-deg"]
ENGAGED = {"ap/on": 1.0, "ap/h-cmd-ft": 4000.0, "ap/vc-cmd-kts": 90.0}


def gain(source, factor, output):
    name = f"t/to-{output.replace('/', '-')}"
    return tag(
        "pure_gain", tag("input", source), tag("gain", factor), tag("output", output), name=name
    )


def summer(name, *inputs, more=""):
    return tag("summer", *(tag("input", x) for x in inputs), more, name=name)


def pid(name, error, kp, ki):
    return tag("pid", tag("input", error), tag("kp", kp), tag("ki", ki), name=name)


ENGINE = gain("ext/motor", 1, "fcs/throttle-pos-norm") + gain(
    "atmosphere/delta", 0.92, "fcs/mixture-pos-norm"
)
SERVOS = (
    gain("ext/elevator", 0.4, "fcs/elevator-pos-rad")
    + gain("ext/aileron", 0.3, "fcs/left-aileron-pos-rad")
    + gain("ext/rudder", 0.35, "fcs/rudder-pos-rad")
    + gain("ext/flap", 1, "fcs/flap-pos-rad")
)
ELEVONS = summer("t/both", "ext/left", "ext/right") + summer("t/apart", "ext/left", "-ext/right")
ELEVONS += gain("t/both", 0.2, "fcs/elevator-pos-rad")
ELEVONS += gain("t/apart", 0.15, "fcs/left-aileron-pos-rad")
# Height commands the pitch angle, which commands the elevator. Speed commands the motor.
AUTOPILOT = (
    summer("ap/h-error", "ap/h-cmd-ft", "-position/h-sl-ft")
    + pid("ap/h-pid", "ap/h-error", 0.001, 0.0001)
    + summer("ap/theta-error", "ap/h-pid", "-attitude/theta-rad")
    + pid("ap/theta-pid", "ap/theta-error", -1.5, -0.5)
    + gain("ap/theta-pid", "ap/on", "ext/elevator")
    + summer("ap/v-error", "ap/vc-cmd-kts", "-velocities/vc-kts")
    + pid("ap/v-pid", "ap/v-error", 0.05, 0.01)
    + gain("ap/v-pid", "ap/on", "ext/motor")
)


@pytest.fixture
def rewired(tmp_path):
    """The trainer with other controls, which declare each ext/ and ap/ name that they read."""

    def write(components):
        path = shutil.copytree(locate("trainer").parent, tmp_path / "trainer") / "trainer.xml"
        inputs = sorted(set(re.findall(r"ext/\w+|ap/on|ap/\w+-cmd-\w+", components)))
        controls = tag(
            "flight_control",
            *(tag("property", name) for name in inputs),
            tag("channel", components, name="all"),
            name="own",
        )
        old = re.search("<autopilot.*</flight_control>", path.read_text(), re.DOTALL)[0]
        path.write_text(path.read_text().replace(old, controls))
        return path

    return write


def drift(aircraft, start, **more):
    flight = jaxsim.simulate(aircraft, start, seconds=10, record=SIGNALS, every=60, **more)
    return np.array([np.ptp(flight[name]) for name in SIGNALS])


def verified(path, start, more=""):
    """Return the largest difference from JSBSim after a gust, as a fraction of a signal's range."""
    lines = (f'"{name}" = {value}' for name, value in start.items())
    gusts = (
        f'"atmosphere/gust-{x}-fps" = {{ steps = [[1, 8], [2, 0]] }}' for x in ("down", "east")
    )
    scenario = path.with_name("flight.toml")
    head = f'aircraft = "{path.name}"\ndynamics = "rigid-body"\nseconds = 5\nrecord = {SIGNALS}'
    scenario.write_text("\n".join([head, more, "[start]", *lines, "[inputs]", *gusts]))
    found = compare(load_scenario(scenario), 1)
    return max(found.largest(name)[1] for name in SIGNALS)


def test_its_own_inputs_trim_it_as_the_usual_ones_trim_the_trainer(rewired):
    path = rewired(SERVOS + ENGINE)
    usual = jaxsim.load("trainer", dynamics="rigid-body").trim(LEVEL)
    own = jaxsim.load(path, dynamics="rigid-body").trim(LEVEL)
    pairs = {
        "elevator": "pitch-trim",
        "aileron": "aileron",
        "rudder": "rudder",
        "motor": "throttle",
    }
    for name, command in pairs.items():
        assert own[f"ext/{name}"] == approx(usual[f"fcs/{command}-cmd-norm"], abs=1e-5)
    assert "ext/flap" not in own.held
    assert verified(path, LEVEL) < 0.002


def test_elevons_move_as_a_pair_and_sideslip_replaces_the_rudder(rewired):
    aircraft = jaxsim.load(rewired(ELEVONS + ENGINE), dynamics="rigid-body")
    start = aircraft.trim(LEVEL)
    assert start["ext/left"] != start["ext/right"] and start["aero/beta-rad"] != 0
    assert (drift(aircraft, start) < [0.1, 0.01, 0.01]).all()


def test_a_named_lever_is_the_one_that_moves(trainer):
    named = jaxsim.load("trainer", levers={"pitch": {"fcs/elevator-cmd-norm": -0.5}}).trim(LEVEL)
    assert "fcs/pitch-trim-cmd-norm" not in named.held
    expected = trainer.trim(LEVEL)["fcs/pitch-trim-cmd-norm"]
    assert named["fcs/elevator-cmd-norm"] == approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("levers", "message"),
    [
        ({"elevator": "fcs/elevator-cmd-norm"}, "use pitch, roll, yaw, thrust"),
        ({"pitch": []}, "needs a property"),
        ({"pitch": "fcs/left-brake-cmd-norm"}, "has no effect"),
        ({"pitch": "fcs/elevator-cmd-nrom"}, "fcs/elevator-cmd-norm"),
    ],
)
def test_a_bad_lever_is_refused(levers, message):
    with pytest.raises(jaxsim.ModelError, match=message):
        jaxsim.load("trainer", levers=levers).trim(LEVEL)


def test_an_engaged_autopilot_holds_its_trim_here_and_in_jsbsim(rewired):
    path = rewired(AUTOPILOT + SERVOS + ENGINE)
    aircraft = jaxsim.load(path)
    start = aircraft.trim(LEVEL | ENGAGED)
    assert "ext/flap" not in start.held
    assert (drift(aircraft, start) < [0.05, 0.005, 0.01]).all()
    assert drift(aircraft, start, params={"ap/v-pid/initial-integrator-value": 0.0})[1] > 3
    assert verified(path, LEVEL | ENGAGED) < 0.005


@pytest.mark.parametrize("switch", [{}, {"ap/on": 0.0}])
def test_an_autopilot_that_cannot_hold_the_trim_is_reported(switch, rewired):
    path = rewired(AUTOPILOT + SERVOS + ENGINE)
    with pytest.warns(jaxsim.ModelWarning, match="take it over") as caught:
        jaxsim.load(path).trim(LEVEL | switch)
    assert "write ext/elevator" in str(caught[0].message) and caught[0].filename == __file__


@pytest.mark.slow
def test_the_gradient_passes_through_an_engaged_trim(rewired, float64):
    aircraft = jaxsim.load(rewired(AUTOPILOT + SERVOS + ENGINE))

    def motor(knots):
        start = aircraft.trim(LEVEL | ENGAGED | {"ic/vc-kts": knots, "ap/vc-cmd-kts": knots})
        return jaxsim.simulate(aircraft, start, seconds=1, record=["ext/motor"])["ext/motor"][-1]

    assert jax.grad(motor)(90.0) == approx((motor(90.1) - motor(89.9)) / 0.2, rel=1e-3)


def test_a_governor_in_the_controls_starts_at_its_speed(rewired):
    angle = tag("clipto", tag("min", 10), tag("max", 35)) + tag(
        "output", "propulsion/engine/blade-angle"
    )
    governor = summer("t/excess", "propulsion/engine/propeller-rpm", more=tag("bias", -2300))
    governor += pid("t/governor", "t/excess", 0.002, 0.01) + summer(
        "t/pitch", "t/governor", more=angle
    )
    path = rewired(SERVOS + ENGINE + governor)
    propeller = path.parent / "Engines/trainer_propeller.xml"
    text = propeller.read_text().replace("<minpitch> 21", "<minpitch> 10")
    text = text.replace("<maxpitch> 21", "<maxpitch> 35").replace(
        "<tableData>", "<tableData>\n10 35"
    )
    text = re.sub(
        r"(\d\.\d) +(-?0\.\d+)\n",
        lambda m: f"{m[1]} {0.4 * float(m[2])} {1.8 * float(m[2])}\n",
        text,
    )
    propeller.write_text(text)
    aircraft, rpm = jaxsim.load(path), "propulsion/engine/propeller-rpm"
    for start in (aircraft.trim(LEVEL), aircraft.start(LEVEL | {"ext/motor": 0.8})):
        flight = jaxsim.simulate(aircraft, start, seconds=0.2, record=[rpm])
        assert flight[rpm] == approx(2300.0, abs=2)


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"ic/vc-kts": 160}, r"thrust -0\.\d+ g.*\n.*at its limit: ext/motor = 1"),
        ({"ic/vc-kts": 30}, r"lift -0\.\d+ g(?s:.*)aero/alpha-deg = 14.9"),
        ({"ext/valve": 0}, "tank/priority = 0, which the controls set from ext/valve = 0"),
        ({"propulsion/magneto_cmd": 0}, "engine doesn't run: propulsion/magneto_cmd = 0"),
    ],
)
def test_a_failure_names_what_is_wrong(conditions, message, rewired):
    path = rewired(SERVOS + ENGINE + gain("ext/valve", 1, "propulsion/tank/priority"))
    with pytest.raises(jaxsim.TrimError, match=message):
        jaxsim.load(path).trim(LEVEL | {"ext/valve": 1} | conditions)


def test_verify_installs_a_lone_control_file(tmp_path):
    level = gain("attitude/phi-rad", -2, "ap/aileron_cmd")
    path = tmp_path / "leveller.xml"
    path.write_text(tag("autopilot", tag("channel", level, name="roll"), name="leveller"))
    assert verified(path, LEVEL) < 0.005


def test_verify_defines_a_switch_that_a_later_channel_computes(rewired):
    late = '</channel><channel name="b" execute="t/late">' + ENGINE + '</channel><channel name="c">'
    assert verified(rewired(SERVOS + late + summer("t/late", more=tag("bias", 1))), LEVEL) < 0.005


def clip(low, high):
    return tag("clipto", tag("min", low), tag("max", high))


def reservoir(inflow, leak=0):
    """A pressure, and an elevator whose travel grows with it."""
    more = tag("bias", inflow) + clip(0, 3000)
    return (
        gain("t/pressure", -leak, "t/leak")
        + summer("t/pressure", "t/pressure", "t/leak", more=more)
        + gain("t/pressure", 1 / 3000, "t/power")
        + summer("t/travel", "t/power", more=tag("bias", 0.5))
        + gain("ext/elevator", "t/travel", "t/elevator")
        + SERVOS.replace("ext/elevator", "t/elevator")
        + ENGINE
    )


@pytest.mark.parametrize(("leak", "level"), [(0, 3000), (0.002, 1000)])
def test_a_reservoir_starts_filled(leak, level, rewired):
    aircraft = jaxsim.load(rewired(reservoir(2, leak)))
    start = aircraft.trim(LEVEL)
    assert start["t/pressure"] == approx(level, abs=0.1)
    assert (drift(aircraft, start) < [0.1, 0.01, 0.01]).all()


def test_a_reservoir_that_takes_minutes_starts_empty(rewired):
    assert jaxsim.load(rewired(reservoir(0.01))).trim(LEVEL)["t/pressure"] < 1


def test_a_state_that_moves_a_surface_is_reported(rewired):
    aircraft = jaxsim.load(rewired(reservoir(8)))
    message = "move fcs/elevator-pos-rad from .* because t/pressure goes from"
    with pytest.warns(jaxsim.ModelWarning, match=message) as caught:
        aircraft.trim(LEVEL | {"ic/vc-kts": 60.0, "t/pressure": 0.0})
    assert len(caught) == 1


def test_an_integrator_that_waits_for_its_host_is_reported(rewired):
    regulator = summer("t/error", "-/host/boost", more=tag("bias", 1))
    regulator += pid("t/regulator", "t/error", 0.1, 0.1) + gain("t/regulator", 1, "ext/motor")
    aircraft = jaxsim.load(rewired(regulator + SERVOS + ENGINE), zero_missing=True)
    message = "throttle-pos-norm .* t/regulator has the input t/error = 1, .* 0: /host/boost"
    with pytest.warns(jaxsim.ModelWarning, match=message):
        aircraft.trim(LEVEL)
    assert drift(aircraft, aircraft.trim(LEVEL | {"/host/boost": 1.0}))[1] < 0.01


def test_a_rate_command_is_steady_once_its_surface_is_the_lever(rewired):
    law = summer("t/error", "ext/stick", "velocities/q-rad_sec") + pid("t/law", "t/error", 1, 1)
    path = rewired(law + SERVOS.replace("ext/elevator", "t/law") + ENGINE)
    with pytest.warns(jaxsim.ModelWarning, match="integrator t/law .* name what moves in levers"):
        jaxsim.load(path).trim(LEVEL)
    aircraft = jaxsim.load(path, levers={"pitch": "fcs/elevator-pos-rad"})
    assert (drift(aircraft, aircraft.trim(LEVEL)) < [0.5, 0.05, 0.01]).all()


def test_an_autopilot_may_start_away_from_its_setpoint(rewired):
    aircraft = jaxsim.load(rewired(AUTOPILOT + SERVOS + ENGINE))
    start = aircraft.trim(LEVEL | ENGAGED | {"ap/h-cmd-ft": 4100.0})
    assert drift(aircraft, start)[0] > 5


def test_a_takeover_names_the_missing_power_and_no_autopilot(rewired):
    powered = gain("fcs/pitch-trim-cmd-norm", "/host/hydraulics", "t/elevator")
    path = rewired(powered + SERVOS.replace("ext/elevator", "t/elevator") + ENGINE)
    with pytest.warns(jaxsim.ModelWarning, match="which are 0: /host/hydraulics$"):
        jaxsim.load(path, zero_missing=True).trim(LEVEL)


def test_a_throttle_that_is_declared_part_open_is_found_and_can_close(rewired, trainer):
    path = rewired(SERVOS + ENGINE.replace("ext/motor", "ext/throttle"))
    declared = re.sub(r"<property(?=[^<]*ext/throttle)", '<property value="0.9"', path.read_text())
    path.write_text(declared)
    expected = trainer.trim(LEVEL)["fcs/throttle-cmd-norm"]
    assert jaxsim.load(path).trim(LEVEL)["ext/throttle"] == approx(expected, abs=1e-4)


def test_a_lean_mixture_is_traced_to_its_lever(rewired):
    path = rewired(SERVOS + ENGINE.replace("atmosphere/delta", "ext/mixture"))
    with pytest.raises(jaxsim.TrimError, match=r"lean .* controls set from ext/mixture = 0.1"):
        jaxsim.load(path).trim(LEVEL | {"ext/mixture": 0.1})


def test_only_feedback_to_the_roll_control_keeps_a_point_mass(rewired):
    path = rewired(SERVOS.replace("ext/flap", "attitude/phi-rad") + ENGINE)
    assert jaxsim.load(path).model.suited_to([], [], False).dynamics.name == "rigid-body"
    path.write_text(path.read_text().replace("<input>ext/aileron", "<input>attitude/phi-rad"))
    assert jaxsim.load(path).model.suited_to([], [], False).dynamics.name == "point-mass"


def test_the_reason_for_a_rigid_body_names_a_surface():
    moved = dict.fromkeys(["damage/tail-factor", "own/elevator-deg"], 0.0)
    assert Wiring(moved).unusual_surface(moved) == "own/elevator-deg"


def test_jsbsims_engine_runs_when_its_fuel_waits_for_a_pump(rewired):
    pump = summer("t/pump", "t/pump", more=tag("bias", 0.02) + clip(0, 1))
    valve = tag("test", "t/pump gt 0.5", value="1")
    pump += tag("switch", valve, tag("output", "propulsion/tank/priority"), name="t/valve")
    path = rewired(pump + SERVOS + ENGINE)
    assert verified(path, LEVEL) < 0.005


def test_a_pitch_lever_that_runs_out_is_blamed_before_the_speed(rewired):
    weak = gain("ext/elevator", 0.02, "t/elevator") + SERVOS.replace("ext/elevator", "t/elevator")
    aircraft = jaxsim.load(rewired(weak + ENGINE), levers={"pitch": "ext/elevator"})
    with pytest.raises(
        jaxsim.TrimError, match=r"pitching moment(?s:.*)pitch lever is at its limit"
    ):
        aircraft.trim(LEVEL | {"ic/vc-kts": 60.0})


def test_too_little_thrust_mentions_a_gear_that_could_be_raised(trainer):
    with pytest.raises(jaxsim.TrimError, match="raise it with gear/gear-cmd-norm = 0"):
        jaxsim.load("c310").trim(LEVEL | {"ic/vc-kts": 200.0})
    with pytest.raises(jaxsim.TrimError) as caught:
        trainer.trim(LEVEL | {"ic/vc-kts": 160.0})
    assert "gear" not in str(caught.value)


def test_a_dummy_engine_loads_and_its_throttle_is_said_to_do_nothing(rewired):
    path = rewired(SERVOS + ENGINE)
    rows = "<tableData>\n40 105\n0 0 150\n3000 10 280\n</tableData>"
    dummy = tag(
        "turboprop_engine",
        tag("maxpower", 0),
        tag("psfc", 0.5),
        tag("function", tag("value", 1), name="EnginePowerVC"),
        tag("table", rows, name="EnginePowerRPM_N1", type="internal"),
    )
    engine = re.search(r'<engine file="(\w+)', path.read_text())[1]
    (path.parent / f"Engines/{engine}.xml").write_text(dummy)
    with pytest.raises(jaxsim.TrimError, match="thrust lever has no effect here: ext/motor"):
        jaxsim.load(path).trim(LEVEL)


def test_a_boost_speed_that_the_controls_write_is_a_whole_number(rewired):
    speed = "propulsion/engine/boost-speed"
    aircraft = jaxsim.load(rewired(gain("atmosphere/delta", 2, speed) + SERVOS + ENGINE))
    assert (
        jaxsim.simulate(aircraft, aircraft.trim(LEVEL), seconds=0.1, record=[speed])[speed][0] == 1
    )
