"""Sampling of a batch of cases, each with its own parameter values.

A batched trim takes most of the compile time, and its derivative would take several times as long.
So the trim is compiled once, separately from the flights, and differentiated by finite differences.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Case, Flight
from jaxsim.core.slots import STATUS
from jaxsim.dynamics.stiffness import refuse_coarse_step
from jaxsim.optimize.parameter_space import Space

Fly = Callable[[dict[str, jax.Array], jax.Array], Case | Flight]

_DIFFERENCE_STEP = 0.02  # as a fraction of the parameter


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SampledCases:
    """A batch of sampled cases.

    Attributes:
        keys: each case's random key.
        case: the cases, without the ``forwarded`` parameters. It is None if ``fly`` returns a
            ``Flight``.
        forwarded: the parameters that ``fly`` passed unchanged to the case's ``params``.
        had_trim: whether each case has a trim with the original parameters. A case must not drop
            out of the score because of the new ones.
    """

    keys: jax.Array
    case: Case | None
    forwarded: tuple[str, ...] = field(metadata={"static": True})
    had_trim: Any


class CaseSampler:
    """A sampler of cases from the user's ``fly``. ``values`` has one row for each of ``keys``."""

    def __init__(self, fly: Fly, space: Space, keys: jax.Array) -> None:
        self._fly, self._space = fly, space
        self._sample = jax.jit(jax.vmap(self._sample_one))
        self._original = np.tile(space.original, (len(keys), 1))
        self.case = self._sample(self._original, keys).case
        if self.case:
            refuse_coarse_step(self.case.start, self.case.aircraft.name, self.case.aircraft.dt)

        # Change one parameter at a time, to find which arrays of the case depend on which.
        factors = np.random.default_rng(0).uniform(0.5, 2, self._original.shape)
        changed = np.where(self._original == 0, 0.1, self._original) * factors
        changed_leaves = [
            self._changed_leaves(np.where(is_changed, changed, self._original), keys)
            for is_changed in np.eye(len(space.names), dtype=bool)
        ]
        self._influential = [index for index, leaves in enumerate(changed_leaves) if leaves]
        self._leaves = sorted(set().union(*changed_leaves))

    def __call__(self, values: np.ndarray, keys: jax.Array) -> SampledCases:
        sampled = self._sample(values, keys)
        if not self._leaves:
            return sampled
        return replace(sampled, had_trim=self._sample(self._original, keys).had_trim)

    def resample(self, values: jax.Array, sampled: SampledCases) -> SampledCases:
        """Return the same cases with other parameter values. This works under JAX's transforms."""
        if not self._leaves:
            return sampled
        return replace(jax.vmap(self._sample_one)(values, sampled.keys), had_trim=sampled.had_trim)

    def dependent(self, sampled: SampledCases) -> list[Any]:
        """Return the arrays of the cases that depend on the parameters."""
        leaves = jax.tree.leaves(sampled.case)
        return [leaves[index] for index in self._leaves]

    def with_dependent(self, sampled: SampledCases, dependent: list[Any]) -> SampledCases:
        """Return the cases with their parameter-dependent arrays replaced."""
        leaves, structure = jax.tree.flatten(sampled.case)
        for index, leaf in zip(self._leaves, dependent, strict=True):
            leaves[index] = leaf
        return replace(sampled, case=jax.tree.unflatten(structure, leaves))

    def parameter_gradients(
        self, values: np.ndarray, keys: jax.Array, cotangents: list[Any]
    ) -> np.ndarray:
        """Convert gradients for the ``dependent`` arrays into gradients for the parameters."""
        gradients = np.zeros(values.shape)
        for index in self._influential:
            step = _DIFFERENCE_STEP * values * (np.arange(values.shape[1]) == index)
            up, down = (self._sample(values + side * step, keys) for side in (1, -1))
            for cotangent, high, low in zip(
                cotangents, self.dependent(up), self.dependent(down), strict=True
            ):
                change = np.asarray(high, float) - np.asarray(low, float)
                change = np.where(change == 0, 0.0, change * np.asarray(cotangent))
                gradients[:, index] += change.reshape(len(values), -1).sum(axis=1)
            is_known = np.asarray(up.had_trim) & np.asarray(down.had_trim) & (step[:, index] != 0)
            gradients[:, index] = np.where(
                is_known, gradients[:, index] / (2 * step[:, index] + ~is_known), 0
            )
        return gradients

    def _changed_leaves(self, values: np.ndarray, keys: jax.Array) -> list[int]:
        """Return the indices of the case's leaves that differ with these values."""
        pairs = zip(
            *map(jax.tree.leaves, (self.case, self._sample(values, keys).case)), strict=True
        )
        return [
            index
            for index, (old, new) in enumerate(pairs)
            if jnp.issubdtype(old.dtype, jnp.floating) and not np.array_equal(old, new, True)
        ]

    def _sample_one(self, values: jax.Array, key: jax.Array) -> SampledCases:
        params = self._space.named(values)
        case = self._fly(params, jax.random.split(key)[0])
        if not isinstance(case, Case):
            return SampledCases(key, None, (), False)
        forwarded = {name: x for name, x in params.items() if case.params.get(name) is x}
        stored = case.aircraft.model.settings(forwarded)
        start = {name: x for name, x in case.start.values.items() if name not in stored}
        others = {name: x for name, x in case.params.items() if name not in forwarded}
        case = replace(case, start=replace(case.start, values=start), params=others)
        return SampledCases(key, case.as_arrays(), (*forwarded,), start[STATUS] == 0)
