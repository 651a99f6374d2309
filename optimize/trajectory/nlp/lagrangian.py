"""Solves a program: Newton steps on its augmented Lagrangian, with optax's line search.

A barrier keeps the variables within their bounds at every iterate. An inequality's slack has a
barrier too, and is solved for in closed form, which leaves a smooth penalty. Each time the
Lagrangian is near its least, the multipliers move, the barrier falls, and if the constraints were
slow to come in, the penalty rises.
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

from jaxsim.optimize.trajectory.nlp.nonlinear_program import NonlinearProgram, Slopes

_FIRST_GAP, _GAP_FALL = 0.3, 0.1  # the barrier's bias of the scaled cost
_FIRST_PENALTY, _MOST_PENALTY = 1e5, 1e11
_FIRST_ROUGH_PENALTY = 1e3  # it has no dynamics to break, and a stiff one would feel its ripples
_LEAST_DAMPING, _MOST_DAMPING = 1e-10, 1e12
_TO_BOUND = 0.99  # the share of the way to a bound that one step may go
_CORRECTIONS = 4
_MOST_STRAY = 3e-4
_LONGEST_STEP = 1.0
_SMOOTHING = 0.05  # the price of restless controls, which falls with the barrier
_FIRST_CURVATURE = 0.02  # of a rough program's, which is learnt from its slopes


class Verdict(IntEnum):
    CONVERGED = 0
    INFEASIBLE = 1  # no path near this one meets the constraints
    UNFINISHED = 2  # it ran out of iterations
    NOT_FINITE = 3  # the guess gives numbers that aren't, or an aircraft that stops
    INACCURATE = 4  # it converged, but the grid is too coarse for the dynamics


class Iterate(NamedTuple):
    z: jax.Array
    pushes: jax.Array  # the multipliers of the lower and the upper bounds
    anchors: jax.Array  # the Lagrangian's multipliers
    estimates: jax.Array  # of the true ones, which change at every step
    penalty: jax.Array
    gap: jax.Array
    damping: jax.Array
    residual: jax.Array  # of the constraints, when the multipliers last moved
    taken: jax.Array  # steps
    verdict: jax.Array
    learnt: Any  # for a rough program: its curvature, and the last point and slopes


class _Penalties(NamedTuple):
    total: jax.Array
    slopes: jax.Array
    slacks: jax.Array


class Solver:
    def __init__(
        self,
        program: NonlinearProgram,
        low: jax.Array,
        high: jax.Array,
        controls: np.ndarray,
        tolerance: float,
        iterations: int,
    ) -> None:
        """``controls`` are the places of each node's, a row for each node."""
        self._controls = controls
        self._program, self._tolerance, self._iterations = program, tolerance, iterations
        self._ends, self._is_free = jnp.stack([low, high]), low < high
        self._is_bounded = jnp.isfinite(self._ends) & self._is_free
        self._barriers = self._is_bounded.sum() + (~program.is_equality).sum() + 1.0

    def inside(self, z: jax.Array) -> jax.Array:
        low, high = self._ends
        margin = jnp.minimum(0.01, 0.05 * (high - low))
        return jnp.clip(z, low + margin, high - margin)

    def solve(self, z: jax.Array, progress: Callable[[int], None] | None = None) -> Iterate:
        def iterate(at: Iterate) -> Iterate:
            if progress:
                jax.debug.callback(lambda taken: progress(int(taken)), at.taken)
            return self._iterate(at)

        program, zero = self._program, jnp.zeros(len(self._program.names))
        learnt = None
        if program.is_rough:
            blank = jax.eval_shape(lambda: _arrays(program.slopes(z, None)))
            learnt = _FIRST_CURVATURE * jnp.eye(len(z)), z, optax.tree.zeros_like(blank)
        first = Iterate(
            z=z,
            pushes=self._is_bounded * _FIRST_GAP / self._barriers / self._room(z),
            anchors=zero,
            estimates=zero,
            penalty=jnp.array(_FIRST_ROUGH_PENALTY if program.is_rough else _FIRST_PENALTY),
            gap=jnp.array(_FIRST_GAP),
            damping=jnp.array(10.0),
            residual=jnp.array(jnp.inf),
            taken=jnp.array(0),
            verdict=jnp.array(Verdict.UNFINISHED.value),
            learnt=learnt,
        )
        return lax.while_loop(
            lambda at: (at.verdict == Verdict.UNFINISHED.value) & (at.taken < self._iterations),
            iterate,
            first,
        )

    def _room(self, z: jax.Array) -> jax.Array:
        return jnp.where(self._is_bounded, (z - self._ends) * jnp.array([[1.0], [-1.0]]), 1.0)

    def _penalties(self, at: Iterate, rows: jax.Array) -> _Penalties:
        barrier, shifted = at.gap / self._barriers, rows + at.anchors / at.penalty
        product = barrier / at.penalty  # of the slack, and the excess that it leaves
        larger = (jnp.sqrt(shifted**2 + 4 * product) + abs(shifted)) / 2
        slacks = jnp.where(shifted < 0, larger, product / larger)
        is_equality = self._program.is_equality
        excess = jnp.where(is_equality, shifted, product / slacks)
        totals = at.penalty / 2 * (excess**2 - (at.anchors / at.penalty) ** 2)
        totals -= jnp.where(is_equality, 0.0, barrier * jnp.log(slacks))
        return _Penalties(totals.sum(), at.penalty * excess, jnp.where(is_equality, 0.0, slacks))

    def _merit(self, at: Iterate, z: jax.Array, cost: jax.Array, rows: jax.Array) -> jax.Array:
        barrier = at.gap / self._barriers * jnp.log(self._room(z)).sum()
        return cost + self._penalties(at, rows).total - barrier + self._restlessness(at, z)

    def _restlessness(self, at: Iterate, z: jax.Array) -> jax.Array:
        """It keeps early steps smooth: else an angle's nodes may settle whole turns apart."""
        changes = jnp.diff(z[self._controls], axis=0)
        return _SMOOTHING * at.gap * len(changes) * (changes**2).sum()

    def _with_springs(self, matrix: jax.Array, stiffness: jax.Array) -> jax.Array:
        """Between each control's neighbouring nodes."""
        pairs = np.stack([self._controls[:-1].ravel(), self._controls[1:].ravel()], axis=1)
        spring = stiffness * np.array([[1, -1], [-1, 1]])
        return matrix.at[pairs[:, :, None], pairs[:, None, :]].add(spring)

    def _iterate(self, at: Iterate) -> Iterate:
        program, barrier, room = self._program, at.gap / self._barriers, self._room(at.z)
        (cost, rows), slopes = program.values(at.z), program.slopes(at.z, at.estimates)
        merit, penalties = self._merit(at, at.z, cost, rows), self._penalties(at, rows)
        inward = self._is_bounded * jnp.array([[1.0], [-1.0]])
        gradient = program.gradient(slopes, penalties.slopes) - barrier * (inward / room).sum(0)
        gradient = (gradient + jax.grad(self._restlessness, 1)(at, at.z)) * self._is_free

        # The estimates remember a constraint's force when the barrier has just fallen.
        force = jnp.maximum(at.estimates, penalties.slopes)
        stiffness = 1 / (
            1 / at.penalty + jnp.where(program.is_equality, 0, penalties.slacks / force)
        )
        matrix = program.matrix(slopes, stiffness) + jnp.diag((at.pushes / room).sum(axis=0))
        matrix = self._with_springs(matrix, 2 * _SMOOTHING * at.gap * (len(self._controls) - 1))
        learnt = self._learn(at, slopes) if program.is_rough else None
        factor, damping = self._factor(matrix + learnt[0] if learnt else matrix, at.damping)
        step = -cho_solve((factor, True), gradient)
        decrement, changes = -gradient @ step, program.changes(slopes, step)

        most = jnp.minimum(_share_within(room, inward * step), _LONGEST_STEP / abs(step).max())
        limits = at.z + _TO_BOUND * (self._ends - at.z)

        def along(share: jax.Array) -> tuple[jax.Array, jax.Array]:
            """A point and its merit. It is drawn back to the constraints, which curve away."""

            def correct(z: jax.Array, _: Any) -> tuple[jax.Array, Any]:
                cost, found = program.values(z)
                missed = stiffness * (found - rows - share * most * changes)
                pull = program.gradient(slopes, missed, with_cost=False) * self._is_free
                nearer = jnp.clip(z - cho_solve((factor, True), pull), *limits)
                return nearer, (z, self._merit(at, z, cost, found))

            _, (points, merits) = lax.scan(correct, at.z + share * most * step, length=_CORRECTIONS)
            merits = jnp.where(jnp.isfinite(merits), merits, jnp.inf)
            return points[merits.argmin()], merits.min()

        taken = self._search(lambda share: along(share)[1], merit, most * decrement)
        z = jnp.where(taken > 0, along(taken)[0], at.z)
        pushed = self._is_bounded * (barrier - at.pushes * inward * step) / room - at.pushes
        pushes = at.pushes + _share_within(at.pushes, pushed) * pushed
        central = self._is_bounded * barrier / self._room(z)
        estimates = penalties.slopes + stiffness * changes
        estimates = jnp.where(program.is_equality, estimates, jnp.maximum(estimates, 0.01 * force))
        is_poor = (taken < 0.3) | (abs(step).max() > _LONGEST_STEP)
        moved = at._replace(
            z=z,
            pushes=jnp.clip(pushes, central / 1e6, central * 1e6),
            estimates=at.estimates + jnp.maximum(taken * most, 0.1) * (estimates - at.estimates),
            damping=jnp.where(
                is_poor, 4 * damping + 1e-6, damping / jnp.where(taken < 1, 1.0, 4.0)
            ),
            taken=at.taken + 1,
            learnt=learnt,
        )

        residuals = rows + penalties.slacks
        # A low penalty lets the cost gain by breaking the dynamics, at times without end.
        after = abs(residuals + taken * most * changes * program.is_equality).max(initial=0.0)
        is_straying = (after > _MOST_STRAY) & (after > abs(residuals).max(initial=0.0))
        penalty = jnp.minimum(
            at.penalty * jnp.where(is_straying & (not program.is_rough), 2, 1), _MOST_PENALTY
        )
        moved = moved._replace(penalty=penalty)
        enough = 0.1 * at.gap + 1e-3 * at.penalty * (residuals**2).sum()
        is_level = (decrement < enough) & (
            damping * abs(step).max() < 10 * jnp.sqrt(enough) / len(z)
        )
        is_least = is_level | ((taken == 0) & (damping > (1.0 if program.is_rough else 1e4)))
        settled = self._move_multipliers(moved, residuals, estimates, is_level)
        moved = jax.tree.map(lambda a, b: jnp.where(is_least, a, b), settled, moved)
        is_finite = jnp.isfinite(merit) & jnp.isfinite(gradient).all()
        # What it stops with is the point that it has judged.
        verdict = jnp.where(is_finite, moved.verdict, Verdict.NOT_FINITE.value)
        is_over = verdict != Verdict.UNFINISHED.value
        return moved._replace(z=jnp.where(is_over, at.z, moved.z), verdict=verdict)

    def _factor(self, matrix: jax.Array, damping: jax.Array) -> tuple[jax.Array, jax.Array]:
        """With as much damping as makes the step go downhill."""
        is_free, reach = self._is_free & self._is_free[:, None], len(self._controls) / 5

        def attempt(tried: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            damping = 6 * tried[1]
            damped = self._with_springs(matrix, damping * reach**2)  # so a damped step is smooth
            damped = jnp.where(is_free, damped, jnp.diag(~self._is_free)) + damping * jnp.eye(
                len(matrix)
            )
            return lax.linalg.cholesky(damped, symmetrize_input=False), damping

        return lax.while_loop(
            lambda tried: ~jnp.isfinite(tried[0][-1, -1]) & (tried[1] < _MOST_DAMPING),
            attempt,
            (
                jnp.full_like(matrix, jnp.nan),
                jnp.clip(damping, _LEAST_DAMPING, _MOST_DAMPING / 10) / 6,
            ),
        )

    def _search(self, merit_at: Callable, merit: jax.Array, decrement: jax.Array) -> jax.Array:
        """The share of the step to take: none, if none is better."""
        search = optax.scale_by_backtracking_linesearch(
            8 if self._program.is_rough else 14,
            decrease_factor=0.4,
            increase_factor=1.0,
            atol=1e-14 * (1 + abs(merit)),
        )
        zero, whole = jnp.zeros(()), jnp.ones(())
        share, state = search.update(
            whole, search.init(zero), zero, value=merit, grad=-decrement, value_fn=merit_at
        )
        return jnp.where(state.info.decrease_error <= 0, share, 0.0)

    def _move_multipliers(
        self, at: Iterate, residuals: jax.Array, estimates: jax.Array, is_level: jax.Array
    ) -> Iterate:
        is_met = abs(residuals).max(initial=0.0) < self._tolerance
        # What the penalty would leave of them, without the curvature of the last step.
        residual = abs(jnp.where(is_level, (estimates - at.anchors) / at.penalty, residuals)).max(
            initial=0.0
        )
        is_slow = (residual > 0.25 * at.residual) & (residual > self._tolerance)
        is_done = is_met & (at.gap <= self._tolerance) & (is_level | self._program.is_rough)
        is_stuck = (residual > jnp.maximum(0.8 * at.residual, self._tolerance)) & (
            at.penalty >= _MOST_PENALTY
        )
        verdict = jnp.where(is_stuck, Verdict.INFEASIBLE.value, at.verdict)
        anchors = jnp.where(is_level, estimates, at.anchors)
        return at._replace(
            anchors=anchors,
            estimates=jnp.where(is_level, estimates, at.estimates),
            penalty=jnp.minimum(at.penalty * jnp.where(is_slow, 10, 1), _MOST_PENALTY),
            gap=jnp.maximum(at.gap * jnp.where(is_slow, 1, _GAP_FALL), self._tolerance),
            damping=jnp.minimum(at.damping, 1.0),
            residual=residual,
            verdict=jnp.where(is_done, Verdict.CONVERGED.value, verdict),
        )

    def _learn(self, at: Iterate, slopes: list[Slopes]) -> tuple[jax.Array, jax.Array, Any]:
        """Powell's damped BFGS, on the Lagrangian alone: the penalty's curvature is known."""
        curvature, last, arrays = at.learnt
        old = [each._replace(cost=a, rows=b) for each, (a, b) in zip(slopes, arrays, strict=True)]
        step = at.z - last
        change = self._program.gradient(slopes, at.estimates) - self._program.gradient(
            old, at.estimates
        )
        # A kink teaches a curvature that isn't there, so it is let fade where none is found.
        is_sound = abs(step).max() > 1e-3
        fading = jnp.clip(step @ change / (step @ curvature @ step), 0.5, 1.0)
        curvature *= jnp.where(is_sound & jnp.isfinite(fading), fading, 1.0)
        expected = curvature @ step
        was, found = step @ expected, step @ change
        trust = jnp.where(found < 0.2 * was, 0.8 * was / (was - found), 1.0)
        change = trust * change + (1 - trust) * expected
        update = jnp.outer(change, change) / (step @ change) - jnp.outer(expected, expected) / was
        is_sound &= jnp.isfinite(update).all()
        return curvature + jnp.where(is_sound, update, 0.0), at.z, _arrays(slopes)


def _arrays(slopes: list[Slopes]) -> list[tuple[jax.Array, jax.Array]]:
    return [(each.cost, each.rows) for each in slopes]


def _share_within(room: jax.Array, change: jax.Array) -> jax.Array:
    return jnp.where(change < 0, -_TO_BOUND * room / change, 1.0).min().clip(max=1.0)
