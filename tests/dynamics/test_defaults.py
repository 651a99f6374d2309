"""The dynamics that fly by default are never wrong in sign, and nonsense is refused."""

from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from lxml import etree

import jaxsim
from jaxsim import ModelError, Status, TrimError, simulate
from jaxsim.envs import TASKS, make
from jaxsim.model.trim.equations import steady_states
from jaxsim.scenario import load_scenario
from tests import oracle
from tests.compare import approx

LEVEL = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0}
START = '[start]\n"ic/h-sl-ft" = 4000\n"ic/vc-kts" = 90\n'
BANK = "attitude/phi-deg"


def to_rudder(signal):
    return "<input> ap/rudder_cmd </input>", f"<input> {signal} </input>"


@pytest.mark.parametrize(
    ("signal", "dynamics"),
    [
        ("velocities/r-rad_sec", "rigid-body"),
        ("aero/beta-rad", "rigid-body"),
        ("ap/aileron_cmd", "rigid-body"),  # the heading hold writes it
        ("fcs/aileron-cmd-norm", "point-mass"),
        ("velocities/mach", "point-mass"),
    ],
)
def test_feedback_to_the_rudder_brings_the_rigid_body(edited_trainer, signal, dynamics):
    aircraft = jaxsim.load(edited_trainer(to_rudder(signal)))
    assert aircraft.dynamics.name == dynamics
    assert ("by feedback" in aircraft.dynamics_reason) == (dynamics == "rigid-body")


def test_stock_aircraft_get_the_dynamics_that_their_controls_need():
    names = [jaxsim.load(name).dynamics.name for name in ("c172x", "f16", "737")]
    assert names == ["point-mass", "rigid-body", "rigid-body"]


@pytest.mark.parametrize(
    "name",
    ["fcs/rudder-cmd-norm", "fcs/yaw-trim-cmd-norm", "ap/rudder_cmd", "moments/n-extra-lbsft"],
)
def test_a_point_mass_refuses_rudder_however_it_is_given(trainer, name):
    start = trainer.trim(LEVEL)
    ways = [
        lambda: simulate(trainer, start, seconds=1, inputs={name: 0.5}),
        lambda: simulate(trainer, start, seconds=1, params={name: 0.5}),
        lambda: simulate(trainer, start, seconds=1, controller=lambda p: {name: p[BANK]}),
        lambda: jax.jit(lambda x: simulate(trainer, start, seconds=1, inputs={name: x}))(0.0),
        lambda: trainer.start(LEVEL | {name: 0.5}),
        lambda: jaxsim.linearize(trainer, start, [name], closed_loop=True),
    ]
    for way in ways:
        with pytest.raises(ModelError, match=f'{name} needs dynamics="rigid-body"'):
            way()
    assert not simulate(trainer, start, seconds=1, params=trainer.params("*")).stopped


def test_a_point_mass_does_not_roll_for_its_own_rudder(edited_trainer):
    """The clock drives it to its stop. Its own rolling moment would bank the wrong way."""
    aircraft = jaxsim.load(edited_trainer(to_rudder("simulation/sim-time-sec")))
    record = [BANK, "fcs/rudder-pos-rad"]
    flight = simulate(aircraft, aircraft.trim(LEVEL), seconds=3, record=record)
    assert flight["fcs/rudder-pos-rad"][-1] == approx(0.35)
    assert flight[BANK][-1] == approx(0, abs=0.05)


def test_a_scenario_that_moves_the_rudder_banks_as_jsbsim_does(jaxsim_command):
    kick = '[inputs]\n"fcs/rudder-cmd-norm" = 0.5\n'
    Path("s.toml").write_text(
        f'aircraft = "c172x"\nseconds = 5\nrecord = ["{BANK}"]\n{START}{kick}'
    )
    printed = jaxsim_command("verify", "s.toml", "-n", 1, "--tolerance", 2).out
    assert "Dynamics: rigid body, as fcs/rudder-cmd-norm needs sideslip." in printed


