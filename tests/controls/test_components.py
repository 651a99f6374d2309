"""Every component against JSBSim, and its gradient against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from scipy import signal, stats

import jaxsim
from jaxsim.graph.noise import threefry
from tests import oracle
from tests.compare import approx
from tests.controls.samples import COMPONENTS, TABLE, A, each, signals


def replay_both(path, engine, inputs=None, dt=oracle.DT):
    controls = jaxsim.load_controls(path, dt=dt)
    inputs = {n: v for n, v in (inputs or signals()).items() if controls.model.reads(n)}
    ours = controls.replay(inputs, engine=engine)
    return ours, oracle.replay(path, inputs, list(ours), dt)


@pytest.mark.parametrize("kind", COMPONENTS)
def test_agrees_with_jsbsim(kind, system, engine, float64):
    oracle.assert_agree(*replay_both(system(COMPONENTS[kind]), engine))


@pytest.mark.parametrize(
    "attributes", ['execute="t/flag"', 'execrate="3"', 'execute="t/flag" execrate="2.7"']
)
def test_channels_run_when_jsbsim_runs_them(attributes, system, engine, float64):
    components = (
        each("lag_filter", f"{A}<c1>3</c1>")
        + each("pid", f"{A}<ki>2</ki><kd>0.1</kd>")
        + each("actuator", f"{A}<rate_limit>2</rate_limit><delay>0.1</delay>")
        + each(
            "summer", "<input>simulation/channel-dt</input><input>simulation/sim-time-sec</input>"
        )
    )
    oracle.assert_agree(*replay_both(system(components, attributes=attributes), engine, dt=0.02))


def test_section_functions_are_latched_around_the_channels(system, engine, float64):
    functions = """<function name="t/pre"><sum><p>t/a</p><p>t/summer0</p></sum></function>
        <function name="t/post" type="post">
        <product><p>t/summer0</p><v>0.5</v></product></function>"""
    components = each("summer", "<input>t/b</input>", "<input>t/pre</input><input>t/post</input>")
    oracle.assert_agree(*replay_both(system(components, functions), engine))


@pytest.mark.slow_except("pid")
@pytest.mark.parametrize("kind", sorted(COMPONENTS.keys() - {"sensor"}))
def test_gradient_agrees_with_finite_differences(kind, system, engine, float64):
    controls = jaxsim.load_controls(system(COMPONENTS[kind]))
    inputs = {n: v for n, v in signals(60, seed=1).items() if controls.model.reads(n)}
    flag = {"t/flag": inputs.pop("t/flag")} if "t/flag" in inputs else {}
    # A setting of zero turns some stages off, so there is no slope at zero to compare.
    params = {key: value for key, value in controls.params().items() if value}
    rng = np.random.default_rng(2)
    direction = jax.tree.map(lambda x: rng.normal(size=np.shape(x)), (inputs, params))

    def loss(inputs, params):
        outputs = jnp.array(
            list(controls.replay(inputs | flag, params=params, engine=engine).values())
        )
        return jnp.arcsinh(jnp.where(jnp.isfinite(outputs), outputs, 0.0)).sum()

    def along(step):
        return loss(*jax.tree.map(lambda x, d: x + step * d, (inputs, params), direction))

    slopes = jax.grad(loss, (0, 1))(inputs, params)
    slope = sum(jax.tree.leaves(jax.tree.map(jnp.vdot, slopes, direction)))
    assert slope == approx((along(1e-8) - along(-1e-8)) / 2e-8, rel=2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("kind", COMPONENTS)
def test_gradient_is_finite_at_every_kink(kind, system):
    controls = jaxsim.load_controls(system(COMPONENTS[kind]))
    kinks = np.random.default_rng(0).choice([0, 0, 1, -1, 0.5, 0.2], (4, 64, 4))
    inputs = {n: x for n, x in zip(signals(), kinks, strict=True) if controls.model.reads(n)}

    def loss(inputs, params):
        outputs = jnp.array(list(controls.replay(inputs, params=params).values()))
        return jnp.where(jnp.isfinite(outputs), outputs, 0.0).sum()

    params = {key: t.value for key, t in controls.model.tunables.items() if not t.is_declared}
    slopes = jax.vmap(jax.grad(loss, (0, 1)), (0, None))(inputs, params)
    assert all(np.isfinite(slope).all() for slope in jax.tree.leaves(slopes))


@pytest.mark.parametrize(
    ("component", "at", "slopes"),
    [
        (
            each("summer", f"{A}<clipto><min>0</min><max>1</max></clipto>"),
            [-1, 0, 1, 2],
            [0, 1, 1, 0],
        ),
        (each("deadband", f"{A}<width>2</width>"), [-2, -1, 0, 1], [1, 0, 0, 1]),
        (
            each("switch", '<test value="t/a">t/a gt 0</test><default value="5"/>'),
            [-1, 0, 1],
            [0, 0, 1],
        ),
        # The second input moves the output, and it stays there for two more frames.
        (
            each("actuator", f"{A}<hysteresis_width>2</hysteresis_width>"),
            [0, 3, 2, 2.5],
            [1, 3, 0, 0],
        ),
        (
            each("fcs_function", f"<function>{TABLE.replace('t/b', 't/a')}</function>"),
            [-2, 0.2, 2],
            [0, 2.5 / 1.3, 0],
        ),
    ],
)
def test_slopes_at_kinks_are_as_documented(component, at, slopes, system, engine):
    controls = jaxsim.load_controls(system(component))

    def total(a):
        return sum(controls.replay({"t/a": a}, engine=engine).values()).sum()

    assert jax.grad(total)(jnp.array(at, float)).tolist() == approx(slopes)


@pytest.mark.parametrize(
    "danger",
    [
        "<quotient><v>1</v><p>t/a</p></quotient>",
        "<sqrt><p>t/a</p></sqrt>",
        "<ln><p>t/a</p></ln>",
        "<pow><p>t/a</p><v>-0.5</v></pow>",
        "<acos><difference><v>1</v><p>t/a</p></difference></acos>",
        "<atan2><p>t/a</p><p>t/a</p></atan2>",
    ],
)
def test_a_branch_not_taken_leaves_the_gradient_finite(danger, system, engine):
    controls = jaxsim.load_controls(
        system(
            f"""<switch name="t/gain"><default value="t/late"/></switch>
            <pure_gain name="t/scaled"><input>t/gain</input><gain>3</gain></pure_gain>
            <switch name="t/out"><default value="t/a"/>
            <test value="t/scaled">t/flag eq 1</test></switch>
            <fcs_function name="t/late"><function>{danger}</function></fcs_function>"""
        )
    )

    def total(a, params):
        inputs = {"t/a": a, "t/flag": 0.0}
        return controls.replay(inputs, ["t/out"], params=params, engine=engine)["t/out"].sum()

    by_input, by_gain = jax.grad(total, (0, 1))(jnp.array([0.0, -1.0, 0.0]), {"t/scaled/gain": 3.0})
    assert by_input.tolist() == [1, 1, 1]
    assert by_gain == {"t/scaled/gain": 0}


def test_a_quantiser_passes_gradients_as_a_straight_line(system, engine):
    steps = "<quantization><bits>3</bits><min>-1</min><max>1</max></quantization>"
    controls = jaxsim.load_controls(system(each("sensor", A + steps)))
    value, slope = jax.value_and_grad(
        lambda a: controls.replay({"t/a": a}, engine=engine)["t/sensor0"].sum()
    )(jnp.array([0.3, 5.0]))
    assert (value, slope.tolist()) == (1.25, [1, 0])


def test_round_numbers_fall_on_the_same_side_as_in_jsbsim(system, engine, float64):
    divided = "<function><floor><quotient><p>t/a</p><v>{}</v></quotient></floor></function>"
    path = system(each("fcs_function", divided.format(0.1), divided.format(49)))
    oracle.assert_agree(*replay_both(path, engine, {"t/a": np.array([0.3, 0.6, 0.7, 49, 98])}))


def test_a_table_takes_keys_that_are_not_finite(system, engine):
    controls = jaxsim.load_controls(system(each("fcs_function", f"<function>{TABLE}</function>")))
    found = controls.replay({"t/b": np.array([np.inf, -np.inf, np.nan, 0.2])}, engine=engine)
    np.testing.assert_array_equal(found["t/fcs_function0"], [0.5, 3, np.nan, -2])


def test_a_slow_second_order_filter_is_right_in_float32(system, engine):
    body = f"{A}<c1>0</c1><c2>0</c2><c3>0.01</c3><c4>1</c4><c5>0.14</c5><c6>0.01</c6>"
    controls = jaxsim.load_controls(system(each("second_order_filter", body)))
    (found,) = controls.replay({"t/a": np.ones(12_000)}, engine=engine).values()
    _, expected = signal.step(([0.01], [1, 0.14, 0.01]), T=np.arange(12_000) / 120)
    np.testing.assert_allclose(found, expected, atol=5e-4)


def test_slow_lags_and_long_sums_are_right_in_float32(system, engine):
    components = each("lag_filter", f"{A}<c1>0.02</c1>") + each("pid", f'{A}<ki type="rect">1</ki>')
    found = jaxsim.load_controls(system(components)).replay(
        {"t/a": np.full(120_000, 3e4)}, engine=engine
    )
    assert [values[-1] for values in found.values()] == approx([3e4, 3e7], rel=3e-7)


def test_timers_run_out_in_the_same_frame_as_in_jsbsim(system, engine, float64):
    tests = "".join(f'<test value="{t}">{{0}} ge {t}</test>' for t in (3, 2, 1, 0.5, 0.1))
    path = system(
        each("pid", f'{A}<ki type="rect">1</ki>')
        + each("switch", tests.format("t/pid0"), tests.format("simulation/sim-time-sec"))
    )
    oracle.assert_agree(*replay_both(path, engine, {"t/a": np.ones(400)}))


def test_noise_has_the_distribution_that_jsbsim_gives_it(system, engine):
    path = system(
        each(
            "sensor",
            *(
                f'{A}<noise variation="{variation}" distribution="{distribution}">0.1</noise>'
                for variation in ("PERCENT", "ABSOLUTE")
                for distribution in ("UNIFORM", "GAUSSIAN")
            ),
        )
        + each(
            "fcs_function",
            '<function><random mean="3" stddev="2"/></function>',
            '<function><urandom lower="1" upper="4"/></function>',
        )
    )
    ours, theirs = replay_both(path, engine, {"t/a": np.full(5000, 3.0)})
    for name in ours:
        assert stats.ks_2samp(ours[name], theirs[name]).pvalue > 1e-3, name
    together = np.array([*ours.values(), *(np.roll(values, 1) for values in ours.values())])
    assert abs(np.corrcoef(together) - np.eye(len(together))).max() < 0.06


def test_noise_follows_the_key(system, engine):
    controls = jaxsim.load_controls(system(each("sensor", f"{A}<noise>0.1</noise>")))

    def draw(key):
        return controls.replay({"t/a": np.ones(9)}, key=key, engine=engine)["t/sensor0"]

    keys = jax.random.split(jax.random.key(1), 2)
    batch = jax.vmap(draw)(keys)
    np.testing.assert_allclose(batch[1], draw(keys[1]), rtol=1e-6)
    assert (batch[0] != batch[1]).all()
    np.testing.assert_array_equal(draw(None), draw(None))


def test_the_generator_is_threefry():
    words = jnp.array([0x13198A2E, 0x03707344, 0x243F6A88, 0x85A308D3], jnp.uint32)
    ours = threefry(tuple(words[:2]), tuple(words[2:]))
    np.testing.assert_array_equal(ours, threefry_2x32(words[:2], words[2:]))
