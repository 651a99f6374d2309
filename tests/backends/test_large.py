"""Steps too long to compile directly, which ``scan`` interprets and ``fused`` splits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim.graph import program
from tests import oracle
from tests.controls.samples import COMPONENTS, A, each, signals
from tests.large import write_aircraft


def as_usual_and_as_large(monkeypatch, run):
    usual = run()
    monkeypatch.setattr(program, "_LARGE", 0)
    return usual, run()


@pytest.mark.slow
def test_replays_and_their_gradients_are_the_same(system, engine, float64, monkeypatch):
    noisy = each("gyro", "<noise>0.1</noise>")
    kinds = ("actuator", "tables", "operators", "pid")
    text = "".join(COMPONENTS[kind].replace("t/out", f"t/{kind}") for kind in kinds)
    controls = jaxsim.load_controls(system(text + noisy))
    inputs = signals(37) | {"velocities/pi-rad_sec": 2.0}

    def loss(gain, a):
        outputs = controls.replay(inputs | {"t/a": a}, params={"t/pid0/kp": gain}, engine=engine)
        return sum(jnp.where(jnp.isfinite(x), x, 0).sum() for x in outputs.values()), outputs

    def run():
        batch = np.outer([1, -0.5, 2], inputs["t/a"])
        gradients, outputs = jax.vmap(jax.grad(loss, (0, 1), has_aux=True), (None, 0))(1.5, batch)
        return outputs | dict(enumerate(gradients))

    oracle.assert_agree(*as_usual_and_as_large(monkeypatch, run))


@pytest.mark.slow
def test_trims_and_flights_are_the_same(engine, float64, monkeypatch):
    def run():
        aircraft = jaxsim.load()

        def fly(knots):
            start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": knots})
            flight = jaxsim.simulate(
                aircraft,
                start,
                seconds=0.5,
                inputs={"fcs/aileron-cmd-norm": 0.2},
                record=["attitude/phi-rad", "aero/alpha-rad"],
                every=7,
                cost=lambda p: p["attitude/phi-rad"] * knots,
                engine=engine,
            )
            return flight.records | flight.final.values | {"cost": flight.cost}

        return jax.jit(jax.vmap(fly))(np.array([80.0, 100.0]))

    oracle.assert_agree(*as_usual_and_as_large(monkeypatch, run))


@pytest.mark.slow
def test_a_large_step_takes_a_long_delay(system, engine, monkeypatch):
    monkeypatch.setattr(program, "_LARGE", 0)
    path = system(each("actuator", f'{A}<delay type="frames">1501</delay>'))
    outputs = jaxsim.load_controls(path).replay({"t/a": np.arange(1.0, 1505)}, engine=engine)
    assert outputs["t/actuator0"][-5:].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::jaxsim.ModelWarning")
def test_a_large_aircrafts_controls_agree_with_jsbsim(tmp_path, engine, float64):
    path = write_aircraft(tmp_path, 600).with_name("large.xml")
    sensed = ("attitude/phi-rad", "velocities/q-rad_sec", "aero/alpha-rad")
    text = path.read_text()
    for name, own in zip(sensed, ("t/a", "t/b", "t/c"), strict=True):
        text = text.replace(name, own).replace('"large">', f'"large"><property>{own}</property>')
    path.write_text(text)
    inputs = {name: values for name, values in signals(30).items() if name != "t/flag"}
    ours = jaxsim.load_controls(path).replay(inputs, engine=engine)
    oracle.assert_agree(ours, oracle.replay(path, inputs, list(ours)))
