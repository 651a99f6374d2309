"""A partially separable nonlinear program: a sum of elements that each use a few variables.

The solver sees the program as: minimise f(z), subject to c(z) = 0 and c(z) ≤ 0. The variables, the
cost and the constraints are scaled to about one. The equalities come first, and the bounds last.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.sparse import csr_array

from jaxsim.optimize.trajectory.nlp.banded import BorderedBand
from jaxsim.optimize.trajectory.nlp.elements import Arguments, Element, NonsmoothElement

SMOOTHING = 0.1  # the roughness's weight, which falls with the duality gap
_RELAXATION = 1e-9  # of the inequalities, so that one that is met exactly still has an interior


def members_of(tree: Any, members: np.ndarray) -> Any:
    """Select members from every array of a pytree, by their indices."""
    return jax.tree.map(lambda x: x.take(members, axis=-1), tree)


@dataclass(frozen=True)
class ElementFamily:
    """Elements that share one function. ``indices`` has a column of variables for each of them."""

    element: Element
    indices: np.ndarray
    is_equality: np.ndarray  # for each of an element's constraints


class Numbers(NamedTuple):
    """All that differs between the members. The bounds and scales are in the variables' units."""

    data: list[np.ndarray]  # for each family
    constants: np.ndarray
    low: np.ndarray
    high: np.ndarray
    scales: np.ndarray
    shares: np.ndarray  # each variable's weight in the length of a step
    value_scales: list[np.ndarray]  # for each family's constraints and cost


class Sparsity:
    """The structure that all members share.

    ``is_border`` marks the variables that many elements use. An element that joins two other
    variables more than ``reach`` apart puts the first of them in the border too. Each row of
    ``chains`` lists variables that should differ little from their neighbours.
    """

    def __init__(
        self,
        families: Sequence[ElementFamily],
        is_bounded: np.ndarray,
        is_border: np.ndarray,
        reach: int,
        chains: np.ndarray,
    ) -> None:
        self.families, self.size = families, len(is_border)
        self.is_nonsmooth = any(isinstance(f.element, NonsmoothElement) for f in families)
        rows, columns = np.hstack(
            [f.indices[np.array(f.element.pattern)].reshape(2, -1) for f in families]
        )
        is_far = (abs(rows - columns) > reach) & ~is_border[rows] & ~is_border[columns]
        is_border = is_border | np.isin(np.arange(self.size), np.minimum(rows, columns)[is_far])
        neighbours = np.stack([chains[:, :-1].ravel(), chains[:, 1:].ravel()])
        self.entries, self.neighbours = (rows, columns), neighbours
        self.chain_length = chains.shape[1]
        self.matrix = BorderedBand(
            np.append(rows, neighbours[0]), np.append(columns, neighbours[1]), is_border
        )
        pairs = np.arange(neighbours.shape[1])
        signs = np.repeat([1.0, -1.0], len(pairs)), (np.tile(pairs, 2), neighbours.ravel())
        self.differences = csr_array(signs, shape=(len(pairs), self.size))

        self.sides, self.bounded = np.nonzero(is_bounded)  # side 0 is the lower bound
        used = np.concatenate([*(f.indices.ravel() for f in families), self.bounded])
        ones = np.ones(len(used)), (used, np.arange(len(used)))
        self.gather = csr_array(ones, shape=(self.size, len(used)))
        is_equality = np.concatenate([f.is_equality.repeat(f.indices.shape[1]) for f in families])
        self.order = np.argsort(~is_equality, kind="stable")
        self.rank, self.equalities = np.argsort(self.order), int(is_equality.sum())
        self.general = len(is_equality)  # the number of constraints that aren't bounds

    def roughness(self, z: np.ndarray) -> np.ndarray:
        """Return half the sum of the neighbours' squared differences."""
        return ((self.differences @ z) ** 2).sum(axis=0) / 2

    def roughness_gradient(self, z: np.ndarray) -> np.ndarray:
        return self.differences.T @ (self.differences @ z)

    def split(self, rows: np.ndarray, cost: Any) -> list[np.ndarray]:
        """Arrange a number for each constraint, and one for the cost, as the families' values."""
        parts, first, count = [], 0, rows.shape[1]
        for family in self.families:
            part = np.empty((len(family.is_equality) + 1, family.indices.shape[1], count))
            last = first + part[:-1, :, 0].size
            part[:-1], part[-1] = rows[self.rank[first:last]].reshape(part[:-1].shape), cost
            parts.append(part)
            first = last
        return parts

    def joined(self, parts: Sequence[np.ndarray], bounds: np.ndarray) -> tuple[Any, np.ndarray]:
        """Return the cost and the constraints, from the families' values and the bounds'."""
        rows = np.vstack([x[:-1].reshape(-1, bounds.shape[1]) for x in parts])
        return sum(x[-1].sum(axis=0) for x in parts), np.vstack([rows[self.order], bounds])

    def summed(self, parts: Sequence[np.ndarray], bounds: np.ndarray) -> np.ndarray:
        """Sum, for each variable, what the elements and the bounds that use it contribute."""
        return self.gather @ np.vstack([*(x.reshape(-1, bounds.shape[1]) for x in parts), bounds])


