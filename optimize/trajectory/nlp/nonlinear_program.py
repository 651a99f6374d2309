"""A partially separable nonlinear program: a sum of elements that each use a few variables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.optimize.trajectory.problem import Span, ends

_DIFFERENCE_STEP = 2e-3  # wide enough to span the small kinks that backlash causes


class ConstraintRows:
    """The constraints of one element, each as c = 0 or c ≤ 0 in its own units."""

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
                # An infinite bound is always met.
                self._append(name, jnp.where(jnp.isinf(end), -1.0, side * (value - end)), False)

    def _append(self, name: str, value: Any, is_equality: bool) -> None:
        self.values.append(jnp.ravel(jnp.asarray(value, float)))
        self.names += [name] * self.values[-1].size
        self.is_equality += [is_equality] * self.values[-1].size

    def array(self) -> jax.Array:
        return jnp.concatenate([jnp.zeros(0), *self.values])


@dataclass(frozen=True)
class ElementFamily:
    """Elements that share one function, which takes an element's variables and its index.

    An element's ``tied`` variables are subtracted from its first constraints. Their derivatives are
    known, so the function need not be differentiated with respect to them.
    """

    function: Callable[[jax.Array, jax.Array], tuple[Any, ConstraintRows]]
    indices: np.ndarray  # of the variables, with a row for each element
    tied: np.ndarray | None = None


class ElementDerivatives(NamedTuple):
    """The derivatives of one family's elements.

    Attributes:
        indices: each element's variables, including the tied ones.
        cost: the gradient of each element's cost.
        rows: the Jacobian of its constraints.
        hessian: the Hessian of its Lagrangian.
    """

    indices: np.ndarray
    cost: jax.Array
    rows: jax.Array
    hessian: jax.Array


class NonlinearProgram:
    """A nonlinear program whose variables, cost and constraints are scaled to about one.

    A nonsmooth program has kinks that hide its curvature, so it is differentiated by wide finite
    differences.
    """

    def __init__(
        self,
        families: Sequence[ElementFamily],
        guess: jax.Array,
        scales: jax.Array,
        is_nonsmooth: bool,
    ) -> None:
        self._families, self.scales, self.is_nonsmooth = families, scales, is_nonsmooth
        self._rows: list[ConstraintRows] = []
        for family in families:

            def record_rows(w: jax.Array, family: ElementFamily = family) -> None:
                self._rows.append(family.function(w, jnp.zeros((), int))[1])

            jax.eval_shape(record_rows, guess[family.indices[0]])
        counts = [len(family.indices) for family in families]
        self.names = np.array(
            [n for r, k in zip(self._rows, counts, strict=True) for n in r.names * k]
        )
        self.is_equality = np.array(
            [x for rows, k in zip(self._rows, counts, strict=True) for x in rows.is_equality * k],
            bool,
        )
        self._split_points = np.cumsum(
            [len(r.names) * k for r, k in zip(self._rows, counts, strict=True)]
        )[:-1]
        self.cost_scale, self.row_scales = jnp.ones(()), jnp.ones(len(self.names))

    def calibrate(self, derivatives: list[ElementDerivatives]) -> None:
        """Set the scales of the cost and the constraints from their derivatives.

        Take the derivatives a little away from the guess, where symmetry makes none of them zero.
        """
        size = abs(self.gradient(derivatives, jnp.zeros(len(self.names)))).sum()
        scales = []
        for family, rows, each in zip(self._families, self._rows, derivatives, strict=True):
            sizes = jnp.linalg.norm(each.rows, axis=2).max(axis=0)
            names = np.array(rows.names)
            sizes = jnp.where(names[:, None] == names, sizes, 0.0).max(axis=1, initial=0.0)
            if family.tied is not None:
                sizes = sizes.at[: family.tied.shape[1]].set(self.scales[family.tied[0]])
            scales.append(jnp.tile(sizes, len(family.indices)))
        self.cost_scale, self.row_scales = (
            jnp.where(jnp.isfinite(x) & (x > 0), x, 1.0) for x in (size, jnp.concatenate(scales))
        )

    def values(self, z: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Return the scaled cost and constraints at the scaled variables ``z``."""
        costs, rows, w = [], [], z * self.scales
        for family in self._families:
            cost, found = jax.vmap(_as_arrays(family))(w[family.indices], _element_indices(family))
            if family.tied is not None:
                found = found.at[:, : family.tied.shape[1]].add(-w[family.tied])
            costs.append(cost.sum())
            rows.append(found.ravel())
        return sum(costs) / self.cost_scale, jnp.concatenate(rows) / self.row_scales

    def derivatives(self, z: jax.Array, multipliers: jax.Array | None) -> list[ElementDerivatives]:
        """Return each family's derivatives. Without ``multipliers``, the Hessians are zero."""
        skips_hessian = multipliers is None or self.is_nonsmooth
        y = jnp.zeros(len(self.names)) if multipliers is None else multipliers
        found = []
        for family, weights, sizes in zip(
            self._families, *map(self._split, (y, self.row_scales)), strict=True
        ):

            def scaled(
                local: jax.Array,
                element: jax.Array,
                family: ElementFamily = family,
                sizes: Any = sizes,
            ) -> Any:
                w = local * self.scales[jnp.asarray(family.indices)[element]]
                cost, rows = _as_arrays(family)(w, element)
                return jnp.append(rows / sizes[element], cost / self.cost_scale)

            differentiate = (
                _central_differences
                if self.is_nonsmooth
                else _first_order
                if skips_hessian
                else _second_order
            )
            first, second = jax.vmap(lambda *x, f=scaled, d=differentiate: d(f, *x))(
                z[family.indices], _element_indices(family), weights
            )
            indices = family.indices
            if family.tied is not None:
                count = family.tied.shape[1]
                ties = (
                    -jnp.eye(first.shape[1], count) * self.scales[family.tied[0]] / sizes[0, :count]
                )
                first = jnp.concatenate(
                    [first, jnp.broadcast_to(ties, (len(first), *ties.shape))], 2
                )
                second = jnp.pad(second, ((0, 0), (0, count), (0, count)))
                indices = np.hstack([indices, family.tied])
            found.append(
                ElementDerivatives(
                    indices, first[:, -1], first[:, :-1], jnp.nan_to_num(second, posinf=0, neginf=0)
                )
            )
        return found

    def gradient(
        self, derivatives: list[ElementDerivatives], weights: jax.Array, with_cost: bool = True
    ) -> jax.Array:
        """Return the gradient of the cost plus the constraints times their ``weights``."""
        total = jnp.zeros_like(self.scales)
        for each, own in zip(derivatives, self._split(weights), strict=True):
            part = (each.rows * own[:, :, None]).sum(axis=1)
            total = total.at[each.indices].add(part + each.cost if with_cost else part)
        return total

    def constraint_changes(
        self, derivatives: list[ElementDerivatives], step: jax.Array
    ) -> jax.Array:
        """Return the first-order change of the constraints along ``step``."""
        parts = (
            (each.rows * step[each.indices][:, None]).sum(axis=2).ravel() for each in derivatives
        )
        return jnp.concatenate(list(parts))

    def newton_matrix(
        self, derivatives: list[ElementDerivatives], penalty_weights: jax.Array
    ) -> jax.Array:
        """Return H + Jᵀ·diag(``penalty_weights``)·J, for the Hessian H and the Jacobian J."""
        total = jnp.zeros((len(self.scales),) * 2)
        for each, own in zip(derivatives, self._split(penalty_weights), strict=True):
            block = each.hessian + jnp.einsum(
                "kri,krj->kij", each.rows * own[:, :, None], each.rows
            )
            total = total.at[each.indices[:, :, None], each.indices[:, None, :]].add(block)
        return total

    def _split(self, rows: jax.Array) -> list[jax.Array]:
        parts = zip(jnp.split(rows, self._split_points), self._families, strict=True)
        return [part.reshape(len(f.indices), len(part) // len(f.indices)) for part, f in parts]


def _as_arrays(family: ElementFamily) -> Callable[[jax.Array, Any], tuple[jax.Array, jax.Array]]:
    def evaluate(w: jax.Array, element: jax.Array) -> tuple[jax.Array, jax.Array]:
        cost, rows = family.function(w, element)
        return jnp.asarray(cost, float), rows.array()

    return evaluate


def _element_indices(family: ElementFamily) -> np.ndarray:
    return np.arange(len(family.indices))


def _first_order(function: Callable, z: jax.Array, element: jax.Array, _: Any) -> tuple[Any, Any]:
    return jax.jacfwd(function)(z, element), jnp.zeros((len(z),) * 2)


def _second_order(function: Callable, z: jax.Array, element: jax.Array, y: jax.Array) -> Any:
    def both(z: jax.Array) -> tuple[jax.Array, jax.Array]:
        values, vjp = jax.vjp(lambda z: function(z, element), z)
        return values, vjp(jnp.append(y, 1.0))[0]

    return jax.jacfwd(both)(z)


def _central_differences(
    function: Callable, z: jax.Array, element: jax.Array, _: Any
) -> tuple[Any, Any]:
    """Return the Jacobian by central differences, and a zero Hessian.

    One batch of flights gives every constraint's gradient. Reverse mode would need a pass for each.
    """
    probes = _DIFFERENCE_STEP * np.vstack([np.eye(len(z)), -np.eye(len(z))])
    up, down = jnp.split(jax.vmap(function, (0, None))(z + probes, element), 2)
    return jnp.nan_to_num((up - down).T / (2 * _DIFFERENCE_STEP), posinf=0, neginf=0), jnp.zeros(
        (len(z),) * 2
    )
