"""The fused back end, compared with ``scan`` under each of JAX's transformations."""

import logging

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsim
from jaxsim import simulate
from jaxsim.backends.fused import routines
from tests.controls.samples import A, each

ALTITUDE = "position/h-sl-ft"
CRUISE = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 100.0}


def assert_same(ours, theirs, tolerance=1e-9):
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(a, b, tolerance, tolerance)


@pytest.fixture
def noisy_loop(system):
    return jaxsim.load_controls(
        system(
            f'<summer name="t/error">{A}<input>-t/sensor0</input></summer>'
            + each("pid", "<input>t/error</input><kp>2</kp><ki>3</ki>")
            + each("lag_filter", "<input>t/pid0</input><c1>t/c</c1>")
            + each("sensor", "<input>t/lag_filter0</input><noise>0.1</noise><delay>0.05</delay>")
        )
    )


@pytest.mark.slow
@pytest.mark.parametrize("size", [0, 1, 3, 17, 1030])
def test_any_batch_size_gives_what_scan_gives(size, noisy_loop, float64):
    def run_on(engine):
        def one(kp, target, key):
            inputs = {"t/a": target * jnp.arange(50.0), "t/c": 4.0}
            params = {"t/pid0/kp": kp}
            outputs = noisy_loop.replay(
                inputs, ["t/sensor0"], params=params, key=key, engine=engine
            )
            return outputs["t/sensor0"].std(), outputs

        gradients = jax.vmap(jax.grad(one, (0, 1), has_aux=True), (None, 0, 0))
        return jax.jit(gradients)(
            1.5, jnp.linspace(1, 2, size), jax.random.split(jax.random.key(0), size)
        )

    assert_same(run_on("fused"), run_on("scan"))


@pytest.mark.slow
def test_nested_vmap_of_a_cost_that_closes_over_a_target_and_a_weight(trainer, float64):
    start = trainer.trim(CRUISE)

    def run_on(engine):
        def fly(weight, kp, target, stick):
            flight = simulate(
                trainer,
                start,
                seconds=1,
                params={"ap/climb-pid/kp": kp},
                inputs={
                    "ap/altitude_hold": 1,
                    "ap/altitude_setpoint": target,
                    "fcs/aileron-cmd-norm": stick,
                },
                record=["attitude/phi-rad"],
                every=7,
                cost=lambda p: (
                    weight * (p[ALTITUDE] - target) ** 2 + p.rate("fcs/elevator-pos-rad") ** 2
                ),
                engine=engine,
            )
            return flight.cost + flight["attitude/phi-rad"].sum()

        def total(weight, kps, targets, sticks):
            over_targets = jax.vmap(fly, (None, None, 0, None))
            costs = jax.vmap(over_targets, (None, 0, None, 1))(weight, kps, targets, sticks)
            return jnp.sqrt(costs).sum(), costs

        sticks = jnp.sin(jnp.arange(240.0)).reshape(120, 2)
        arguments = (0.3, jnp.array([0.001, 0.01]), jnp.array([3900.0, 4010, 4200]), sticks)
        return jax.jit(jax.value_and_grad(total, (0, 1, 2, 3), has_aux=True))(*arguments)

    assert_same(run_on("fused"), run_on("scan"))


@pytest.mark.slow
def test_it_resumes_within_the_callers_own_scan_and_checkpoint(trainer, float64):
    def run_on(engine):
        def fly(state, stick):
            inputs = {"fcs/elevator-cmd-norm": stick}
            return simulate(trainer, state, seconds=0.25, inputs=inputs, engine=engine).final

        def height(sticks):
            state = fly(trainer.trim(CRUISE), 0.0)
            end, _ = jax.lax.scan(jax.checkpoint(lambda s, x: (fly(s, x), None)), state, sticks)
            return end["point-mass/altitude-ft"]

        return jax.jit(jax.value_and_grad(height))(jnp.array([-0.1, 0.2, 0.05]))

    assert_same(run_on("fused"), run_on("scan"))


def test_the_transpose_of_a_gradient_is_the_tangent(noisy_loop, float64):
    def outputs(a):
        return noisy_loop.replay({"t/a": a, "t/c": 4.0}, ["t/pid0"], engine="fused")["t/pid0"]

    a = jnp.linspace(0, 1, 20)
    (transposed,) = jax.linear_transpose(jax.vjp(outputs, a)[1], a)((a,))
    assert_same(transposed, jax.jvp(outputs, (a,), (a,))[1])


