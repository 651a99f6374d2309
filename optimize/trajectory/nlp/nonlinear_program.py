"""A nonlinear program as a sum of small elements, each of a few of the variables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.optimize.trajectory.problem import Span, ends

_PROBE = 2e-3  # wide enough to reach across a backlash's ripples


class Rows:
    """Gathers an element's constraints, each as c = 0 or c ≤ 0 in its own units."""

    def __init__(self) -> None:
        self.values: list[jax.Array] = []
        self.names: list[str] = []
        self.is_equality: list[bool] = []

    def add(self, name: str, value: Any, span: Span) -> None:
        low, high = ends(span)
        if low is high and low is not None:
            self._append(name, value - low, True)
            return
        for side, end in ((-1, low), (1, high)):
            if end is not None:
                # An end at infinity is always met.
                self._append(name, jnp.where(jnp.isinf(end), -1.0, side * (value - end)), False)

    def _append(self, name: str, value: Any, is_equality: bool) -> None:
        self.values.append(jnp.ravel(jnp.asarray(value, float)))
        self.names += [name] * self.values[-1].size
        self.is_equality += [is_equality] * self.values[-1].size

    def array(self) -> jax.Array:
        return jnp.concatenate([jnp.zeros(0), *self.values])


@dataclass(frozen=True)
class Family:
    """Elements of one form. ``function`` takes an element's variables and its number.

    The ``tied`` variables of each are subtracted from its first constraints, so that nothing needs
    differentiating by them.
    """

    function: Callable[[jax.Array, jax.Array], tuple[Any, Rows]]
    places: np.ndarray  # a row for each element
    tied: np.ndarray | None = None


class Slopes(NamedTuple):
    """Of one family's elements. ``places`` include the tied ones."""

    places: np.ndarray
    cost: jax.Array
    rows: jax.Array
    curvature: jax.Array  # of the Lagrangian


