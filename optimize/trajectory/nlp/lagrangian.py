"""An augmented Lagrangian solver, with damped Newton steps and optax's line search.

A log barrier keeps the variables within their bounds at every iterate. Each inequality's slack has
a barrier too, and is eliminated in closed form, which leaves a smooth penalty. Whenever the
augmented Lagrangian is near its minimum, the multipliers are updated. Then the barrier parameter
falls or, if the constraint residual fell too slowly, the penalty rises.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.scipy.linalg import cho_solve

from jaxsim.optimize.trajectory.nlp.nonlinear_program import ElementDerivatives, NonlinearProgram

_INITIAL_GAP, _GAP_FACTOR = 0.3, 0.1  # the duality gap: the barrier's bias on the scaled cost
_INITIAL_PENALTY, _MAX_PENALTY = 1e5, 1e11
# A nonsmooth program has no dynamics constraints, and a high penalty would magnify its kinks.
_INITIAL_NONSMOOTH_PENALTY = 1e3
_MIN_DAMPING, _MAX_DAMPING = 1e-10, 1e12
_FRACTION_TO_BOUNDARY = 0.99  # how much of the distance to a bound one step may cover
_CORRECTIONS = 4  # second-order corrections for each trial step
_MAX_RESIDUAL = 3e-4  # a constraint residual that grows beyond this doubles the penalty
_MAX_STEP = 1.0
_SMOOTHING = 0.05  # the weight of the controls' roughness penalty, which falls with the gap
_INITIAL_CURVATURE = 0.02  # the diagonal of a nonsmooth program's first BFGS matrix


class Verdict(IntEnum):
    """The reason that ``solve`` stopped.

    Attributes:
        CONVERGED: the path is locally optimal and meets the constraints.
        INFEASIBLE: no path near this one meets the constraints.
        UNFINISHED: the solver reached its iteration limit.
        NOT_FINITE: the guess gives NaN or infinity, or an aircraft that stops.
        INACCURATE: the solver converged, but the grid is too coarse for the dynamics.
    """

    CONVERGED = 0
    INFEASIBLE = 1
    UNFINISHED = 2
    NOT_FINITE = 3
    INACCURATE = 4


class Iterate(NamedTuple):
    """The solver's state.

    Attributes:
        z: the scaled variables.
        bound_multipliers: the multipliers of the lower and the upper bounds.
        multipliers: the constraints' multipliers in the augmented Lagrangian.
        estimates: estimates of the optimal multipliers, which are updated at every step.
        penalty: the penalty parameter.
        gap: the duality gap, which is the barrier parameter times the number of barrier terms.
        damping: the regularisation that is added to the Newton matrix.
        residual: the constraint residual when the multipliers were last updated.
        iteration: the number of steps taken.
        verdict: a ``Verdict``, as an integer.
        bfgs: for a nonsmooth program, the BFGS matrix, and the previous point and its derivatives.
    """

    z: jax.Array
    bound_multipliers: jax.Array
    multipliers: jax.Array
    estimates: jax.Array
    penalty: jax.Array
    gap: jax.Array
    damping: jax.Array
    residual: jax.Array
    iteration: jax.Array
    verdict: jax.Array
    bfgs: Any


class _Penalties(NamedTuple):
    """The constraints' part of the merit function, its gradient by constraint, and the slacks."""

    total: jax.Array
    gradient: jax.Array
    slacks: jax.Array


