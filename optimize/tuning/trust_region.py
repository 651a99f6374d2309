"""The default optimiser: sequential quadratic programming in a trust region, as an optax rule.

Each step minimises a quasi-Newton model of the cost, plus an exact penalty on the linearised hard
goals. This is Fletcher's Sℓ1QP method (Nocedal and Wright, Numerical Optimization, section 18.5).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import optax

_TRIED_RADII = np.array([2.0, 1.0, 0.4, 0.15])  # as multiples of the last successful step
_MAX_RADIUS = 1.0
_LONG_STEP = 0.3  # is always tried, as a short step's gain can be lost in a limit cycle's noise
_MIN_CURVATURE = 0.003  # as a fraction of the cost


class Criterion(NamedTuple):
    """A part of the objective that depends on the largest t of some smooth functions.

    It adds weight·t², and penalty·(t − limit) where t is above the limit.
    """

    rows: np.ndarray
    jacobian: np.ndarray
    weight: float = 0.0
    limit: float = 1.0
    penalty: float = 0.0

    @property
    def top(self) -> float:
        return float(self.rows.max(initial=-1.0))

    @property
    def top_gradient(self) -> Any:
        return self.jacobian[self.rows.argmax()] if len(self.rows) else 0.0

    @property
    def soft(self) -> float:
        return self.weight * max(self.top, 0.0) ** 2

    @property
    def hard(self) -> float:
        return self.penalty * max(self.top - self.limit, 0.0)


@dataclass(frozen=True)
class LocalModel:
    """The objective near one point."""

    cost: float  # the flights' own cost
    gradient: np.ndarray
    criteria: Sequence[Criterion]
    curvature: np.ndarray  # the diagonal of the Hessian of ``smooth``
    scale: float  # the size of the cost

    @property
    def smooth(self) -> float:
        """The cost with the soft goals."""
        return self.cost + sum(each.soft for each in self.criteria)

    @property
    def smooth_gradient(self) -> np.ndarray:
        slopes = (2 * c.weight * max(c.top, 0.0) * c.top_gradient for c in self.criteria)
        return self.gradient + sum(slopes)


class Trials(Protocol):
    """The flights of proposed steps."""

    def best_of(self, steps: np.ndarray) -> int | None:
        """Return the index of the best step, or None if none beats every earlier one."""

    def was_cheap(self, index: int) -> bool:
        """Return whether that step of the last call would be best, but for its penalties."""

    def tops(self, index: int) -> Sequence[float]:
        """Return each criterion's value after that step."""


class TrustRegionState(NamedTuple):
    radius: Any
    hessian: Any  # all zero before the first step
    last_point: Any
    last_gradient: Any


def trust_region(radius: float) -> optax.GradientTransformationExtraArgs:
    """Return the optimiser, with this first radius. It runs in NumPy, outside ``jit``.

    Its ``update`` takes a ``LocalModel`` as ``model``, the lowest and highest steps as ``bounds``,
    and ``trials``, which flies the steps that it proposes.
    """

    def init(params: Any) -> TrustRegionState:
        size = len(params)
        return TrustRegionState(np.array(radius), np.zeros((size, size)), *np.zeros((2, size)))

    def update(
        grad: Any,
        state: Any,
        params: Any,
        *,
        model: LocalModel,
        bounds: np.ndarray,
        trials: Trials,
        **_: Any,
    ) -> tuple[Any, TrustRegionState]:
        point, gradient = np.array([*params.values()]), model.smooth_gradient
        hessian = np.diag(np.maximum(model.curvature, _MIN_CURVATURE * model.scale))
        if state.hessian.any():
            changes = point - state.last_point, gradient - state.last_gradient
            hessian = _bfgs(state.hessian, *changes)
            hessian = hessian + np.diag(np.maximum(model.curvature - np.diag(hessian), 0.0))
        radii = np.minimum(state.radius * _TRIED_RADII, _MAX_RADIUS * _TRIED_RADII)
        radii[0] = max(radii[0], _LONG_STEP)
        steps = np.array([_solve(model, hessian, bounds.clip(-size, size)) for size in radii])
        best = trials.best_of(steps)
        step = np.zeros(len(point)) if best is None else steps[best]
        # A hard goal that curves spoils the longer steps. Knowing its error, they can avoid it.
        if spoilt := [
            i for i in range(len(steps) if best is None else best) if trials.was_cheap(i)
        ]:
            models = (_corrected(model, steps[i], trials.tops(i)) for i in spoilt)
            limits = (bounds.clip(-radii[i], radii[i]) for i in spoilt)
            steps = np.array([_solve(m, hessian, b) for m, b in zip(models, limits, strict=True)])
            if (better := trials.best_of(steps)) is not None:
                best, step = spoilt[better], steps[better]
        # A cliff that no gradient shows spoils every step. So try holding each parameter in turn.
        # From a point that misses a hard goal, a shorter step or a stricter penalty does better.
        if spoilt and best is None and not any(each.hard for each in model.criteria):
            region = bounds.clip(-radii[spoilt[0]], radii[spoilt[0]])
            keeps = 1 - np.eye(len(point))[steps[0] != 0]
            steps = np.array([_solve(model, hessian, region * keep) for keep in keeps])
            if len(steps) and (better := trials.best_of(steps)) is not None:
                best, step = spoilt[0], steps[better]
        if best is None:  # the model misleads, so its history is dropped
            size, hessian = radii[-1] * _TRIED_RADII[-2], 0 * hessian
        else:
            size = max(abs(step).max(), 0.5 * radii[best])
        updates = dict(zip(params, step, strict=True))
        return updates, TrustRegionState(np.array(size), hessian, point, gradient)

    return optax.GradientTransformationExtraArgs(init, update)


