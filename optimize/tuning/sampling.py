"""The numbered cases of a tuning run, and the choice of a few that stand for them all.

A batched trim takes most of the compile time, and its derivative would take several times as long.
So the trim is compiled once, separately from the flights, and differentiated by finite differences.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Case, Flight
from jaxsim.analysis.engaged import Engagement, engagement
from jaxsim.core.slots import STATUS
from jaxsim.dynamics.stiffness import refuse_coarse_step
from jaxsim.montecarlo.parts import in_chunks, joined, take
from jaxsim.optimize.parameter_space import Space

Fly = Callable[[dict[str, jax.Array], Any], Case | Flight]
KeyOf = Callable[[Any], Any]  # from a case's number to the second argument of ``fly``

_DIFFERENCE_STEP = 0.02  # as a fraction of the parameter
_MAX_HERDED = 2048  # rows; a plain random sample of half as many is exact enough
_QUICK_COMPILE = {"xla_backend_optimization_level": 0}  # the code around the trim hardly runs


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SampledCases:
    """A batch of sampled cases, with their random keys as plain data.

    Attributes:
        numbers: each case's number, which determines its key.
        case: the cases, without the ``forwarded`` parameters. It is None if ``fly`` returns a
            ``Flight``.
        engaged: what the cases' margins are measured from.
        forwarded: the parameters that ``fly`` passed unchanged to the case's ``params``.
        had_trim: whether each case has a trim with the original parameters. A case must not drop
            out of the score because of the new ones.
    """

    numbers: Any
    case: Case | None
    engaged: Engagement | None
    forwarded: tuple[str, ...] = field(metadata={"static": True})
    had_trim: Any


class CaseSampler:
    """Cases 0 to ``count`` − 1 of the user's ``fly``. ``values`` has a row for each case."""

    def __init__(self, fly: Fly, space: Space, key_of: KeyOf, count: int, chunk: int) -> None:
        self.fly, self.space, self.count, self.chunk = fly, space, count, chunk
        self.key_of = key_of
        self._key_kinds: list[Any] = []  # for each leaf of a case, its generator if it is a key
        self._sample = jax.jit(jax.vmap(self._sample_one), compiler_options=_QUICK_COMPILE)
        self.original = self._sampled(np.tile(space.original, (count, 1)), np.arange(count))
        self.case = self.original.case
        if self.case:
            refuse_coarse_step(self.case.start, self.case.aircraft.name, self.case.aircraft.dt)
        self._leaves = self._changed_leaves(np.ones(len(space.names), bool))

    def __call__(self, values: np.ndarray, numbers: np.ndarray) -> SampledCases:
        original = take(self.original, numbers)
        if not self._leaves or (values == self.space.original).all():
            return original
        return replace(self._sampled(values, numbers), had_trim=original.had_trim)

    def with_keys(self, case: Case) -> Case:
        """Return a sampled case as it can be flown, with its keys as JAX keys again."""
        leaves, structure = jax.tree.flatten(case)
        pairs = zip(leaves, self._key_kinds, strict=True)
        return jax.tree.unflatten(
            structure, [jax.random.wrap_key_data(x, impl=k) if k else x for x, k in pairs]
        )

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

    def sensitivities(self, values: np.ndarray, numbers: np.ndarray) -> dict[int, list[np.ndarray]]:
        """Return the derivatives of the ``dependent`` arrays, by the index of the parameter."""
        found = {}
        for index in self._influential:
            step = _DIFFERENCE_STEP * values * (np.arange(values.shape[1]) == index)
            up, down = (self._sampled(values + side * step, numbers) for side in (1, -1))
            is_known = up.had_trim & down.had_trim & (step[:, index] != 0)
            per_step = is_known / (2 * step[:, index] + ~is_known)
            changes = map(np.subtract, self.dependent(up), self.dependent(down))
            found[index] = [np.nan_to_num((change.T * per_step).T) for change in changes]
        return found

    @cached_property
    def _influential(self) -> list[int]:
        each = np.eye(len(self.space.names), dtype=bool) if self._leaves else ()
        return [index for index, is_changed in enumerate(each) if self._changed_leaves(is_changed)]

    def _changed_leaves(self, is_changed: np.ndarray) -> list[int]:
        """Return the indices of the case's leaves that depend on these parameters."""
        original, numbers = self.space.original, np.arange(min(self.chunk, self.count))
        factors = np.random.default_rng(0).uniform(0.5, 2, (len(numbers), len(original)))
        values = np.where(is_changed, np.where(original == 0, 0.1, original) * factors, original)
        old, new = take(self.case, numbers), self._sampled(values, numbers).case
        pairs = enumerate(zip(jax.tree.leaves(old), jax.tree.leaves(new), strict=True))
        return [i for i, (a, b) in pairs if a.dtype.kind == "f" and not np.array_equal(a, b, True)]

    def _sampled(self, values: np.ndarray, numbers: np.ndarray) -> SampledCases:
        chunks = in_chunks(len(numbers), self.chunk)
        return joined([self._sample(values[i], numbers[i]) for i in chunks], len(numbers))

    def _sample_one(self, values: jax.Array, number: jax.Array) -> SampledCases:
        params = self.space.named(values)
        case = self.fly(params, self.key_of(number))
        if not isinstance(case, Case):
            return SampledCases(number, None, None, (), False)
        forwarded = {name: x for name, x in params.items() if case.params.get(name) is x}
        stored = case.aircraft.model.settings(forwarded)
        start = {name: x for name, x in case.start.values.items() if name not in stored}
        others = {name: x for name, x in case.params.items() if name not in forwarded}
        case = replace(case, start=replace(case.start, values=start), params=others).as_arrays()
        leaves, structure = jax.tree.flatten(case)
        is_key = [jnp.issubdtype(jnp.result_type(x), jax.dtypes.prng_key) for x in leaves]
        self._key_kinds = [
            k and jax.random.key_impl(x) for x, k in zip(leaves, is_key, strict=True)
        ]
        plain = (jax.random.key_data(x) if k else x for x, k in zip(leaves, is_key, strict=True))
        return SampledCases(
            number,
            jax.tree.unflatten(structure, plain),
            engagement(case),
            (*forwarded,),
            start[STATUS] == 0,
        )