class NlpSolver:
    """The solver of one ``NonlinearProgram``, within the scaled bounds ``low`` and ``high``.

    ``controls`` holds the indices of the control variables, with a row for each node.
    """

    def __init__(
        self,
        program: NonlinearProgram,
        low: jax.Array,
        high: jax.Array,
        controls: np.ndarray,
        tolerance: float,
        iterations: int,
    ) -> None:
        self._controls = controls
        self._program, self._tolerance, self._iterations = program, tolerance, iterations
        self._bounds, self._is_free = jnp.stack([low, high]), low < high
        self._is_bounded = jnp.isfinite(self._bounds) & self._is_free
        self._barrier_count = self._is_bounded.sum() + (~program.is_equality).sum() + 1.0

    def to_interior(self, z: jax.Array) -> jax.Array:
        """Return ``z``, moved strictly inside its bounds."""
        low, high = self._bounds
        margin = jnp.minimum(0.01, 0.05 * (high - low))
        return jnp.clip(z, low + margin, high - margin)

    def solve(self, z: jax.Array, progress: Callable[[int], None] | None = None) -> Iterate:
        """Iterate from ``z`` until there is a verdict or the iteration limit is reached."""

        def iterate(state: Iterate) -> Iterate:
            if progress:
                jax.debug.callback(lambda count: progress(int(count)), state.iteration)
            return self._iterate(state)

        program, zero = self._program, jnp.zeros(len(self._program.names))
        bfgs = None
        if program.is_nonsmooth:
            blank = jax.eval_shape(lambda: _arrays(program.derivatives(z, None)))
            bfgs = _INITIAL_CURVATURE * jnp.eye(len(z)), z, optax.tree.zeros_like(blank)
        barrier = self._is_bounded * _INITIAL_GAP / self._barrier_count
        first = Iterate(
            z=z,
            bound_multipliers=barrier / self._bound_distance(z),
            multipliers=zero,
            estimates=zero,
            penalty=jnp.array(
                _INITIAL_NONSMOOTH_PENALTY if program.is_nonsmooth else _INITIAL_PENALTY
            ),
            gap=jnp.array(_INITIAL_GAP),
            damping=jnp.array(10.0),
            residual=jnp.array(jnp.inf),
            iteration=jnp.array(0),
            verdict=jnp.array(Verdict.UNFINISHED.value),
            bfgs=bfgs,
        )
        return lax.while_loop(
            lambda state: (
                (state.verdict == Verdict.UNFINISHED.value) & (state.iteration < self._iterations)
            ),
            iterate,
            first,
        )

    def _bound_distance(self, z: jax.Array) -> jax.Array:
        """Return each variable's distance from its lower and upper bounds, or 1 if it has none."""
        return jnp.where(self._is_bounded, (z - self._bounds) * jnp.array([[1.0], [-1.0]]), 1.0)

    def _penalties(self, state: Iterate, rows: jax.Array) -> _Penalties:
        barrier, shifted = state.gap / self._barrier_count, rows + state.multipliers / state.penalty
        product = barrier / state.penalty  # the slack times the remaining excess
        larger = (jnp.sqrt(shifted**2 + 4 * product) + abs(shifted)) / 2
        slacks = jnp.where(shifted < 0, larger, product / larger)
        is_equality = self._program.is_equality
        excess = jnp.where(is_equality, shifted, product / slacks)
        totals = state.penalty / 2 * (excess**2 - (state.multipliers / state.penalty) ** 2)
        totals -= jnp.where(is_equality, 0.0, barrier * jnp.log(slacks))
        return _Penalties(totals.sum(), state.penalty * excess, jnp.where(is_equality, 0.0, slacks))

    def _merit(self, state: Iterate, z: jax.Array, cost: jax.Array, rows: jax.Array) -> jax.Array:
        barrier = state.gap / self._barrier_count * jnp.log(self._bound_distance(z)).sum()
        return cost + self._penalties(state, rows).total - barrier + self._roughness(state, z)

    def _roughness(self, state: Iterate, z: jax.Array) -> jax.Array:
        """Return a penalty on the controls' changes between nodes, which keeps early steps smooth.

        Without it, neighbouring nodes of an angle may settle whole revolutions apart.
        """
        changes = jnp.diff(z[self._controls], axis=0)
        return _SMOOTHING * state.gap * len(changes) * (changes**2).sum()

    def _add_roughness_hessian(self, matrix: jax.Array, weight: jax.Array) -> jax.Array:
        """Add the Hessian of a quadratic penalty on each control's changes between nodes."""
        pairs = np.stack([self._controls[:-1].ravel(), self._controls[1:].ravel()], axis=1)
        block = weight * np.array([[1, -1], [-1, 1]])
        return matrix.at[pairs[:, :, None], pairs[:, None, :]].add(block)

    def _iterate(self, state: Iterate) -> Iterate:
        """Take one Newton step, and update the multipliers if the merit is near its minimum."""
        program = self._program
        barrier = state.gap / self._barrier_count
        distance = self._bound_distance(state.z)
        (cost, rows) = program.values(state.z)
        derivatives = program.derivatives(state.z, state.estimates)
        merit, penalties = self._merit(state, state.z, cost, rows), self._penalties(state, rows)
        inward = self._is_bounded * jnp.array([[1.0], [-1.0]])
        gradient = program.gradient(derivatives, penalties.gradient)
        gradient -= barrier * (inward / distance).sum(0)
        gradient = (gradient + jax.grad(self._roughness, 1)(state, state.z)) * self._is_free

        # Just after the barrier parameter falls, the estimates still hold an active multiplier.
        active = jnp.maximum(state.estimates, penalties.gradient)
        weights = 1 / (
            1 / state.penalty + jnp.where(program.is_equality, 0, penalties.slacks / active)
        )
        matrix = program.newton_matrix(derivatives, weights)
        matrix += jnp.diag((state.bound_multipliers / distance).sum(axis=0))
        matrix = self._add_roughness_hessian(
            matrix, 2 * _SMOOTHING * state.gap * (len(self._controls) - 1)
        )
        bfgs = self._update_bfgs(state, derivatives) if program.is_nonsmooth else None
        factor, damping = self._factor(matrix + bfgs[0] if bfgs else matrix, state.damping)
        step = -cho_solve((factor, True), gradient)
        decrement, changes = -gradient @ step, program.constraint_changes(derivatives, step)

        max_size = jnp.minimum(
            _fraction_to_boundary(distance, inward * step), _MAX_STEP / abs(step).max()
        )
        limits = state.z + _FRACTION_TO_BOUNDARY * (self._bounds - state.z)

        def trial_point(trial_size: jax.Array) -> tuple[jax.Array, jax.Array]:
            """Return a trial point and its merit, after second-order corrections.

            The corrections pull the point back to the constraints, which curve away from the step.
            """

            def correct(z: jax.Array, _: Any) -> tuple[jax.Array, Any]:
                cost, found = program.values(z)
                error = weights * (found - rows - trial_size * max_size * changes)
                correction = program.gradient(derivatives, error, with_cost=False) * self._is_free
                corrected = jnp.clip(z - cho_solve((factor, True), correction), *limits)
                return corrected, (z, self._merit(state, z, cost, found))

            _, (points, merits) = lax.scan(
                correct, state.z + trial_size * max_size * step, length=_CORRECTIONS
            )
            merits = jnp.where(jnp.isfinite(merits), merits, jnp.inf)
            return points[merits.argmin()], merits.min()

        step_size = self._line_search(
            lambda trial_size: trial_point(trial_size)[1], merit, max_size * decrement
        )
        z = jnp.where(step_size > 0, trial_point(step_size)[0], state.z)
        multiplier_step = (
            self._is_bounded * (barrier - state.bound_multipliers * inward * step) / distance
            - state.bound_multipliers
        )
        bound_multipliers = (
            state.bound_multipliers
            + _fraction_to_boundary(state.bound_multipliers, multiplier_step) * multiplier_step
        )
        central = self._is_bounded * barrier / self._bound_distance(z)
        estimates = penalties.gradient + weights * changes
        estimates = jnp.where(program.is_equality, estimates, jnp.maximum(estimates, 0.01 * active))
        is_poor = (step_size < 0.3) | (abs(step).max() > _MAX_STEP)
        moved = state._replace(
            z=z,
            bound_multipliers=jnp.clip(bound_multipliers, central / 1e6, central * 1e6),
            estimates=state.estimates
            + jnp.maximum(step_size * max_size, 0.1) * (estimates - state.estimates),
            damping=jnp.where(
                is_poor, 4 * damping + 1e-6, damping / jnp.where(step_size < 1, 1.0, 4.0)
            ),
            iteration=state.iteration + 1,
            bfgs=bfgs,
        )

        residuals = rows + penalties.slacks
        # With too low a penalty, violating the dynamics can lower the cost without bound.
        next_residual = abs(residuals + step_size * max_size * changes * program.is_equality).max(
            initial=0.0
        )
        is_diverging = (next_residual > _MAX_RESIDUAL) & (
            next_residual > abs(residuals).max(initial=0.0)
        )
        penalty = jnp.minimum(
            state.penalty * jnp.where(is_diverging & (not program.is_nonsmooth), 2, 1), _MAX_PENALTY
        )
        moved = moved._replace(penalty=penalty)
        threshold = 0.1 * state.gap + 1e-3 * state.penalty * (residuals**2).sum()
        is_stationary = (decrement < threshold) & (
            damping * abs(step).max() < 10 * jnp.sqrt(threshold) / len(z)
        )
        is_minimum = is_stationary | (
            (step_size == 0) & (damping > (1.0 if program.is_nonsmooth else 1e4))
        )
        updated = self._update_multipliers(moved, residuals, estimates, is_stationary)
        moved = jax.tree.map(lambda a, b: jnp.where(is_minimum, a, b), updated, moved)
        is_finite = jnp.isfinite(merit) & jnp.isfinite(gradient).all()
        # On stopping, return the point that the verdict was reached for, not the next one.
        verdict = jnp.where(is_finite, moved.verdict, Verdict.NOT_FINITE.value)
        is_over = verdict != Verdict.UNFINISHED.value
        return moved._replace(z=jnp.where(is_over, state.z, moved.z), verdict=verdict)

    def _factor(self, matrix: jax.Array, damping: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Damp the matrix until it is positive definite. Return its factor and the damping."""
        is_free, reach = self._is_free & self._is_free[:, None], len(self._controls) / 5

        def attempt(tried: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            damping = 6 * tried[1]
            # Damp the controls' differences too, so that a damped step is smooth.
            damped = self._add_roughness_hessian(matrix, damping * reach**2)
            damped = jnp.where(is_free, damped, jnp.diag(~self._is_free))
            damped += damping * jnp.eye(len(matrix))
            return lax.linalg.cholesky(damped, symmetrize_input=False), damping

        return lax.while_loop(
            lambda tried: ~jnp.isfinite(tried[0][-1, -1]) & (tried[1] < _MAX_DAMPING),
            attempt,
            (
                jnp.full_like(matrix, jnp.nan),
                jnp.clip(damping, _MIN_DAMPING, _MAX_DAMPING / 10) / 6,
            ),
        )

    def _line_search(self, merit_at: Callable, merit: jax.Array, decrement: jax.Array) -> jax.Array:
        """Return the fraction of the step to take, or zero if no fraction lowers the merit."""
        search = optax.scale_by_backtracking_linesearch(
            8 if self._program.is_nonsmooth else 14,
            decrease_factor=0.4,
            increase_factor=1.0,
            atol=1e-14 * (1 + abs(merit)),
        )
        zero, whole = jnp.zeros(()), jnp.ones(())
        fraction, state = search.update(
            whole, search.init(zero), zero, value=merit, grad=-decrement, value_fn=merit_at
        )
        return jnp.where(state.info.decrease_error <= 0, fraction, 0.0)

    def _update_multipliers(
        self, state: Iterate, residuals: jax.Array, estimates: jax.Array, is_stationary: jax.Array
    ) -> Iterate:
        """Take an outer iteration: update the multipliers, penalty, gap and verdict."""
        is_feasible = abs(residuals).max(initial=0.0) < self._tolerance
        # At a stationary point, use the residual that the multiplier update implies, which is
        # free of the last step's second-order error.
        residual = abs(
            jnp.where(is_stationary, (estimates - state.multipliers) / state.penalty, residuals)
        ).max(initial=0.0)
        is_slow = (residual > 0.25 * state.residual) & (residual > self._tolerance)
        is_done = (
            is_feasible
            & (state.gap <= self._tolerance)
            & (is_stationary | self._program.is_nonsmooth)
        )
        is_stuck = (residual > jnp.maximum(0.8 * state.residual, self._tolerance)) & (
            state.penalty >= _MAX_PENALTY
        )
        verdict = jnp.where(is_stuck, Verdict.INFEASIBLE.value, state.verdict)
        multipliers = jnp.where(is_stationary, estimates, state.multipliers)
        return state._replace(
            multipliers=multipliers,
            estimates=jnp.where(is_stationary, estimates, state.estimates),
            penalty=jnp.minimum(state.penalty * jnp.where(is_slow, 10, 1), _MAX_PENALTY),
            gap=jnp.maximum(state.gap * jnp.where(is_slow, 1, _GAP_FACTOR), self._tolerance),
            damping=jnp.minimum(state.damping, 1.0),
            residual=residual,
            verdict=jnp.where(is_done, Verdict.CONVERGED.value, verdict),
        )

    def _update_bfgs(
        self, state: Iterate, derivatives: list[ElementDerivatives]
    ) -> tuple[jax.Array, jax.Array, Any]:
        """Update the Lagrangian's Hessian by Powell's damped BFGS. The penalty's is known."""
        hessian, last, arrays = state.bfgs
        old = [
            each._replace(cost=a, rows=b) for each, (a, b) in zip(derivatives, arrays, strict=True)
        ]
        step = state.z - last
        change = self._program.gradient(derivatives, state.estimates)
        change -= self._program.gradient(old, state.estimates)
        # A kink adds false curvature, so scale the matrix down when a step finds less.
        is_valid = abs(step).max() > 1e-3
        shrinkage = jnp.clip(step @ change / (step @ hessian @ step), 0.5, 1.0)
        hessian *= jnp.where(is_valid & jnp.isfinite(shrinkage), shrinkage, 1.0)
        expected = hessian @ step
        predicted, observed = step @ expected, step @ change
        theta = jnp.where(observed < 0.2 * predicted, 0.8 * predicted / (predicted - observed), 1.0)
        change = theta * change + (1 - theta) * expected
        update = (
            jnp.outer(change, change) / (step @ change) - jnp.outer(expected, expected) / predicted
        )
        is_valid &= jnp.isfinite(update).all()
        return hessian + jnp.where(is_valid, update, 0.0), state.z, _arrays(derivatives)


def _arrays(derivatives: list[ElementDerivatives]) -> list[tuple[jax.Array, jax.Array]]:
    return [(each.cost, each.rows) for each in derivatives]


def _fraction_to_boundary(distance: jax.Array, change: jax.Array) -> jax.Array:
    """Return the largest fraction of ``change``, up to 1, that keeps ``distance`` positive."""
    return (
        jnp.where(change < 0, -_FRACTION_TO_BOUNDARY * distance / change, 1.0).min().clip(max=1.0)
    )