def _corrected(model: LocalModel, step: np.ndarray, tops: Sequence[float]) -> LocalModel:
    """Shift each criterion by its error after a step: the second-order correction."""
    criteria = [
        each._replace(rows=each.rows + top - (each.rows + each.jacobian @ step).max(initial=-1.0))
        if each.penalty and not each.weight
        else each
        for each, top in zip(model.criteria, tops, strict=True)
    ]
    return replace(model, criteria=criteria)


def _bfgs(hessian: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Update the Hessian, with Powell's damping to keep it positive definite."""
    predicted = hessian @ step
    if (curvature := step @ predicted) <= 0:
        return hessian
    if step @ change < 0.2 * curvature:
        change = predicted + (change - predicted) * (0.8 * curvature / (curvature - step @ change))
    return (
        hessian
        - np.outer(predicted, predicted) / curvature
        + np.outer(change, change) / (step @ change)
    )


def _solve(model: LocalModel, hessian: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return the step that minimises the model.

    Each criterion's change is a variable too, which is at least the change of each of its rows.
    """
    size, pieces = len(hessian), []  # each piece has a criterion, its cost and its lower bound
    for each in (each for each in model.criteria if len(each.rows)):
        pieces += [(each, 2 * each.weight * max(each.top, 0.0), 0.0)] if each.weight else []
        pieces += [(each, each.penalty, each.limit)] if each.penalty else []
    unit = np.eye(size + len(pieces))
    matrix, lowest = [unit[:size], -unit[:size]], [bounds[0], -bounds[1]]
    for own, (each, _, floor) in zip(unit[size:], pieces, strict=True):
        matrix += [own[None], own - each.jacobian @ unit[:size]]
        lowest += [np.append(floor, each.rows) - max(each.top, floor)]
    quadratic = _MIN_CURVATURE * unit
    quadratic[:size, :size] = hessian / model.scale + 1e-6 * np.eye(size)
    linear = np.concatenate([model.gradient, [cost for _, cost, _ in pieces]]) / model.scale
    found = _quadratic_programme(quadratic, linear, np.vstack(matrix), np.concatenate(lowest))
    return np.nan_to_num(found[:size]).clip(*bounds)


def _quadratic_programme(
    hessian: np.ndarray, linear: np.ndarray, matrix: np.ndarray, lowest: np.ndarray
) -> np.ndarray:
    """Minimise ½·vᵀ·hessian·v + linear·v, subject to matrix·v ≥ lowest.

    It becomes a least-distance problem, whose dual is non-negative least squares (Lawson and
    Hanson, Solving Least Squares Problems, chapter 23).
    """
    from scipy.optimize import nnls

    curvatures, axes = np.linalg.eigh(hessian)
    whitening = axes / np.sqrt(np.maximum(curvatures, 1e-6))
    free = -whitening @ (linear @ whitening)
    size = np.linalg.norm(linear @ whitening) + 1.0  # a distance near 1 keeps the dual accurate
    dual = np.vstack([(matrix @ whitening).T, (lowest - matrix @ free) / size])
    dual /= np.linalg.norm(dual, axis=0)
    target = np.eye(len(dual))[-1]
    residual = dual @ nnls(dual, target, maxiter=100 * len(matrix))[0] - target
    return free - whitening @ residual[:-1] * (size / residual[-1])
