"""A gradient that is exact where it predicts how the loss changes, and sampled where it doesn't.

The loss is differentiated at the parameters, and at pairs of opposite perturbations. As in Suh et
al. (2022), the exact gradients are tested against the pairs' values, because a gradient that is
zero or misses a jump has no variance to give it away. If they fail, their mean is weighted by its
inverse variance (Parmas et al., 2018), and the values supply whatever it leaves unexplained.

Slopes here are per standard deviation of the perturbations, so all share the loss's unit.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxsim.optimize.flat_parameters import FlatParameters, require_spread

AGREEMENT = 0.1  # the fraction of the loss's change that a trusted gradient may leave unexplained
ROUNDING = 4  # the error of a loss, in units of its last place
_CURVATURE_AGREEMENT = 0.01  # at a minimum, only curvature gives the changes a size
_STANDARD_ERRORS = 2.5


def trusted_value_and_grad(
    loss: Callable[..., Any],
    *,
    pairs: int = 16,
    spread: float = 0.1,
    scale: Any = None,
    has_aux: bool = False,
    with_is_exact: bool = False,
) -> Callable[..., Any]:
    """Like ``jax.value_and_grad``, but the gradient survives limit cycles, backlash and jumps.

    The gradient is the exact one if that predicts the loss at nearby parameters. Otherwise it
    estimates the gradient of the smoothed loss, ``E[loss(params + spread * scale * z)]`` for a
    standard normal ``z``. A call differentiates the loss ``2 * pairs + 1`` times, in one ``vmap``.

    Args:
        loss: a function of a pytree of floats, and of any other arguments, that returns a scalar.
            Leaves that aren't numbers, such as a network's activations, get a gradient of None.
        pairs: the number of pairs of opposite perturbations. With fewer pairs than numbers in the
            parameters, the sampled part of the gradient is its projection on their directions.
        spread: the perturbations' standard deviation, as a fraction of ``scale``.
        scale: the size of each parameter: one number, a pytree like the parameters, or a dict of
            some of their names. By default it is each leaf's RMS value, or 1 if that is zero.
        has_aux: whether ``loss`` returns a pair, of the scalar and anything else.
        with_is_exact: whether to return a third result, a pytree like the gradient that is true
            where the gradient is the exact one.

    Returns:
        A function ``(params, *args, key, **kwargs)`` that returns the loss at ``params`` and the
        gradient, and works under ``jit`` and ``vmap``. ``key`` draws the perturbations, and the
        other arguments go to ``loss``. A pair whose loss isn't finite is left out, and the gradient
        is NaN if no pair is left.

    Raises:
        ValueError: if ``pairs`` or ``spread`` isn't positive. The function raises it if ``scale``
            isn't positive or doesn't match the parameters.
        TypeError: from the function, if a parameter is an integer or the loss is not a scalar.

    Example:
        >>> import jax, jax.numpy as jnp
        >>> from jaxsim.optimize import trusted_value_and_grad
        >>> def loss(x):
        ...     return 3 * x + 0.001 * jnp.sin(1e6 * x)
        >>> bool(abs(jax.grad(loss)(1.0)) > 100)
        True
        >>> value, slope = trusted_value_and_grad(loss)(1.0, key=jax.random.key(0))
        >>> round(float(slope), 1)
        3.0
    """
    if not isinstance(pairs, int) or pairs < 1:
        raise ValueError(f"pairs must be a whole number of at least 1, but it is {pairs!r}")
    require_spread(spread)

    def value_and_grad(params: Any, /, *args: Any, key: jax.Array, **kwargs: Any) -> Any:
        flat = FlatParameters(params, scale)
        x, deviations = flat.vector, spread * flat.scales
        directions = _directions(key, pairs, x)
        offsets = jnp.concatenate([jnp.zeros_like(x)[None], directions, -directions]) * deviations

        def at(vector: jax.Array) -> Any:
            return loss(flat.params(vector), *args, **kwargs)

        results, gradients = jax.vmap(jax.value_and_grad(at, has_aux=has_aux))(x + offsets)
        values = results[0] if has_aux else results
        slopes, is_exact = _blend(values, gradients * deviations, directions)
        gradient = jnp.where(is_exact, gradients[0], slopes / deviations).astype(x.dtype)
        found = jax.tree.map(lambda each: each[0], results), flat.like_gradient(gradient)
        if with_is_exact:
            flags = flat.like_gradient(is_exact.astype(x.dtype))
            return *found, jax.tree.map(lambda each: each > 0, flags)
        return found

    return value_and_grad


def _directions(key: jax.Array, pairs: int, x: jax.Array) -> jax.Array:
    """Draw nearly normal directions that are orthogonal, so a linear loss has no sampling noise."""
    shape = max(pairs, len(x)), min(pairs, len(x))
    tall, _ = jnp.linalg.qr(jax.random.normal(key, shape, jnp.promote_types(x.dtype, "float32")))
    return ((tall if pairs >= len(x) else tall.T) * shape[0] ** 0.5).astype(x.dtype)


def _blend(
    values: jax.Array, slopes: jax.Array, directions: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Return the smoothed loss's slopes, and where the exact ones stand.

    The rows are the centre, the ``directions`` and their opposites.
    """
    pairs, size = directions.shape
    up, down = values[1:].reshape(2, pairs)
    is_valid = jnp.isfinite(up - down)
    count = is_valid.sum().astype(values.dtype)

    def valid(rows: jax.Array) -> jax.Array:
        return jnp.where(is_valid, rows.T, 0).T

    def rms(rows: jax.Array) -> jax.Array:
        # Dividing by the largest keeps the squares of a huge or a tiny loss within range.
        top = jnp.maximum(abs(valid(rows)).max(axis=0), jnp.finfo(rows.dtype).tiny)
        return top * jnp.sqrt(jnp.square(valid(rows) / top).sum(axis=0) / count)

    def along(rows: jax.Array) -> jax.Array:
        return (rows * directions).sum(axis=1)

    changes, bends = (up - down) / 2, (up + down) / 2 - values[0]
    exact, nearby = slopes[0], slopes[1:].reshape(2, pairs, size).mean(axis=0)
    tolerance = AGREEMENT * rms(changes) + _CURVATURE_AGREEMENT * rms(bends)
    tolerance += ROUNDING * jnp.finfo(values.dtype).eps * abs(values[0])
    # Simpson's rule integrates the slopes along each pair, so that curvature is no disagreement.
    error = jnp.fmin(rms(changes - along(exact)), rms(changes - along((2 * exact + nearby) / 3)))
    is_trusted = (error <= tolerance) & jnp.isfinite(tolerance)

    mean = valid(nearby).sum(axis=0) / count
    scatter = rms(nearby - exact)  # about the centre, so that even one pair reveals an outlier
    coverage = min(pairs / size, 1.0)  # the fraction of all directions that the pairs span
    first_order = mean / (1 + jnp.square(scatter / rms(changes)) / coverage)
    first_order = jnp.where(jnp.isfinite(first_order), first_order, 0)
    unexplained = valid(changes - along(first_order))
    reach = jnp.square(valid(directions)).sum() / size  # the pairs that fail are often the widest
    correction = (directions.T * unexplained).sum(axis=1) * coverage / reach
    smoothed = first_order + correction
    if pairs < 2 * size:  # too few to tell which parameters are at fault
        return smoothed, jnp.broadcast_to(is_trusted, size)

    noise = rms(unexplained - along(correction)) / jnp.sqrt(count - size)
    is_sound = (abs(smoothed - exact) <= _STANDARD_ERRORS * noise) & (scatter <= noise)
    return smoothed, is_trusted | (is_sound & ~is_sound.all())
