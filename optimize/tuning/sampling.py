"""Draws a batch of cases, each with its own numbers.

A batched trim is most of the time to compile, and its derivative would take several times that.
So it is compiled once, apart from the flights, and its slopes come from finite differences.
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

_PROBE = 0.02  # of a number


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Drawn:
    keys: jax.Array
    case: Case | None  # without the numbers that ``fly`` only handed on; None if it flies itself
    handed_on: tuple[str, ...] = field(metadata={"static": True})
    had_trim: Any  # with the original numbers: a case must not drop out because of the new ones


class Drawing:
    """``values`` have a row of numbers for each of the ``keys``."""

    def __init__(self, fly: Fly, space: Space, keys: jax.Array) -> None:
        self._fly, self._space = fly, space
        self._draw = jax.jit(jax.vmap(self._one))
        self._original = np.tile(space.original, (len(keys), 1))
        self.case = self._draw(self._original, keys).case
        if self.case:
            refuse_coarse_step(self.case.start, self.case.aircraft.name, self.case.aircraft.dt)

        factors = np.random.default_rng(0).uniform(0.5, 2, self._original.shape)
        other = np.where(self._original == 0, 0.1, self._original) * factors
        moved = [
            self._moved(np.where(is_own, other, self._original), keys)
            for is_own in np.eye(len(space.names), dtype=bool)
        ]
        self._numbers = [place for place, leaves in enumerate(moved) if leaves]  # that move a case
        self._leaves = sorted(set().union(*moved))

    def __call__(self, values: np.ndarray, keys: jax.Array) -> Drawn:
        drawn = self._draw(values, keys)
        if not self._leaves:
            return drawn
        return replace(drawn, had_trim=self._draw(self._original, keys).had_trim)

    def again(self, values: jax.Array, drawn: Drawn) -> Drawn:
        """The same cases with other numbers, within JAX's transforms."""
        if not self._leaves:
            return drawn
        return replace(jax.vmap(self._one)(values, drawn.keys), had_trim=drawn.had_trim)

    def moving(self, drawn: Drawn) -> list[Any]:
        """The arrays of the cases that depend on the numbers."""
        leaves = jax.tree.leaves(drawn.case)
        return [leaves[place] for place in self._leaves]

    def with_moving(self, drawn: Drawn, moving: list[Any]) -> Drawn:
        leaves, structure = jax.tree.flatten(drawn.case)
        for place, leaf in zip(self._leaves, moving, strict=True):
            leaves[place] = leaf
        return replace(drawn, case=jax.tree.unflatten(structure, leaves))

    def slopes(self, values: np.ndarray, keys: jax.Array, by_moving: list[Any]) -> np.ndarray:
        """From slopes by the ``moving`` arrays to slopes by the numbers."""
        found = np.zeros(values.shape)
        for place in self._numbers:
            step = _PROBE * values * (np.arange(values.shape[1]) == place)
            up, down = (self._draw(values + side * step, keys) for side in (1, -1))
            for slope, high, low in zip(by_moving, self.moving(up), self.moving(down), strict=True):
                change = np.asarray(high, float) - np.asarray(low, float)
                change = np.where(change == 0, 0.0, change * np.asarray(slope))
                found[:, place] += change.reshape(len(values), -1).sum(axis=1)
            is_known = np.asarray(up.had_trim) & np.asarray(down.had_trim) & (step[:, place] != 0)
            found[:, place] = np.where(
                is_known, found[:, place] / (2 * step[:, place] + ~is_known), 0
            )
        return found

    def _moved(self, values: np.ndarray, keys: jax.Array) -> list[int]:
        pairs = zip(*map(jax.tree.leaves, (self.case, self._draw(values, keys).case)), strict=True)
        return [
            place
            for place, (old, new) in enumerate(pairs)
            if jnp.issubdtype(old.dtype, jnp.floating) and not np.array_equal(old, new, True)
        ]

    def _one(self, values: jax.Array, key: jax.Array) -> Drawn:
        params = self._space.named(values)
        case = self._fly(params, jax.random.split(key)[0])
        if not isinstance(case, Case):
            return Drawn(key, None, (), False)
        handed_on = {name: x for name, x in params.items() if case.params.get(name) is x}
        stored = case.aircraft.model.settings(handed_on)
        start = {name: x for name, x in case.start.values.items() if name not in stored}
        others = {name: x for name, x in case.params.items() if name not in handed_on}
        case = replace(case, start=replace(case.start, values=start), params=others)
        return Drawn(key, case.as_arrays(), (*handed_on,), start[STATUS] == 0)
