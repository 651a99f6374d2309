"""A pytree of parameters as one vector, with the size of a change to each of its numbers."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree


class FlatParameters:
    """The numbers of a pytree. Its other leaves, such as a network's activations, stay fixed."""

    def __init__(self, params: Any, scale: Any) -> None:
        pairs, self._structure = jax.tree.flatten_with_path(params)
        self._leaves = [leaf for _, leaf in pairs]
        self._places = [i for i, leaf in enumerate(self._leaves) if _is_numeric(leaf)]
        self.names = [
            jax.tree_util.keystr(pairs[i][0], simple=True, separator=".") or "params"
            for i in self._places
        ]
        self.arrays = [jnp.asarray(self._leaves[i]) for i in self._places]
        for name, array in zip(self.names, self.arrays, strict=True):
            if not jnp.issubdtype(array.dtype, jnp.floating):
                raise TypeError(
                    f"parameters must be floats, but '{name}' is {array.dtype}; "
                    "write 2.0 for 2, or pass it to the loss as another argument"
                )
        if not sum(array.size for array in self.arrays):
            raise ValueError("the parameters hold no numbers; they are the loss's first argument")
        self.vector, self._unravel = ravel_pytree(self.arrays)
        given = _scale_of_each_leaf(params, scale)
        scales = map(_scale, self.names, self.arrays, (given[i] for i in self._places))
        self.scales = ravel_pytree(list(scales))[0].astype(self.vector.dtype)

    def params(self, vector: jax.Array) -> Any:
        """Return the parameters with these numbers."""
        return self._tree(vector, self._leaves)

    def like_gradient(self, vector: jax.Array) -> Any:
        """Return these numbers in the parameters' structure, with None for each fixed leaf."""
        return self._tree(vector, [None] * len(self._leaves))

    def _tree(self, vector: jax.Array, others: list[Any]) -> Any:
        arrays = dict(zip(self._places, self._unravel(vector), strict=True))
        leaves = [arrays.get(i, leaf) for i, leaf in enumerate(others)]
        return jax.tree.unflatten(self._structure, leaves)


def require_spread(spread: Any) -> None:
    """Refuse a spread that would perturb nothing. A traced one can't be checked."""
    if isinstance(spread, int | float | np.number) and not 0 < spread < math.inf:
        raise ValueError(f"spread must be above 0 and finite, such as 0.1, but it is {spread}")


def _is_numeric(leaf: Any) -> bool:
    return isinstance(leaf, int | float | complex | np.number | np.ndarray | jax.Array)


def _scale_of_each_leaf(params: Any, scale: Any) -> list[Any]:
    if isinstance(params, dict) and isinstance(scale, Mapping):
        if unknown := [name for name in scale if name not in params]:
            raise ValueError(f"scale names {unknown}, but the parameters are {list(params)}")
        scale = {name: scale.get(name) for name in params}
    structure: Any  # JAX's stubs hide its methods
    scales, structure = jax.tree.flatten(scale, is_leaf=lambda each: each is None)
    try:
        branches = structure.flatten_up_to(params)
    except ValueError as error:
        raise ValueError(f"scale must be a number, or match the parameters: {error}") from None
    pairs = zip(scales, branches, strict=True)
    return [each for each, branch in pairs for _ in jax.tree.leaves(branch)]


def _scale(name: str, array: jax.Array, given: Any) -> jax.Array:
    if given is None:
        # One size for a whole array, because a weight near zero matters as much as its neighbours.
        size = jnp.sqrt(jnp.square(array).mean())
        given = jnp.where(size > 0, size, 1.0)
    elif not isinstance(given, jax.Array) and not np.all(np.isfinite(given) & (given > 0)):
        raise ValueError(f"the scale of '{name}' must be above 0 and finite, but it is {given}")
    return jnp.broadcast_to(jnp.asarray(given, array.dtype), array.shape)
