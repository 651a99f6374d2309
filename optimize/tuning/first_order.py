"""Steps with a first-order optax optimiser: Adam for many parameters, or the user's own."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxsim.optimize.tuning.trust_region import LocalModel

_STIFFNESS, _MAX_MULTIPLIER = 4.0, 100.0  # of the augmented Lagrangian, in units of the cost


def default_optimizer(steps: int, rate: float = 0.25) -> optax.GradientTransformation:
    """Return the optimiser that ``tune`` uses by default for more than 32 parameters.

    It is Adam with cosine decay and short moving averages, after gradient normalisation and spike
    clipping: a flight's cost is not smooth, and its gradients come in spikes.

    Args:
        steps: the number of steps over which the learning rate decays.
        rate: the initial learning rate. A step of 1 changes a parameter by about a factor of e.

    Returns:
        An optax optimiser, for the ``optimizer=`` of ``tune``.
    """
    adam = optax.adam(optax.cosine_decay_schedule(rate, steps, alpha=0.02), b1=0.8, b2=0.9)
    return optax.chain(_scale_by_recent_size(), _clip_spikes(), adam)


def _scale_by_recent_size(decay: float = 0.6) -> optax.GradientTransformation:
    """Divide the gradient by a moving geometric mean of its norm.

    An unstable start's gradients are a hundred times the later ones, and would keep Adam's steps
    small to the end. A geometric mean forgets them within a few steps.
    """

    def update(grad: Any, recent: jax.Array, _: Any = None) -> tuple[Any, jax.Array]:
        size = optax.tree.norm(grad) + 1e-15
        recent = jnp.where(recent > 0, recent**decay * size ** (1 - decay), size)
        return optax.tree.scale(1 / recent, grad), recent

    return optax.GradientTransformation(lambda _: jnp.zeros(()), update)


def _clip_spikes(max_ratio: float = 4.0, decay: float = 0.8) -> optax.GradientTransformation:
    """Clip each element of the gradient to ``max_ratio`` times its recent magnitude.

    Otherwise one chaotic batch would stall a parameter for tens of steps. A clipped spike still has
    a large effect.
    """

    def update(grad: Any, typical: Any, _: Any = None) -> tuple[Any, Any]:
        typical = jax.tree.map(lambda g, size: jnp.where(size > 0, size, abs(g)), grad, typical)
        grad = jax.tree.map(
            lambda g, size: jnp.clip(g, -max_ratio * size, max_ratio * size), grad, typical
        )
        return grad, optax.incremental_update(jax.tree.map(abs, grad), typical, 1 - decay)

    return optax.GradientTransformation(optax.tree.zeros_like, update)


def lagrangian(model: LocalModel, multipliers: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the augmented Lagrangian of the hard goals, its gradient, and the next multipliers."""
    excess = np.array([(c.top - c.limit) * (c.penalty > 0) for c in model.criteria]).clip(-1, 1)
    forces = np.maximum(multipliers + _STIFFNESS * excess, 0.0)
    value = model.smooth + model.scale * (forces @ forces - multipliers @ multipliers) / (
        2 * _STIFFNESS
    )
    pushes = (force * each.top_gradient for force, each in zip(forces, model.criteria, strict=True))
    gradient = model.smooth_gradient + model.scale * sum(pushes)
    return value, gradient, (multipliers + excess).clip(0, _MAX_MULTIPLIER)


def for_line_search(
    evaluate: Callable[[np.ndarray], tuple[float, np.ndarray]], names: tuple[str, ...]
) -> Callable[[dict[str, Any]], jax.Array]:
    """Make optax's ``value_fn`` of a NumPy function that returns a value and its gradient.

    It needs plain numbers, so the optimiser must run under ``jax.disable_jit``.
    """

    def both(x: jax.Array) -> tuple[jax.Array, jax.Array]:
        with jax.disable_jit(False):
            value, gradient = evaluate(np.asarray(x, float))
        return jnp.asarray(value, x.dtype), jnp.asarray(gradient, x.dtype)

    value_of = jax.custom_jvp(lambda x: both(x)[0])

    @value_of.defjvp
    def _(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
        value, gradient = both(primals[0])
        return value, gradient @ tangents[0]

    return lambda named: value_of(jnp.stack([named[name] for name in names]))
