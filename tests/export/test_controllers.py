"""An exported controller gives the commands that it gives in JAX, alone and in the loop."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim.export import export_c
from tests import oracle
from tests.controls.samples import A, each
from tests.export.test_export import build, replay

pytestmark = pytest.mark.slow
CRUISE = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0, "ic/psi-true-deg": 359.99}
STICK = ("fcs/elevator-cmd-norm", "fcs/aileron-cmd-norm")
TARGET = "ap/altitude_setpoint"
ALONE = """#include <stdio.h>
#include "controls_controller.h"
int main(void) {
  controls_controller c;
  controls_controller_init(&c);
  while (scanf("%lf %lf", &c.reads.t_a, &c.reads.t_b) == 2) {
    controls_controller_step(&c);
    printf("%.17g\\n", c.commands.t_c);
  }
  return 0;
}
"""


def observed(p):
    angles = ("attitude/phi-rad", "attitude/theta-rad", "aero/alpha-rad", "velocities/q-rad_sec")
    error = (p[TARGET] - p["position/h-sl-ft"]) / 100
    rates = (p.rate("attitude/psi-rad"), p.rate("position/h-sl-ft") / 10)
    return jnp.array([*(p[name] for name in angles), error, *rates, p[STICK[0]]])


def perceptron():
    network = eqx.nn.MLP(8, 2, 64, 2, jnp.tanh, key=jax.random.key(0), dtype=jnp.float32)
    return lambda p: dict(zip(STICK, network(observed(p)) + jnp.array([0, 0.1]), strict=True))


def recurrent():
    cell = eqx.nn.GRUCell(8, 16, key=jax.random.key(1))
    head = eqx.nn.MLP(16, 2, 8, 1, key=jax.random.key(2))

    def step(p, memory, key):
        hidden = cell(observed(p), memory["hidden"])
        stick = head(hidden, key=jax.random.split(key)[0]) / 4 + jnp.array([0, 0.1])
        return dict(zip(STICK, stick, strict=True)), {"hidden": hidden}

    return jaxsim.Policy(step, {"hidden": jnp.linspace(-1, 1, 16)})


@pytest.fixture
def controls(system):
    return jaxsim.load_controls(system(each("summer", A + "<input>t/c</input>")))


@pytest.mark.parametrize(("make", "every"), [(perceptron, 1), (recurrent, 6)])
def test_a_network_flies_as_in_jaxsim(make, every, trainer, tmp_path, float64):
    options = {"controller": make(), "controller_every": every}
    options["record"] = [*STICK, "position/h-sl-ft", "attitude/psi-rad"]
    paths = export_c(trainer, tmp_path, conditions=CRUISE, **options)
    inputs = {TARGET: np.linspace(4050, 4100, 600)}
    ours = replay(tmp_path, inputs)
    flight = jaxsim.simulate(
        trainer, trainer.trim(CRUISE), seconds=5, inputs=inputs, engine="scan", **options
    )
    oracle.assert_agree(ours, flight.records)
    assert np.ptp(ours["attitude/psi-rad"]) > 6  # the heading's rate was taken through north
    assert np.count_nonzero(np.diff(ours[STICK[0]])) == 600 // every - 1
    assert paths[3].read_text().count(";") < 250  # the perceptron has 4,736 multiplications


def test_a_policy_builds_alone_and_agrees_with_single_precision(controls, tmp_path):
    network = eqx.nn.MLP(8, 2, 64, 2, jnp.tanh, key=jax.random.key(0))
    mixing = jax.random.normal(jax.random.key(1), (2, 4, 3)) / 4

    def step(p, memory, _key):
        history, calls, was_high = memory
        history = jnp.roll(history, 1, axis=0).at[0].set(jnp.array([p["t/a"], p["t/b"]]))
        y = network(history.ravel())
        mixed = jnp.einsum("bij,bik,ib->bkj", mixing, mixing + y[0], history)[1, 0, 2]
        chosen = jnp.array([0.1, 0.2, 0.4, 0.8])[jnp.argmax(history[:, 0])]
        scheduled = jnp.array([0.3, 0.2, 0.1]).at[calls].get(mode="clip")
        command = y[1] + mixed + chosen + jnp.where(was_high, scheduled, -scheduled)
        return {"t/c": command}, (history, calls + 1, p["t/a"] > 0)

    memory = (jnp.ones((4, 2)), 0, True)
    export_c(controls, tmp_path / "c", controller=jaxsim.Policy(step, memory))
    (alone := tmp_path / "alone").mkdir()
    for path in (tmp_path / "c").glob("*_controller.*"):
        path.rename(alone / path.name)
    (alone / "main.c").write_text(ALONE)
    rows = np.random.default_rng(0).normal(size=(50, 2)).astype(np.float32)
    ours = build(alone)("".join(f"{a} {b}\n" for a, b in rows.tolist())).stdout.split()

    def call(memory, row):
        return step({"t/a": row[0], "t/b": row[1]}, memory, None)[::-1]

    theirs = jax.lax.scan(call, memory, rows)[1]["t/c"]
    np.testing.assert_allclose(np.array(ours, float), theirs, rtol=0, atol=1e-6)


def test_a_controller_holds_its_commands_and_takes_rates_between_its_calls(controls, tmp_path):
    def controller(p):
        return {"t/c": p["t/b"] + p.rate("t/b") * 2 * controls.dt * 10}

    export_c(controls, tmp_path, controller=controller, controller_every=2)
    ours = replay(tmp_path, {"t/b": [1.0, 2.0, 4.0, 8.0, 16.0], "t/a": [0.5] * 5})
    oracle.assert_agree(ours, {"t/c": [1, 1, 12, 12, 68], "t/summer0": ours["t/c"] + 0.5})
    run = build(tmp_path)
    assert "the controller sets t/c" in run("t/a,t/c\n1,2\n").stderr
    assert run("time\n0\n").stdout == "t/summer0,t/c\n0,0\n"


def test_a_controller_sets_a_gain_that_the_xml_negates(system, tmp_path):
    path = system(each("pure_gain", A + "<gain>-t/k</gain>"), '<property value="1">t/k</property>')
    controls = jaxsim.load_controls(path)
    (key,) = controls.params("*/gain")
    export_c(controls, tmp_path, controller=lambda p: {key: 3.0})
    assert replay(tmp_path, {"t/a": [2.0]})[controls.model.outputs[0]] == 6


def noisy(_p, memory, key):
    return {"t/b": 1.0, "t/c": jax.random.normal(key)}, memory


@pytest.mark.parametrize(
    ("controller", "every", "message"),
    [
        (jaxsim.Policy(noisy), 1, "random key for t/c;"),
        (jaxsim.Policy(lambda p, m, k: ({"t/c": m}, jax.random.uniform(k)), 0), 1, "for memory;"),
        (lambda p: noisy(p, None, jax.random.key(0))[0], 1, "random key for t/c;"),
        (lambda p: {"t/c": jnp.sort(jnp.array([p["t/a"], 0]))[0]}, 1, "primitive sort"),
        (lambda p: {"t/c": p["t/nothing"]}, 1, "no property t/nothing"),
        (lambda p: {"t/nothing": 1.0}, 1, "no property t/nothing"),
        (lambda p: {"t/c": jnp.zeros(2)}, 1, "t/c has the shape"),
        (jaxsim.Policy(lambda p, m, k: ({"t/c": m}, jnp.zeros(2)), 0.0), 1, "must keep"),
        (lambda p: {"t/c": 1.0}, 0, "controller_every is 0"),
        (None, 2, "there is no controller"),
    ],
)
@pytest.mark.filterwarnings("ignore::jaxsim.ModelWarning")
def test_what_cannot_be_exported_is_named(controller, every, message, controls, tmp_path):
    with pytest.raises((jaxsim.ModelError, ValueError), match=message):
        export_c(controls, tmp_path / "c", controller=controller, controller_every=every)
    assert not (tmp_path / "c").exists()


def test_the_names_in_a_memory_stay_text(controls, tmp_path):
    memory = {"*/ #error": 1.0, "int": 2.0, "a-b": 4.0, "a_b": 8.0, '"\n\\': 16.0}
    policy = jaxsim.Policy(lambda p, m, _: ({"t/c": sum(m.values())}, m), memory)
    export_c(controls, tmp_path, controller=policy)
    assert replay(tmp_path, {"t/a": [0.0, 0.0]})["t/c"].tolist() == [31, 31]