def test_gradient_memory_grows_as_the_square_root_of_the_flights_length(trainer):
    start = trainer.trim(CRUISE)

    def memory(seconds):
        def cost(stick):
            inputs = {"fcs/elevator-cmd-norm": stick}
            options = {"cost": lambda p: p[ALTITUDE], "engine": "fused"}
            return simulate(trainer, start, seconds=seconds, inputs=inputs, **options).cost

        compiled = jax.jit(jax.vmap(jax.grad(cost))).lower(jnp.zeros(256)).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert 5 < memory(6000) / memory(60) < 11


@pytest.fixture
def on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def policy_cost(p):
    weights = np.ones((2, 24, 24))
    hidden = jnp.tanh(weights[0] @ jnp.full(24, p["attitude/theta-rad"]))
    return (weights[1] @ hidden).sum()


def test_auto_says_which_engine_ran_and_why(trainer, caplog, on_the_cpu):
    start = trainer.trim(CRUISE)
    assert simulate(trainer, start, seconds=1).engine == "fused"
    with caplog.at_level(logging.INFO, "jaxsim"):
        flight = simulate(trainer, start, seconds=1, cost=policy_cost)
    assert (flight.engine, flight.cost > 0) == ("scan", True)
    assert "matrix product" in flight.engine_reason
    assert flight.engine_reason in caplog.text
    with pytest.raises(jaxsim.EngineError, match="matrix product"):
        simulate(trainer, start, seconds=1, cost=policy_cost, engine="fused")


def test_a_gradient_that_the_kernel_cannot_take_falls_back_to_scan(
    trainer, caplog, on_the_cpu, float64
):
    start = trainer.trim(CRUISE)

    def gradient(engine):
        def cost(reference):
            def error(p):
                return p[ALTITUDE] * jnp.interp(
                    p["simulation/sim-time-sec"], jnp.arange(3.0), reference
                )

            return simulate(trainer, start, seconds=2, cost=error, engine=engine).cost

        return jax.grad(cost)(jnp.ones(3))

    np.testing.assert_allclose(gradient("auto"), [2000, 4000, 2000], rtol=0.01)
    assert "this gradient runs on scan" in caplog.text
    with pytest.raises(jaxsim.EngineError, match="backward pass"):
        gradient("fused")


def test_a_new_relu_network_of_the_same_shape_compiles_nothing(trainer, engine, caplog):
    start = trainer.trim(CRUISE)

    def fly(weights):
        def law(p):
            return {"fcs/elevator-cmd-norm": jax.nn.relu(weights * p["attitude/theta-rad"]).sum()}

        return simulate(trainer, start, seconds=1, controller=law, engine=engine).final

    first = fly(np.array([1.0, -1.0]))
    with jax.log_compiles():
        second = fly(np.array([2.0, -1.0]))
    assert "Compiling" not in caplog.text
    assert second["point-mass/altitude-ft"] < first["point-mass/altitude-ft"]


@pytest.mark.parametrize("kind", [jax.custom_jvp, jax.custom_vjp])
def test_costs_that_differ_only_in_their_derivatives_are_told_apart(trainer, kind):
    start = trainer.trim(CRUISE)

    def gradient(factor):
        custom = kind(lambda x: x)
        if kind is jax.custom_jvp:
            custom.defjvps(lambda tangent, _result, _x: factor * tangent)
        else:
            custom.defvjp(lambda x: (x, None), lambda _, cotangent: (factor * cotangent,))

        def cost(weight):
            return simulate(trainer, start, seconds=1, cost=lambda p: custom(weight)).cost

        return jax.grad(cost)(1.0)

    np.testing.assert_allclose([gradient(2.0), gradient(5.0)], [2, 5], rtol=1e-5)


def test_a_masked_computation_is_skipped_without_changing_a_result(system, float64, monkeypatch):
    found, split = [], routines.segments
    monkeypatch.setattr(routines, "segments", lambda *a: found.extend(x := split(*a)) or x)
    rates = np.arange(1, 101)
    terms = "".join(f"<sin><product><p>t/a</p><v>{rate}</v></product></sin>" for rate in rates)
    masked = f"<ifthen><gt><p>t/a</p><v>0</v></gt><sum>{terms}</sum><v>7</v></ifthen>"
    controls = jaxsim.load_controls(system(each("fcs_function", f"<function>{masked}</function>")))
    inputs = np.random.default_rng(0).normal(-1.5, 1.0, (64, 30))
    replay = jax.vmap(lambda a: controls.replay({"t/a": a}, ["t/fcs_function0"], engine="fused"))
    expected = np.where(inputs > 0, np.sin(inputs[..., None] * rates).sum(-1), 7)
    assert_same(replay(inputs)["t/fcs_function0"], expected)
    assert any(segment.guard is not None for segment in found)