def standardised(arrays: Any, count: int) -> np.ndarray:
    """Return the arrays that differ between cases as columns of zero mean and unit variance."""
    columns = [x.reshape(count, -1)[:, -1:] for x in jax.tree.leaves(arrays)]
    table = np.nan_to_num(np.hstack([np.zeros((count, 0)), *columns]), posinf=0, neginf=0)
    table = table[:, table.std(axis=0) > 1e-5 * abs(table).max(axis=0)]
    return (table - table.mean(axis=0)) / table.std(axis=0)


def representative(features: np.ndarray, count: int) -> np.ndarray:
    """Return ``count`` rows whose distribution is like that of all rows, by kernel herding.

    Like a quasi-random design, they give a mean far more exactly than as many random rows.
    """
    if count >= len(features) or len(features) > _MAX_HERDED:
        return np.arange(min(count, len(features)))
    gram = features @ features.T / max(features.shape[1], 1)
    distances = np.diag(gram)[:, None] + np.diag(gram) - 2 * gram
    kernel, chosen = np.exp(-distances / 2) + gram, list[int]()
    target, total = kernel.mean(axis=1), np.zeros(len(kernel))
    for size in range(1, count + 1):
        error = (2 * total + np.diag(kernel)) / size - 2 * target
        error[chosen] = np.inf
        chosen.append(int(error.argmin()))
        total += kernel[chosen[-1]]
    return np.array(chosen)


def outermost(features: np.ndarray, count: int) -> np.ndarray:
    """Return ``count`` rows that are far from the middle and from each other."""
    distances, chosen = np.square(features).sum(axis=1), list[int]()
    for _ in range(min(count, len(features))):
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.square(features - features[chosen[-1]]).sum(axis=1))
        distances[chosen] = -1.0
    return np.array(chosen)