@pytest.mark.parametrize(
    ("head", "tail", "dynamics"),
    [
        ("", "", "point-mass"),
        ('record = ["aero/beta-deg"]', "", "rigid-body"),
        ("", '"ic/beta-deg" = 2', "rigid-body"),
        ("", '[[cost]]\nsignal = "accelerations/Ny"', "rigid-body"),
        ('aircraft = "c310"', '"fcs/mixture-cmd-norm[1]" = 0', "rigid-body"),
        ('aircraft = "f16"', '[params]\n"point-mass/bank-rad" = 0.2', "point-mass"),
        ('dynamics = "point-mass"\nrecord = ["aero/beta-deg"]', "", "point-mass"),
    ],
)
@pytest.mark.filterwarnings("ignore::jaxsim.ModelWarning")
def test_a_scenario_gets_the_dynamics_that_it_needs(tmp_path, head, tail, dynamics):
    (path := tmp_path / "s.toml").write_text(f"seconds = 1\n{head}\n{START}{tail}")
    assert load_scenario(path).aircraft.dynamics.name == dynamics


def test_a_task_with_a_rudder_gets_sideslip():
    task = replace(TASKS["HeadingHold"], actions={"fcs/rudder-cmd-norm": (-1.0, 1.0)})
    assert make(task, starts=2).aircraft.dynamics.name == "rigid-body"
    with pytest.raises(ModelError, match="rigid-body"):
        make(task, jaxsim.load(dynamics="point-mass"), starts=2)


def test_a_lateral_loops_margins_are_the_rigid_bodys(trainer):
    engaged = LEVEL | {"ap/heading_hold": 1.0}
    point_mass, rigid = (
        jaxsim.margins(aircraft, aircraft.trim(engaged), "ap/bank-pid")["ap/bank-pid"]
        for aircraft in (trainer, jaxsim.load(dynamics="rigid-body"))
    )
    assert (point_mass.gain, point_mass.phase) == approx((rigid.gain, rigid.phase), abs=0.3)


def test_a_closed_loop_model_keeps_a_loop_with_backlash():
    """The model takes backlash as absent, and JSBSim's copy has none."""

    def remove_backlash(folder):
        tree = etree.parse(folder / "c172x.xml")
        for element in tree.xpath("//hysteresis_width | //deadband_width"):
            element.getparent().remove(element)
        tree.write(folder / "c172x.xml")

    engaged = LEVEL | {"ap/altitude_setpoint": 4000.0}
    holds, height = {"ap/altitude_hold": 1.0, "ap/attitude_hold": 1.0}, "position/h-sl-ft"
    aircraft = jaxsim.load("c172x", dynamics="rigid-body")
    start = aircraft.trim(engaged | holds)
    model = jaxsim.linearize(aircraft, start, ["ap/altitude_setpoint"], [height], closed_loop=True)
    state = np.zeros(len(model.A))
    for _ in range(7200):
        state = model.A @ state + 50 * model.B[:, 0]
    inputs = holds | {"ap/altitude_setpoint": 4050.0}
    fdm = oracle.trimmed("c172x", engaged, change=remove_backlash)
    theirs = oracle.run(fdm, inputs, [height], 7200)[height]
    assert (model.C @ state)[0] == approx(theirs[-1] - 4000, abs=3)


@pytest.mark.parametrize("dynamics", ["point-mass", "rigid-body"])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ic/lat-geod-deg", 120.0),
        ("ic/lat-gc-rad", -2.0),
        ("ic/psi-true-deg", np.nan),
        ("ic/long-gc-deg", np.inf),
        ("ap/altitude_setpoint", np.nan),
    ],
)
def test_an_impossible_condition_is_refused_alone_and_flagged_in_a_batch(dynamics, name, value):
    aircraft = jaxsim.load(dynamics=dynamics)
    with pytest.raises(TrimError, match=f"{name} is {value:g}; it must be"):
        aircraft.trim(LEVEL | {name: value})
    states = steady_states(aircraft.model, LEVEL | {name: np.array([value, 0.1])})
    assert states.status.tolist() == [Status.TRIM_CONDITIONS, 0]