@dataclass(frozen=True)
class NonlinearProgram:
    """A batch of programs of one structure.

    Attributes:
        signs: each bound's derivative: −1 or 1, or 0 for a member that lacks it.
        bounds: each bound's scaled value.
    """

    sparsity: Sparsity
    numbers: Numbers
    signs: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(
        cls,
        families: Sequence[ElementFamily],
        numbers: Numbers,
        is_border: np.ndarray,
        reach: int,
        chains: np.ndarray,
    ) -> "NonlinearProgram":
        limits = np.stack([numbers.low, numbers.high]) / numbers.scales
        is_bounded = np.isfinite(limits) & (numbers.low < numbers.high)
        sparsity = Sparsity(families, is_bounded.any(axis=2), is_border, reach, chains)
        chosen = sparsity.sides, sparsity.bounded
        signs = is_bounded[chosen] * (2.0 * sparsity.sides[:, None] - 1)
        ones = sparsity.split(np.ones((sparsity.general, signs.shape[1])), 1.0)
        bounds = np.where(signs, limits[chosen], 0.0)
        return cls(sparsity, numbers._replace(value_scales=ones), signs, bounds)

    def take(self, members: np.ndarray) -> "NonlinearProgram":
        return NonlinearProgram(
            self.sparsity, *members_of((self.numbers, self.signs, self.bounds), members)
        )

    @property
    def is_free(self) -> np.ndarray:
        return self.numbers.low < self.numbers.high

    @property
    def cost_scale(self) -> np.ndarray:
        return self.numbers.value_scales[0][-1, 0]

    def within_bounds(self, z: np.ndarray, margin: float = 0.0) -> np.ndarray:
        low, high = self.numbers.low / self.numbers.scales, self.numbers.high / self.numbers.scales
        inset = margin * np.minimum(1.0, 5 * (high - low)) if margin else 0.0
        return np.minimum(np.maximum(z, low + inset), high - inset)

    def off_bounds(self, z: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """Move the variables to at least these distances from each bound, where there is room."""
        sparsity, numbers, z = self.sparsity, self.numbers, z.copy()
        room = ((numbers.high - numbers.low) / numbers.scales)[sparsity.bounded]
        limits = self.bounds - self.signs * np.minimum(distances, room / 4)
        for side in (0, 1):
            own = sparsity.sides == side
            variables, signs = sparsity.bounded[own], self.signs[own]
            z[variables] -= signs * np.maximum(signs * (z[variables] - limits[own]), 0.0)
        return z

    def calibrated(self, z: np.ndarray, cost_scale: np.ndarray | None) -> "NonlinearProgram":
        """Scale the constraints, and the cost if it has no scale, by their derivatives at ``z``."""
        zeros = np.zeros((self.sparsity.general + len(self.signs), z.shape[1]))
        at = self.linearize(z, zeros, zeros, 1.0)
        if cost_scale is None:
            cost_scale = abs(at.gradient()).sum(axis=0)
        scales = []
        for family, jacobian in zip(self.sparsity.families, at.jacobians, strict=True):
            own = self.numbers.scales[family.indices]
            norms = np.sqrt(np.einsum("rdeb,rdeb,deb->reb", jacobian, jacobian, own**2))
            # A constraint's gradient may vanish at one element by chance.
            norms = np.fmax(norms, np.median(norms, axis=1, keepdims=True))
            norms[-1] = cost_scale
            scales.append(np.where(np.isfinite(norms) & (norms > 0), norms, 1.0))
        return replace(self, numbers=self.numbers._replace(value_scales=scales))

    def families_at(self, z: np.ndarray) -> Iterator[tuple[ElementFamily, Arguments, np.ndarray]]:
        """Yield each family, its arguments at ``z``, and its values' scales."""
        numbers, w = self.numbers, z * self.numbers.scales
        for family, data, scales in zip(
            self.sparsity.families, numbers.data, numbers.value_scales, strict=True
        ):
            yield family, Arguments(w[family.indices], data, numbers.constants[:, None]), scales

    def values(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the cost and the constraints."""
        sparsity = self.sparsity
        parts = [family.element.values(at) / scales for family, at, scales in self.families_at(z)]
        bounds = self.signs * (z[sparsity.bounded] - self.bounds) - (self.signs == 0)
        cost, rows = sparsity.joined(parts, bounds)
        rows[sparsity.equalities : sparsity.general] -= _RELAXATION
        return cost, rows

    def linearize(
        self, z: np.ndarray, multipliers: np.ndarray, weights: np.ndarray, cost_weight: Any
    ) -> "Linearization":
        """Return the derivatives at ``z``. The Newton matrix is H + Jᵀ·diag(``weights``)·J.

        H is the Hessian of the Lagrangian, in which the cost counts ``cost_weight`` times.
        """
        sparsity, jacobians, entries = self.sparsity, [], []
        for (family, at, scales), y, w in zip(
            self.families_at(z),
            sparsity.split(multipliers, cost_weight),
            sparsity.split(weights, 0.0),
            strict=True,
        ):
            own = self.numbers.scales[family.indices]
            jacobian, block = family.element.linearize(at, own, y / scales, w / scales**2)
            jacobians.append(jacobian)
            entries.append(block.reshape(-1, z.shape[1]))
        entries.append(np.zeros((sparsity.neighbours.shape[1], z.shape[1])))
        used = sparsity.gather[:, sparsity.gather.shape[1] - len(self.signs) :]
        diagonal = used @ (weights[sparsity.general :] * abs(self.signs))
        return Linearization(self, jacobians, np.vstack(entries), diagonal)


@dataclass(frozen=True)
class Linearization:
    """A program's derivatives at one point.

    Attributes:
        jacobians: each family's, in its own units.
        entries: those of the Newton matrix without the bounds' terms, in the variables' units.
        diagonal: the bounds' terms, scaled.
    """

    program: NonlinearProgram
    jacobians: list[np.ndarray]
    entries: np.ndarray
    diagonal: np.ndarray

    def gradient(self) -> np.ndarray:
        """Return the cost's gradient."""
        program = self.program
        total = program.sparsity.summed([x[-1] for x in self.jacobians], 0 * program.signs)
        return total * program.numbers.scales / program.cost_scale

    def times(self, step: np.ndarray) -> np.ndarray:
        """Return the constraints' Jacobian times ``step``."""
        program, sparsity, numbers = self.program, self.program.sparsity, self.program.numbers
        change = step * numbers.scales
        each = zip(sparsity.families, self.jacobians, numbers.value_scales, strict=True)
        parts = [np.einsum("rdeb,deb->reb", x, change[f.indices]) / size for f, x, size in each]
        return sparsity.joined(parts, program.signs * step[sparsity.bounded])[1]

    def transposed_times(self, rows: np.ndarray) -> np.ndarray:
        """Return the transpose of the constraints' Jacobian times ``rows``."""
        program, sparsity, numbers = self.program, self.program.sparsity, self.program.numbers
        each = zip(self.jacobians, sparsity.split(rows, 0.0), numbers.value_scales, strict=True)
        parts = [np.einsum("rdeb,reb->deb", x, own / size) for x, own, size in each]
        bounds = program.signs * rows[sparsity.general :] / numbers.scales[sparsity.bounded]
        return sparsity.summed(parts, bounds) * numbers.scales

    def add_hessian(self, hessian: np.ndarray) -> None:
        """Add a dense Hessian by the scaled variables. The program must have only one element."""
        (rows, columns), scales = self.program.sparsity.entries, self.program.numbers.scales
        self.entries[: len(rows)] += hessian[rows, columns] / scales[rows] / scales[columns]

    def add_smoothing(self, weight: np.ndarray | float) -> None:
        """Add the Hessian of the roughness, times ``weight``."""
        pairs = self.program.sparsity.neighbours
        self.entries[len(self.entries) - pairs.shape[1] :] -= weight / self.program.numbers.scales[
            pairs
        ].prod(axis=0)
        self.diagonal[:] += (
            np.bincount(pairs.ravel(), minlength=len(self.diagonal))[:, None] * weight
        )
