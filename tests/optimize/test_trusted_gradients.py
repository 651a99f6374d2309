"""Trusted gradients and the gradient check, against closed forms and on flights."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.stats import norm

import jaxsim
from jaxsim.optimize import check_gradient, trusted_value_and_grad
from jaxsim.optimize.gradient_verdicts import ADVICE, NARROW, WIDE, judge

KEY = jax.random.key(0)
KP = "fcs/altitude-hold-pid/kp"
slow = pytest.mark.slow


def over_keys(loss, params, count=64, **options):
    """Return the gradients, and where they are exact, for each of many keys."""
    function = trusted_value_and_grad(loss, with_is_exact=True, **options)
    return jax.jit(jax.vmap(lambda key: function(params, key=key)[1:]))(
        jax.random.split(KEY, count)
    )


@slow
def test_a_quadratic_keeps_its_exact_gradient_even_at_its_minimum():
    def loss(params, target, *, weight):
        return weight * jnp.square(params["w"] - target).sum() + params["b"] ** 2, {"aux": target}

    function = jax.jit(trusted_value_and_grad(loss, has_aux=True, with_is_exact=True))
    params = {"w": jnp.arange(60.0).reshape(6, 10), "b": 0.0}
    for target in (jnp.ones((6, 10)), params["w"]):
        (value, aux), gradient, is_exact = function(params, target, weight=3.0, key=KEY)
        assert value == 3 * np.square(params["w"] - target).sum()
        np.testing.assert_array_equal(aux["aux"], target)
        np.testing.assert_array_equal(gradient["w"], 6 * (params["w"] - target))
        assert is_exact["w"].all() and is_exact["b"]


@slow
def test_a_step_has_the_gradient_of_its_gaussian_smoothing_and_spares_a_smooth_parameter():
    def loss(p):
        return 5.0 * (p["edge"] > 2.1) + p["smooth"] ** 2

    gradient, is_exact = over_keys(loss, {"edge": 2.0, "smooth": 3.0}, pairs=128)
    assert gradient["edge"].mean() == approx(5 * norm.pdf(2.1, 2.0, 0.2), rel=0.02)
    assert not is_exact["edge"].any()
    assert (gradient["smooth"] == 6).mean() > 0.9


@slow
def test_a_jump_adds_to_the_slope():
    gradient, _ = over_keys(lambda x: -x + (x > 0.2), 0.0, pairs=128, scale=2.0)
    assert gradient.mean() == approx(-1 + norm.pdf(0.2, 0, 0.2), abs=0.03)


@slow
@pytest.mark.parametrize("frequency", [25.0, 1e5])
def test_a_sine_on_a_trend_is_damped_as_by_gaussian_smoothing(frequency):
    gradient, is_exact = over_keys(
        lambda x: 2 * x + 0.1 * jnp.sin(frequency * x), 0.0, 256, pairs=64
    )
    smoothed = 2 + 0.1 * frequency * np.exp(-((0.1 * frequency) ** 2) / 2)
    assert gradient.mean() == approx(smoothed, abs=0.04)
    assert not is_exact.any()


@jax.jit
def rippled_gradient(x, trend, size, seed):
    def loss(x):
        return size * (trend @ x + 1e-3 * jnp.sin(1e6 * x).sum())

    return trusted_value_and_grad(loss, scale=1.0)(x, key=jax.random.key(seed))[1]


@slow
@given(st.integers(0, 2**31 - 1), st.integers(-25, 25))
def test_the_trend_is_found_under_a_ripple_whatever_the_unit_of_the_loss(seed, exponent):
    x, trend = np.random.default_rng(seed).normal(size=(2, 5))
    gradient = rippled_gradient(x, trend, 10.0**exponent, seed)
    np.testing.assert_allclose(np.asarray(gradient, float) / 10.0**exponent, trend, atol=0.02)


@slow
def test_with_few_pairs_the_sampled_gradient_is_a_projection():
    trend = np.linspace(-1, 2, 64)
    gradient, _ = over_keys(lambda x: trend @ jax.lax.stop_gradient(x), jnp.ones(64), 256)
    np.testing.assert_allclose(gradient @ trend, np.square(gradient).sum(axis=1), rtol=1e-3)
    assert (gradient @ trend).mean() == approx(16 / 64 * trend @ trend, rel=0.05)


@slow
def test_what_is_not_finite_is_left_out():
    def loss(x):
        return jnp.where(x > 1.15, jnp.inf, 2 * x) + jnp.sqrt(0 * x)  # every slope is NaN

    function = jax.jit(trusted_value_and_grad(loss, pairs=256))
    assert function(1.0, key=KEY)[1] == approx(2, rel=1e-4)
    assert np.isnan(function(2.0, key=KEY)[1])


@slow
def test_a_network_keeps_its_activations_and_is_checked_array_by_array():
    network = eqx.nn.MLP(3, "scalar", 8, 1, jnp.tanh, key=KEY)

    def loss(network):
        return (network(jnp.ones(3)) - 2) ** 2

    _, gradient = eqx.filter_jit(trusted_value_and_grad(loss))(network, key=KEY)
    assert eqx.tree_equal(gradient, eqx.filter_jit(eqx.filter_grad(loss))(network), rtol=1e-5)
    names = [f"layers.{layer}.{array}" for layer in (0, 1) for array in ("weight", "bias")]
    names[-1] += "[0]"
    assert check_gradient(loss, network).verdicts == dict.fromkeys(names, "trustworthy")


@pytest.mark.parametrize(
    ("params", "options", "error", "message"),
    [
        (1.0, {"pairs": 0}, ValueError, "pairs must be"),
        (1.0, {"spread": 0.0}, ValueError, "spread must be above 0"),
        ({"kp": 2}, {}, TypeError, "'kp' is int"),
        ({}, {}, ValueError, "hold no numbers"),
        ({"kp": 2.0}, {"scale": {"ki": 1.0}}, ValueError, r"scale names \['ki'\]"),
        ({"kp": 2.0}, {"scale": {"kp": 0.0}}, ValueError, "scale of 'kp' must be above 0"),
        ([1.0, 2.0], {"scale": [1.0]}, ValueError, "match the parameters"),
    ],
)
def test_bad_arguments_are_refused(params, options, error, message):
    with pytest.raises(error, match=message):
        trusted_value_and_grad(jnp.sum, **options)(params, key=KEY)


@given(st.floats(-0.09, 0.09), st.floats(0.5, 5), st.floats(-3, 3), st.integers(-9, 9))
def test_a_kink_is_trusted_and_a_jump_is_not_wherever_it_lies(edge, slope, bend, exponent):
    x, unit = 0.1 * np.append(WIDE, NARROW), 10.0**exponent
    values = slope * x + bend * x**2 + 0.3 * abs(x - edge)
    slopes = slope + 2 * bend * x + 0.3 * np.sign(x - edge)
    assert judge(x, unit * values, unit * slopes) == "trustworthy"
    assert judge(x, unit * (values - slope * (x > edge)), unit * slopes) == "misses a jump"


SAMPLES = {
    "quadratic": (lambda x: x**2, "trustworthy"),
    "minimum": (lambda x: (x - 1) ** 2, "trustworthy"),
    "fast sine": (lambda x: x + 1e-3 * jnp.sin(1e6 * x), "exploding"),
    "ripple": (lambda x: x + 1e-4 * jnp.sin(1e4 * x), "noisy"),
    "dead band": (lambda x: jnp.maximum(x - 4, 0), "zero but moves"),
    "switch": (lambda x: 1.0 * (x > 1.05), "zero but moves"),
    "jump": (lambda x: x + (x > 1.05), "misses a jump"),
    "stairs": (lambda x: x + jnp.floor(40 * x + 0.5) / 40, "misses a jump"),
    "half hidden": (lambda x: x + jax.lax.stop_gradient(x), "disagrees"),
    "unused": (lambda x: 0 * x, "no effect"),
    "root": (lambda x: jnp.sqrt(abs(x - 1)), "not finite"),
    "edge": (lambda x: jnp.log(x - 0.95), "fails nearby"),
}


@slow
def test_each_parameter_gets_its_own_verdict_and_advice():
    def loss(params, offset, *, weight):
        return offset + weight * sum(SAMPLES[name][0](x) for name, x in params.items()), None

    check = check_gradient(loss, dict.fromkeys(SAMPLES, 1.0), 1.0, weight=2.0, has_aux=True)
    assert check.verdicts == {name: verdict for name, (_, verdict) in SAMPLES.items()}
    assert set(check.verdicts.values()) == set(ADVICE)
    assert not check.is_trustworthy
    assert check.findings["dead band"].moves_at == 4
    jump = check.findings["jump"]
    assert (jump.exact, jump.narrow, jump.wide) == approx((2, 2, 2 + 2 / 0.2), rel=1e-3)
    rows = [" ".join(line.split()) for line in str(check).splitlines()]
    assert "dead band 0 0 0 0 zero but moves, at a change of +4" in rows
    assert all(advice in str(check) for advice in ADVICE.values())


@slow
def test_slopes_are_in_each_parameters_own_unit():
    check = check_gradient(lambda p: (p["k"] ** 2).sum(), {"k": jnp.array([30.0, -50.0])})
    assert check.is_trustworthy
    found = [(each.exact, each.wide) for each in check.findings.values()]
    np.testing.assert_allclose(found, [(60, 60), (-100, -100)], rtol=1e-4)
    assert list(check.findings) == ["k[0]", "k[1]"]


@pytest.fixture(scope="module")
def altitude_error(c172x):
    start = c172x.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 100.0, "ap/altitude_setpoint": 4000.0})

    def loss(params, target):
        inputs = {"ap/altitude_hold": 1.0, "ap/attitude_hold": 1.0, "ap/altitude_setpoint": target}
        return jaxsim.simulate(
            c172x,
            start,
            seconds=60.0,
            params=params,
            inputs=inputs,
            cost=lambda p: (p["position/h-sl-ft"] - target) ** 2 / 60,
        ).cost

    return loss


def smoothed_slope(loss, kp, deviation, target):
    """Integrate the loss against the Gaussian's derivative, with no use of gradients."""
    z = norm.ppf((np.arange(256) + 0.5) / 256)
    values = jax.jit(jax.vmap(lambda k: loss({KP: k}, target)))(kp + deviation * z)
    return float(z @ np.asarray(values, float) / (z @ z) / deviation)


@slow
def test_the_c172x_in_a_limit_cycle(altitude_error):
    params = {KP: 0.03}
    finding = check_gradient(altitude_error, params, 4100.0).findings[KP]
    trend = smoothed_slope(altitude_error, 0.03, 0.003, 4100.0)
    assert finding.verdict == "exploding"
    assert abs(finding.steepest) > 1000 * abs(trend)
    gradient, is_exact = over_keys(lambda p: altitude_error(p, 4100.0), params, 8)
    np.testing.assert_allclose(gradient[KP], trend, rtol=0.25)
    assert not is_exact[KP].any()


@slow
def test_a_gain_of_the_c172x_behind_backlash(altitude_error):
    params = {KP: 0.1}  # an error of 5 ft doesn't take the elevator out of its backlash
    finding = check_gradient(altitude_error, params, 4005.0).findings[KP]
    assert (finding.verdict, finding.exact) == ("zero but moves", 0)
    trend = smoothed_slope(altitude_error, 0.1, 0.05, 4005.0)
    gradient, _ = over_keys(lambda p: altitude_error(p, 4005.0), params, 16, spread=0.5)
    assert abs(trend) > 100
    assert gradient[KP].mean() == approx(trend, rel=0.25)
