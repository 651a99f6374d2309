"""``Dispersions``, the joint distribution of a batch's cases, and ``Sample``, one case's draws."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxsim.graph.noise import stream_key
from jaxsim.montecarlo.designs import latin_scores, sobol_scores
from jaxsim.montecarlo.distributions import Distribution, GridAxis
from jaxsim.montecarlo.parts import in_chunks, joined
from jaxsim.parsers.errors import suggest

Sampling = Literal["random", "sobol", "latin-hypercube"]
MAX_CASES = 2**31 - 1
_CHUNK = 1024


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sample:
    """All that is random in one case, or in a batch of them. ``sample[name]`` is a drawn value.

    Attributes:
        values: the drawn values, by name.
        key: a JAX key for whatever else is random, such as turbulence.
        noise: the ``noise`` of a ``Case``. Only the search for rare events gives any.
    """

    values: dict[str, Any]
    key: Any
    noise: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        return self.values[name]


@dataclass(frozen=True, eq=False)
class Dispersions:
    """The joint distribution of the values that differ between cases.

    Calling it with a JAX key draws the values at random, so it can be the ``start`` of a ``Task``.

    Attributes:
        distributions: each value's distribution, by name.
        correlations: the correlation of each pair of names. It is that of their normal scores (a
            Gaussian copula), so each value keeps its own distribution.
        sampling: how the numbered cases are spread: at ``"random"``, by a scrambled ``"sobol"``
            sequence, or as a ``"latin-hypercube"``.
        seed: the seed of the numbered cases.
        size: the number of cases in one Latin hypercube. Later cases form further hypercubes.

    Raises:
        ValueError: if a correlation names an unknown value or a grid, or the correlations
            contradict each other.

    Example:
        >>> import numpy as np
        >>> from jaxsim.montecarlo import Dispersions, Normal, Weibull
        >>> both = {"weight": Normal(2300, 80), "wind": Weibull(12, 2)}
        >>> batch = Dispersions(both, sampling="sobol").cases(np.arange(1024))
        >>> round(float(batch["weight"].mean())), round(float(np.median(batch["wind"])))
        (2300, 10)
    """

    distributions: Mapping[str, Distribution]
    correlations: Mapping[tuple[str, str], float] = field(default_factory=dict)
    _: KW_ONLY
    sampling: Sampling = "random"
    seed: int = 0
    size: int = 1024

    def __post_init__(self) -> None:
        if self.sampling not in get_args(Sampling):
            known = ", ".join(get_args(Sampling))
            raise ValueError(f"sampling is {self.sampling!r}; expected one of {known}")
        if not (1 <= self.size <= MAX_CASES and self.grid_size <= MAX_CASES):
            raise ValueError(f"a hypercube or a grid has 1 to {MAX_CASES:,} cases")
        self._mixing  # noqa: B018 (it checks the correlations)

    def __call__(self, key: jax.Array) -> dict[str, jax.Array]:
        return self.draw(key).values

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is cached, because compiled functions can't be pickled."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def draw(self, key: jax.Array) -> Sample:
        """Draw one case at random, whatever the ``sampling``.

        Args:
            key: a JAX key.

        Returns:
            The case's values, with that key.
        """
        keys = {stream: stream_key(key, stream) for stream in self.streams}
        correlated = {self._stream(name) for pair in self.correlations for name in pair}
        scores = [jax.random.normal(keys[s]) if s in correlated else 0.0 for s in self.streams]
        mixed = self._values_at(jnp.array(scores)) if correlated else {}
        values = {
            name: mixed[name] if (s := self._stream(name)) in correlated else each.draw(keys[s])
            for name, each in self.distributions.items()
        }
        return Sample(values, key)

    def case(self, number: ArrayLike) -> Sample:
        """Draw a numbered case, which is the same in a batch of any size.

        Args:
            number: the case's number, from 0. It may be traced.

        Returns:
            The case's values and its key.
        """
        root, number = jax.random.key(self.seed), jnp.asarray(number).astype(np.uint32)
        key, design, count = jax.random.fold_in(root, number), stream_key(root, "design"), 0
        if self.sampling == "random" or not (count := len(self.streams)):
            values = self.draw(key).values
        elif self.sampling == "sobol":
            values = self._values_at(sobol_scores(number, count, self.seed, design))
        else:
            values = self._values_at(latin_scores(number, count, self.size, design))
        indices = {}
        for stream, length in reversed(self._axes.items()):
            number, indices[stream] = jnp.divmod(number, np.uint32(length))
        for name, each in self.distributions.items():
            if isinstance(each, GridAxis):
                values[name] = each.at_index(indices[self._stream(name)])
        return Sample(values, key)

    def cases(self, numbers: ArrayLike) -> Sample:
        """Draw a batch of numbered cases.

        Args:
            numbers: their numbers.

        Returns:
            A batch of NumPy arrays. Its keys are raw, as from ``jax.random.PRNGKey``.
        """
        return _in_chunks(self._cases, np.asarray(numbers, np.uint32))

    def at_scores(self, scores: ArrayLike, keys: np.ndarray) -> Sample:
        """Return the batch of cases that has these independent standard normal scores.

        Args:
            scores: a row for each case, and a column for each of the ``streams``.
            keys: a raw key for each case.

        Returns:
            A batch of NumPy arrays.
        """
        return Sample(_in_chunks(self._at_scores, np.asarray(scores)), keys)

    @cached_property
    def streams(self) -> list[str]:
        """The random streams, of which each case has one score each."""
        return list(dict.fromkeys(map(self._stream, self.distributions)))

    @property
    def groups(self) -> list[list[str]]:
        """The names, in groups that are independent of each other."""
        leader = {stream: stream for stream in self.streams}
        for first, second in self.correlations:
            old, new = leader[self._stream(second)], leader[self._stream(first)]
            leader = {stream: new if x == old else x for stream, x in leader.items()}
        found: dict[str, list[str]] = {}
        for name in self.distributions:
            found.setdefault(leader[self._stream(name)], []).append(name)
        return list(found.values())

    @property
    def grid_size(self) -> int:
        """The number of combinations of the grid's axes. It is 1 if there are none."""
        return math.prod(self._axes.values())

    def columns_of(self, names: list[str]) -> list[int]:
        """Return the columns of scores that determine one of the ``groups``.

        Args:
            names: the group.

        Returns:
            Indices into ``streams``.
        """
        return sorted({self.streams.index(self._stream(name)) for name in names})

    def _stream(self, name: str) -> str:
        return self.distributions[name].stream or name

    def _values_at(self, scores: jax.Array) -> dict[str, jax.Array]:
        # A matrix product would round differently for each size of batch.
        mixed = [
            sum(x * scores[j] for j, x in enumerate(row) if x) for row in self._mixing.tolist()
        ]
        by_stream = dict(zip(self.streams, mixed, strict=True))
        return {n: x.at_score(by_stream[self._stream(n)]) for n, x in self.distributions.items()}

    @cached_property
    def _cases(self) -> Any:
        def with_raw_key(number: jax.Array) -> Sample:
            sample = self.case(number)
            return Sample(sample.values, jax.random.key_data(sample.key))

        return jax.jit(jax.vmap(with_raw_key))

    @cached_property
    def _at_scores(self) -> Any:
        return jax.jit(jax.vmap(self._values_at))

    @property
    def _axes(self) -> dict[str, int]:
        items = self.distributions.items()
        return {self._stream(n): len(x.values) for n, x in items if isinstance(x, GridAxis)}

    @cached_property
    def _mixing(self) -> np.ndarray:
        """The Cholesky factor of the streams' correlation matrix."""
        matrix = np.eye(len(self.streams))
        for pair, coefficient in self.correlations.items():
            for name in pair:
                if name not in self.distributions:
                    raise ValueError(f"{name} isn't drawn{suggest(name, self.distributions)}")
                if isinstance(self.distributions[name], GridAxis):
                    raise ValueError(f"{name} is on a grid, so it can't be correlated")
            if len(columns := self.columns_of([*pair])) < 2 or matrix[*columns]:
                raise ValueError(f"{' and '.join(pair)} are tied to each other already")
            if not -1 < coefficient < 1:
                raise ValueError(f"a correlation lies between −1 and 1, found {coefficient:g}")
            matrix[*columns] = matrix[*columns[::-1]] = coefficient
        try:
            return np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            raise ValueError("no distribution has all of these correlations at once") from None


def _in_chunks(function: Callable[[np.ndarray], Any], rows: np.ndarray) -> Any:
    """Apply a function in chunks of one size, so that it compiles once and always rounds alike."""
    padded = rows if len(rows) else np.zeros((1, *rows.shape[1:]), rows.dtype)
    return joined([function(padded[i]) for i in in_chunks(len(padded), _CHUNK)], len(rows))
