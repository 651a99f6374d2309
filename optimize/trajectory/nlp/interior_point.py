"""A primal-dual interior-point method with a filter line search.

The method follows Wächter and Biegler, "On the implementation of an interior-point filter
line-search algorithm for large-scale nonlinear programming", Mathematical Programming 106 (2006).
It differs in these ways:

- The Newton system is condensed, and factored by Cholesky's method (``newton_system``).
- The step has Mehrotra's corrector (``newton_step``), and is damped where it failed (``damping``).
- Feasibility is restored by least squares, in the same iteration.

The members iterate together, and each leaves the batch when it stops.
"""

from collections.abc import Callable

import jax
import numpy as np

from jaxsim.optimize.trajectory.nlp.damping import COLD_DAMPING, LEAST_DAMPING
from jaxsim.optimize.trajectory.nlp.iterate import (
    WARM_GAP,
    Iterate,
    Optimum,
    Restoration,
    Verdict,
    cost_size,
    first_iterate,
)
from jaxsim.optimize.trajectory.nlp.line_search import Accepted, Merit, search_line
from jaxsim.optimize.trajectory.nlp.newton_step import NewtonEquations
from jaxsim.optimize.trajectory.nlp.newton_system import (
    DUAL_REGULARISATION,
    NewtonSystem,
    regularisation,
)
from jaxsim.optimize.trajectory.nlp.nonlinear_program import SMOOTHING, NonlinearProgram, members_of

_GAP_FACTOR, _GAP_POWER = 0.2, 1.5
_CENTRALITY = 100.0  # a barrier problem is solved when its error is this many times the gap
_SMOOTH_STEPS = 10  # kinks are sought only after these steps, which a smooth program may not need
_IDLE_CHANGE = 1e-5  # the least gap by which progress is judged
_IDLE_STEPS = 10  # poor steps without progress, after which a barrier problem may count as solved
_IDLE_GRADIENT = 0.01  # the most of the gradient that may then remain, besides its jumps at kinks
_RESTORATION_GAP, _INFEASIBLE_GAP = 0.1, 1e-5
_RESTORED = 0.3  # the fraction of the infeasibility that ends the restoration phase


@np.errstate(all="ignore")
def minimize(
    program: NonlinearProgram,
    z: np.ndarray,
    tolerance: float,
    iterations: np.ndarray,
    is_warm: bool = False,
    progress: Callable[[], None] | None = None,
) -> Optimum:
    """Solve each member from ``z`` to the ``tolerance``, in at most its ``iterations``.

    ``is_warm`` says that ``z`` is nearly optimal. ``progress`` is called once an iteration.
    """
    state, members = first_iterate(program, z, is_warm), np.arange(z.shape[1])
    result = jax.tree.map(np.copy, state.latest)
    while len(members):
        if progress:
            progress()
        latest = (state := _iterated(program, state, tolerance)).latest
        is_over = latest.verdict != Verdict.UNFINISHED
        is_over |= latest.iterations >= iterations[members]
        if is_over.any():
            for whole, part in zip(*map(jax.tree.leaves, (result, latest)), strict=True):
                whole[..., members[is_over]] = part[..., is_over]
            rest = np.flatnonzero(~is_over)
            program, state, members = program.take(rest), members_of(state, rest), members[rest]
    return result


def _iterated(program: NonlinearProgram, state: Iterate, tolerance: float) -> Iterate:
    """Test for convergence, and take one step."""
    (point, multipliers, *_), sparsity = state.latest, program.sparsity
    elasticity, is_optimising = state.restoration.elasticity, ~state.is_restoring
    weights = state.latest.weights(program, elasticity)
    at = program.linearize(point.z, multipliers, weights, is_optimising)
    gradient = at.gradient() * is_optimising
    dual = (gradient + at.transposed_times(multipliers)) * program.is_free
    # In the restoration phase, a residual is not to vanish, but to equal its scaled multiplier.
    elastic = regularisation(sparsity, multipliers, elasticity) * multipliers
    size = cost_size(point.cost, gradient, multipliers[: sparsity.equalities])
    state = state._replace(latest=state.latest._replace(cost_size=np.where(is_optimising, size, 1)))
    roughness = sparsity.roughness_gradient(point.z) * program.is_free
    state = _tested(state, dual + _smoothing(program, state) * roughness, elastic, tolerance)
    if not (is_moving := state.latest.verdict == Verdict.UNFINISHED).any():
        return state

    if (smoothing := _smoothing(program, state)).any():
        at.add_smoothing(smoothing)
    pull = smoothing * roughness
    if seeks_kinks := state.latest.iterations.max() >= _SMOOTH_STEPS:
        state = state._replace(damping=state.damping.learned(dual + pull))
        at.diagonal[:] += state.damping.local
    system = NewtonSystem(at, state.damping.uniform, state.damping.fallback)
    equations = NewtonEquations(state, at, system, weights, dual + pull, elastic)
    merit, step = Merit(state.barrier, elasticity, smoothing), equations.step()
    slope = merit.slope(point, multipliers, gradient + pull, step)
    found = search_line(
        program, merit, point, multipliers, step, slope, state.filter, is_moving, equations.step_for
    )
    after = equations.multipliers_after(found.step, found.length, found.point.slacks)

    damping = state.damping.adapted(system.damping, found.rejections)
    if seeks_kinks:
        unmodelled = after - multipliers - found.length * found.step.multipliers
        predicted = (1 - found.length) * equations.dual + at.transposed_times(unmodelled)
        predicted -= found.length * equations.damping_force(found.step)
        damping = damping._replace(
            step=(found.point.z - point.z) * is_optimising, predicted=predicted
        )
    iterations = state.latest.iterations + is_moving
    latest = state.latest._replace(point=found.point, multipliers=after, iterations=iterations)
    is_idle = _is_idle(state, found, tolerance)
    # A full step under a damping that is still falling shows no lack of progress.
    is_poor = (found.rejections > 0) | (system.damping < 100 * LEAST_DAMPING)
    idle = (state.idle + is_poor) * is_idle
    state = state._replace(latest=latest, filter=found.filter, idle=idle, damping=damping)
    is_stuck = is_moving & (found.length == 0) & (found.before[0] > tolerance) & ~is_idle
    return _with_phases(state, is_stuck) if (is_stuck | ~is_optimising).any() else state


