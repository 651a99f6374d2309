"""Functions that a user might write in a cost, compared between the fused back end and JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsim import EngineError
from jaxsim.backends import choice
from jaxsim.backends.loop import Loop

MATRIX = np.arange(6.0).reshape(2, 3) - 2
KEYS, VALUES = np.array([-1, -0.2, 0.1, 0.5, 2]), np.array([3.0, 1, 4, 1, 5])

SUPPORTED = {
    "quadratic form": lambda v: v @ (MATRIX.T @ MATRIX) @ v,
    "batched product": lambda v: jnp.einsum("ij,ij->i", MATRIX * v, jnp.outer(v[:2], v)).prod(),
    "norms": lambda v: jnp.linalg.norm(v) + abs(v).max() - v.min() + jnp.hypot(v[0], v[1]),
    "rearranging": lambda v: (
        jnp.pad(jnp.stack([v, v[::-1]]).T.ravel(), 1)[1::2] * np.arange(4)
    ).sum(),
    "splitting": lambda v: jnp.cross(v, jnp.roll(v, 1))[0] + jnp.split(v, 3)[1][0] + sum(v),
    "activations": lambda v: (
        jax.nn.relu(v) + jax.nn.sigmoid(v) + jax.nn.softplus(v) + jax.nn.gelu(v)
    ).sum(),
    "softmax": lambda v: jax.nn.softmax(v)[1] + jax.nn.logsumexp(v),
    "powers": lambda v: v[0] ** 3 + v[1] ** -2 + abs(v[2]) ** 1.5 + jax.lax.rsqrt(2 + v[0]),
    "wrapping": lambda v: ((v * 500 + 180) % 360 - 180).sum() + jnp.round(v * 4).sum(),
    "logic": lambda v: jnp.where(
        (v > 0).any() & ~(v > 0.5).all(), jnp.clip(v, -0.3, 0.3).sum(), (v < 0).sum()
    ),
    "branches": lambda v: (
        jax.lax.cond(v[0] > 0, jnp.sin, jnp.exp, v[1])
        + jax.lax.switch((v[2] * 3).astype(int), [jnp.cos, jnp.negative, jnp.square], v[0])
    ),
    "interpolation": lambda v: jnp.interp(v[0], KEYS, VALUES),
    "indexing": lambda v: jnp.asarray(MATRIX)[(v[0] > 0) * 1, (v[1] * 2).astype(int)] * v[2],
    "taking": lambda v: jnp.nan_to_num(jnp.take(VALUES, (v * 9).astype(int))) @ v,
    "flags as numbers": lambda v: (
        v[0] * ((v > 0).max() + 2 * (v > 0).min() + 4 * ((v > 0) @ (v < 0.5)))
    ),
    "integers": lambda v: (
        v[0] * jnp.dot((v * 9).astype(int), np.arange(3), preferred_element_type=float)
    ),
    "indices past the ends": lambda v: (
        jax.jit(lambda i: jnp.asarray(VALUES)[i].sum() + jnp.asarray(MATRIX)[i[:2], i[1:]].sum())(
            (v * 30).astype(int)
        )
        * v[0]
    ),
    "a short loop": lambda v: jax.lax.fori_loop(0, 4, lambda _, x: jnp.cos(x) * v[1], v[0]),
}
UNSUPPORTED = {
    "the primitive while": lambda v: jax.lax.while_loop(lambda x: x < 9, lambda x: x + 1, v[0]),
    "the primitive shift_left": lambda v: v[0] * (1 << v[1].astype(int)),
    "the primitive sort": lambda v: jnp.sort(v)[0],
    "an array of the shape": lambda v: (v[0] * jnp.ones(5000)).sum(),
    "the primitive debug_": lambda v: (jax.debug.print("{}", v), v[0])[1],
}


def fused(function):
    loop = Loop(
        lambda constants, carry, _: {"sum": carry["sum"] + function(constants["v"])}, 2, 1, ()
    )
    return lambda v: choice.run(loop, {"v": v}, {"sum": jnp.zeros(())}, {}, "fused")[0]["sum"] / 2


@pytest.mark.parametrize("name", SUPPORTED)
def test_values_and_gradients_agree_with_jax(name, float64):
    points = np.random.default_rng(0).uniform(-1, 1, (40, 3))
    actual, expected = (
        jax.jit(jax.vmap(jax.value_and_grad(function)))(points)
        for function in (fused(SUPPORTED[name]), SUPPORTED[name])
    )
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("reason", UNSUPPORTED)
def test_unsupported_code_is_refused_with_the_reason(reason):
    with pytest.raises(EngineError, match=reason):
        fused(UNSUPPORTED[reason])(jnp.ones(3))