class NonlinearProgram:
    """It works in scaled variables, costs and constraints, each of about the size of one.

    A ``rough`` one has kinks that hide its curvature, and gets wide finite differences.
    """

    def __init__(
        self, families: Sequence[Family], guess: jax.Array, scales: jax.Array, is_rough: bool
    ) -> None:
        self._families, self.scales, self.is_rough = families, scales, is_rough
        self._rows: list[Rows] = []
        for family in families:

            def note(w: jax.Array, family: Family = family) -> None:
                self._rows.append(family.function(w, jnp.zeros((), int))[1])

            jax.eval_shape(note, guess[family.places[0]])
        counts = [len(family.places) for family in families]
        self.names = np.array(
            [n for r, k in zip(self._rows, counts, strict=True) for n in r.names * k]
        )
        self.is_equality = np.array(
            [x for rows, k in zip(self._rows, counts, strict=True) for x in rows.is_equality * k],
            bool,
        )
        self._cuts = np.cumsum([len(r.names) * k for r, k in zip(self._rows, counts, strict=True)])[
            :-1
        ]
        self.cost_scale, self.row_scales = jnp.ones(()), jnp.ones(len(self.names))

    def calibrate(self, slopes: list[Slopes]) -> None:
        """By the slopes at a point off the guess, where symmetry hides none of them."""
        size = abs(self.gradient(slopes, jnp.zeros(len(self.names)))).sum()
        scales = []
        for family, rows, each in zip(self._families, self._rows, slopes, strict=True):
            sizes = jnp.linalg.norm(each.rows, axis=2).max(axis=0)
            names = np.array(rows.names)
            sizes = jnp.where(names[:, None] == names, sizes, 0.0).max(axis=1, initial=0.0)
            if family.tied is not None:
                sizes = sizes.at[: family.tied.shape[1]].set(self.scales[family.tied[0]])
            scales.append(jnp.tile(sizes, len(family.places)))
        self.cost_scale, self.row_scales = (
            jnp.where(jnp.isfinite(x) & (x > 0), x, 1.0) for x in (size, jnp.concatenate(scales))
        )

    def values(self, z: jax.Array) -> tuple[jax.Array, jax.Array]:
        costs, rows, w = [], [], z * self.scales
        for family in self._families:
            cost, found = jax.vmap(_as_arrays(family))(w[family.places], _numbers(family))
            if family.tied is not None:
                found = found.at[:, : family.tied.shape[1]].add(-w[family.tied])
            costs.append(cost.sum())
            rows.append(found.ravel())
        return sum(costs) / self.cost_scale, jnp.concatenate(rows) / self.row_scales

    def slopes(self, z: jax.Array, multipliers: jax.Array | None) -> list[Slopes]:
        """Without ``multipliers``, there is no curvature."""
        is_flat = multipliers is None or self.is_rough
        y = jnp.zeros(len(self.names)) if multipliers is None else multipliers
        found = []
        for family, weights, sizes in zip(
            self._families, *map(self._split, (y, self.row_scales)), strict=True
        ):

            def scaled(
                local: jax.Array, number: jax.Array, family: Family = family, sizes: Any = sizes
            ) -> Any:
                w = local * self.scales[jnp.asarray(family.places)[number]]
                cost, rows = _as_arrays(family)(w, number)
                return jnp.append(rows / sizes[number], cost / self.cost_scale)

            differentiate = (
                _by_differences if self.is_rough else _to_first if is_flat else _to_second
            )
            first, second = jax.vmap(lambda *x, f=scaled, d=differentiate: d(f, *x))(
                z[family.places], _numbers(family), weights
            )
            places = family.places
            if family.tied is not None:
                count = family.tied.shape[1]
                ties = (
                    -jnp.eye(first.shape[1], count) * self.scales[family.tied[0]] / sizes[0, :count]
                )
                first = jnp.concatenate(
                    [first, jnp.broadcast_to(ties, (len(first), *ties.shape))], 2
                )
                second = jnp.pad(second, ((0, 0), (0, count), (0, count)))
                places = np.hstack([places, family.tied])
            found.append(
                Slopes(
                    places, first[:, -1], first[:, :-1], jnp.nan_to_num(second, posinf=0, neginf=0)
                )
            )
        return found

    def gradient(
        self, slopes: list[Slopes], weights: jax.Array, with_cost: bool = True
    ) -> jax.Array:
        """Of the cost, plus the constraints times their ``weights``."""
        total = jnp.zeros_like(self.scales)
        for each, own in zip(slopes, self._split(weights), strict=True):
            part = (each.rows * own[:, :, None]).sum(axis=1)
            total = total.at[each.places].add(part + each.cost if with_cost else part)
        return total

    def changes(self, slopes: list[Slopes], step: jax.Array) -> jax.Array:
        """Of the constraints, to first order."""
        parts = ((each.rows * step[each.places][:, None]).sum(axis=2).ravel() for each in slopes)
        return jnp.concatenate(list(parts))

    def matrix(self, slopes: list[Slopes], stiffness: jax.Array) -> jax.Array:
        """The curvature, with a spring of that stiffness on each constraint."""
        total = jnp.zeros((len(self.scales),) * 2)
        for each, own in zip(slopes, self._split(stiffness), strict=True):
            block = each.curvature + jnp.einsum(
                "kri,krj->kij", each.rows * own[:, :, None], each.rows
            )
            total = total.at[each.places[:, :, None], each.places[:, None, :]].add(block)
        return total

    def _split(self, rows: jax.Array) -> list[jax.Array]:
        parts = zip(jnp.split(rows, self._cuts), self._families, strict=True)
        return [part.reshape(len(f.places), len(part) // len(f.places)) for part, f in parts]


def _as_arrays(family: Family) -> Callable[[jax.Array, Any], tuple[jax.Array, jax.Array]]:
    def evaluate(w: jax.Array, number: jax.Array) -> tuple[jax.Array, jax.Array]:
        cost, rows = family.function(w, number)
        return jnp.asarray(cost, float), rows.array()

    return evaluate


def _numbers(family: Family) -> np.ndarray:
    return np.arange(len(family.places))


def _to_first(function: Callable, z: jax.Array, number: jax.Array, _: Any) -> tuple[Any, Any]:
    return jax.jacfwd(function)(z, number), jnp.zeros((len(z),) * 2)


def _to_second(function: Callable, z: jax.Array, number: jax.Array, y: jax.Array) -> Any:
    def both(z: jax.Array) -> tuple[jax.Array, jax.Array]:
        values, pull_back = jax.vjp(lambda z: function(z, number), z)
        return values, pull_back(jnp.append(y, 1.0))[0]

    return jax.jacfwd(both)(z)


def _by_differences(function: Callable, z: jax.Array, number: jax.Array, _: Any) -> tuple[Any, Any]:
    """One batch of flights gives every constraint's slopes; reverse mode would take one each."""
    probes = _PROBE * np.vstack([np.eye(len(z)), -np.eye(len(z))])
    up, down = jnp.split(jax.vmap(function, (0, None))(z + probes, number), 2)
    return jnp.nan_to_num((up - down).T / (2 * _PROBE), posinf=0, neginf=0), jnp.zeros(
        (len(z),) * 2
    )