def test_a_branch_of_the_tree_is_no_property(trainer):
    for keyword in ({"record": ["velocities"]}, {"inputs": {"fcs": 1.0}}):
        with pytest.raises(ModelError, match="has no property"):
            simulate(trainer, trainer.trim(LEVEL), seconds=1, **keyword)


@pytest.mark.parametrize("dt", [0, -1, np.nan])
@pytest.mark.parametrize("load", [jaxsim.load, jaxsim.load_controls])
def test_a_step_must_be_a_time(load, dt):
    with pytest.raises(ModelError, match="must be a time above zero"):
        load("trainer", dt=dt)


@pytest.mark.slow
@pytest.mark.parametrize("dynamics", ["point-mass", "rigid-body"])
@pytest.mark.parametrize(("dt", "ixx"), [(0.25, 800), (1 / 120, 10)])
def test_a_coarse_step_is_refused_and_the_advice_flies(edited_trainer, dynamics, dt, ixx):
    path = edited_trainer(("> 800 <", f"> {ixx} <"))

    def bank(dt):
        aircraft, inputs = jaxsim.load(path, dynamics=dynamics, dt=dt), {"ap/aileron_cmd": 0.1}
        return simulate(aircraft, aircraft.trim(LEVEL), seconds=3, inputs=inputs, record=BANK)[BANK]

    with pytest.raises(ModelError, match="too coarse for the fastest mode") as refusal:
        bank(dt)
    advised = 1 / int(str(refusal.value).partition("(1/")[2].partition(")")[0])
    assert bank(advised)[-1] == approx(bank(advised / 8)[-1], rel=0.05)


def test_the_longest_step_follows_the_linear_models_modes():
    aircraft = jaxsim.load(dynamics="rigid-body", dt=1 / 60)
    start = aircraft.trim(LEVEL)
    fast = [mode for mode in jaxsim.linearize(aircraft, start).modes() if mode.frequency > 1]
    allowed = min(np.clip(1.5 * mode.damping, 0.2, 1.5) / mode.frequency for mode in fast)
    assert start.values["trim longest-step"] == approx(allowed, rel=0.25)


def test_a_batch_with_a_coarse_step_says_which_would_do(jaxsim_command):
    Path("s.toml").write_text(f"seconds = 5\ndt = 0.25\n{START}")
    assert "s.toml:2: dt: dt = 0.25 s is too coarse" in jaxsim_command("fly", "s.toml", code=2).err


def test_a_point_masss_position_wraps(trainer):
    def end(latitude, longitude, heading):
        place = {"ic/lat-geod-deg": latitude, "ic/long-gc-deg": longitude}
        start = trainer.trim(LEVEL | place | {"ic/psi-true-deg": heading})
        names = ["position/lat-geod-deg", "position/long-gc-deg"]
        flight = simulate(trainer, start, seconds=60, record=names)
        return [flight[name][-1] for name in names]

    degrees = 60 * 161 / 365_000  # a minute at its true speed
    assert end(0, 179.99, 90) == approx([0, degrees - 180.01], abs=1e-3)
    assert end(89.99, 10, 0)[0] == approx(90.01 - degrees, abs=1e-3)


def test_a_stop_names_its_cause(trainer, engine):
    def status(force, heading):
        params = {"forces/fbx-extra-lbs": force, "point-mass/heading-rad": heading}
        return simulate(
            trainer, trainer.trim(LEVEL), seconds=1, params=params, engine=engine
        ).status

    found = jax.vmap(status)(jnp.array([0, 1e12, np.inf, 0]), jnp.array([0, 0, 0, np.nan]))
    assert found.tolist() == [0, Status.RUNAWAY, Status.DIVERGED, Status.DIVERGED]
    assert "limit" in Status.RUNAWAY.cause


def test_a_quaternion_of_any_length_is_an_attitude():
    aircraft = jaxsim.load(dynamics="rigid-body")
    start, names = aircraft.trim(LEVEL), [f"rigid-body/q{i}" for i in range(4)]
    plain, doubled = (
        simulate(aircraft, start, seconds=1, params={n: k * start[n] for n in names}, record=BANK)
        for k in (1, 2)
    )
    np.testing.assert_allclose(doubled[BANK], plain[BANK], atol=1e-4)