def _smoothing(program: NonlinearProgram, state: Iterate) -> np.ndarray:
    """Return the weight of a penalty that keeps a cold start's early iterates smooth."""
    is_early = state.gap > 2 * WARM_GAP * state.latest.cost_size
    return SMOOTHING * program.sparsity.neighbours.shape[1] * state.gap * is_early


def _is_idle(state: Iterate, found: Accepted, tolerance: float) -> np.ndarray:
    """Return who is nearly feasible, and whose step hardly changed the objective."""
    level = np.maximum(state.gap / state.latest.cost_size, max(tolerance, _IDLE_CHANGE))
    change = abs(found.after[1] - found.before[1]) / state.latest.cost_size
    residual = abs(found.point.residuals).max(axis=0, initial=0.0)
    return (change < 0.1 * level) & (residual <= level)


def _tested(state: Iterate, dual: np.ndarray, elastic: np.ndarray, tolerance: float) -> Iterate:
    """Give each member its verdict, and lower the gap where a barrier problem is solved."""
    (point, multipliers, size, *_), gap = state.latest, state.gap
    products = point.slacks * multipliers[len(point.rows) - len(point.slacks) :]
    residuals = point.residuals - elastic
    infeasibility = abs(residuals).max(axis=0, initial=0.0)
    error = np.maximum(abs(dual).sum(axis=0), size * infeasibility)
    error = np.maximum(error, abs((multipliers * residuals).sum(axis=0)))

    # At a kink the gradient never vanishes, but zero lies within the range that it jumps over.
    low, high = np.where(state.idle > 0, state.gradient_range, dual)
    low, high = np.minimum(low, dual), np.maximum(high, dual)
    is_idle, remainder = state.idle >= _IDLE_STEPS, np.maximum(low, -high).clip(0).sum(axis=0)
    is_settled = is_idle & (remainder <= _IDLE_GRADIENT * size)

    last_gap = 0.1 * tolerance * size
    is_optimal = np.maximum(error, products.sum(axis=0)) <= tolerance * size
    is_optimal |= is_settled & (gap <= 10 * last_gap) & (infeasibility <= tolerance)
    error = np.maximum(error, abs(products - state.barrier).sum(axis=0))
    is_solved = is_idle | (error <= _CENTRALITY * gap)
    is_last = gap <= np.maximum(_INFEASIBLE_GAP, 10 * last_gap)
    verdicts = {
        Verdict.NOT_FINITE: ~np.isfinite(error + point.cost),
        Verdict.INFEASIBLE: state.is_restoring & is_solved & is_last,
        Verdict.CONVERGED: ~state.is_restoring & is_optimal,
    }
    state = state._replace(
        latest=state.latest._replace(
            verdict=np.select(list(verdicts.values()), list(verdicts), Verdict.UNFINISHED)
        ),
        gradient_range=np.stack([low, high]),
    )
    lower = np.maximum(last_gap, gap * np.minimum(_GAP_FACTOR, (gap / size) ** (_GAP_POWER - 1)))
    is_lowered = is_solved & (lower < 0.9 * gap)
    # Heavy damping may be what stops the progress, so lift it now and then.
    is_lifted = is_idle & (state.idle % _IDLE_STEPS == 0) & (state.damping.uniform > COLD_DAMPING)
    state = state._replace(damping=state.damping.reset(is_lifted, COLD_DAMPING))
    return state.restarted(is_lowered, lower)


def _with_phases(state: Iterate, begins: np.ndarray) -> Iterate:
    """Begin restoring feasibility for the marked members, and end it where it is restored."""
    residuals, slacks = state.latest.point.residuals, state.latest.point.slacks
    infeasibility = abs(residuals).sum(axis=0)
    ends = state.is_restoring & (infeasibility <= state.restoration.target)
    squares = np.maximum((residuals**2).sum(axis=0), DUAL_REGULARISATION)
    begun = Restoration(squares, _RESTORED * infeasibility, state.gap)
    restoration, changes = Restoration(*np.where(begins, begun, state.restoration)), begins | ends
    state = state.restarted(changes, np.where(begins, _RESTORATION_GAP, restoration.gap))
    central = np.vstack([np.zeros_like(residuals[len(slacks) :]), state.barrier / slacks])
    damping = state.damping.reset(changes, COLD_DAMPING)
    return state._replace(
        latest=state.latest._replace(
            multipliers=np.where(changes, central, state.latest.multipliers)
        ),
        damping=damping._replace(local=damping.local * ~changes),
        restoration=restoration._replace(elasticity=restoration.elasticity * ~ends),
    )
