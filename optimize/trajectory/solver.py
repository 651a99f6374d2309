"""``solve``, which traces a problem and hands it to the solver."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.compiler.jax_internals import is_traced
from jaxsim.optimize.trajectory.attempt import SolverSettings
from jaxsim.optimize.trajectory.collocation import Collocation, trace_dynamics
from jaxsim.optimize.trajectory.flown_problem import trace_flight
from jaxsim.optimize.trajectory.problem import TIME, Problem
from jaxsim.optimize.trajectory.single_shooting import SingleShooting
from jaxsim.optimize.trajectory.solution import Solution
from jaxsim.optimize.trajectory.solve_task import SolveTask
from jaxsim.optimize.trajectory.traced_problem import Form, ProblemTracer
from jaxsim.optimize.trajectory.transcription import Transcription
from jaxsim.optimize.trajectory.unknowns import Earlier, Given

_DEFAULTS = SolverSettings(50, 4, 1e-7, 1000, 3e-4, 6400)
_AIRCRAFT_DEFAULTS = SolverSettings(16, 8, 1e-4, 300, 1e-2, 0)
_GROWTH = 8  # any grid may grow by at least this factor


def solve(
    problem: Problem | Callable[..., Problem],
    *batch: Any,
    guess: Solution | None = None,
    accuracy: float | None = None,
    intervals: int | None = None,
    max_intervals: int | None = None,
    substeps: int | None = None,
    tolerance: float | None = None,
    iterations: int | None = None,
    progress: Callable[[int], None] | None = None,
) -> Solution:
    """Find a locally optimal trajectory, on a grid that is refined until it stops mattering.

    The solver works in float64 whatever JAX's setting is. It can be called within ``jit``, ``vmap``
    and ``grad``: the solution is differentiable by every value that the problem was made from.

    Args:
        problem: a ``Problem``, or a function that makes one from one row of each ``batch`` array.
        *batch: arrays with a row for each problem. All the problems are solved together.
        guess: an earlier solution to start from, in place of the variables' guesses. Its grid is
            kept if that is still fine enough. For a batch, it is one solution, or a batch of the
            same size.
        accuracy: the grid is refined until doubling it changes the cost by less than this fraction,
            and the states' integration error is below it too. The default is 3e-4, or 1e-2 with an
            aircraft. ``math.inf`` keeps the first grid, unchecked.
        intervals: the number of intervals between the first grid's nodes. The default is 50, or 16
            with an aircraft.
        max_intervals: the most intervals that a grid may have. The default is eight times
            ``intervals``, and at least 6,400 without an aircraft.
        substeps: the number of path-constraint samples in each interval. The default is 4, or 8
            with an aircraft.
        tolerance: the tolerance on the scaled constraints and cost on each grid. The default is
            1e-7, or 1e-4 with an aircraft.
        iterations: the limit on the iterations over all grids. The default is 1,000, or 300 with an
            aircraft.
        progress: a function that is called with each iteration's number.

    Returns:
        The solution. A failure to converge raises nothing: see ``Solution.verdict``.

    Raises:
        ValueError: if a setting isn't positive, the duration lacks a guess or a bound that it
            needs, or ``guess`` doesn't suit the problem.
        TypeError: if ``batch`` is given with a ``Problem``.
        ModelError: if a function reads an unknown name, or the dynamics don't return one rate for
            each state.

    Example:
        >>> import jax
        >>> from jaxsim.optimize import Problem, Variable, solve
        >>> def rest_to_rest(distance):
        ...     x, v = Variable(initial=0, final=distance), Variable(initial=0, final=0)
        ...     return Problem(
        ...         lambda p: {"x": p["v"], "v": p["a"]},
        ...         duration=1.0,
        ...         states={"x": x, "v": v},
        ...         controls={"a": Variable()},
        ...         running_cost=lambda p: p["a"] ** 2,
        ...     )
        >>> solution = solve(rest_to_rest(1.0))
        >>> bool(solution.converged), round(float(solution.cost), 2)
        (True, 12.0)
        >>> round(float(jax.grad(lambda distance: solve(rest_to_rest(distance)).cost)(1.0)), 2)
        24.0
    """
    asked = (intervals, substeps, tolerance, iterations, accuracy, max_intervals)
    for name, value in zip(SolverSettings._fields, asked, strict=True):
        if not (value is None or value > 0):
            raise ValueError(f"{name} must be above zero, found {value}")
    if batch and isinstance(problem, Problem):
        raise TypeError("a batch needs a function that makes a Problem from one row of it")
    batch = jax.tree.map(_as_array, batch, is_leaf=lambda x: isinstance(x, list))
    if any(np.shape(x)[:1] in ((), (0,)) for x in jax.tree.leaves(batch)):
        raise ValueError("each array of a batch needs a row for each problem, and at least one")
    with jax.enable_x64():  # trace at every call, as what the functions read may have changed
        task, varying = _traced(problem, batch, asked, guess, progress)
    if not is_traced(varying):
        return task.run(varying, ())[0]
    if jnp.result_type(float) != np.float64:  # the caller's transforms can't hold float64
        task, varying = _traced(problem, batch, asked, guess, progress)
    return task.differentiable(varying)


def _as_array(x: Any) -> Any:
    if is_traced(x):
        return jnp.asarray(x)
    is_key = isinstance(x, jax.Array) and jnp.issubdtype(x.dtype, jax.dtypes.prng_key)
    x = x if is_key else np.asarray(x)
    return x.astype(float) if jnp.issubdtype(x.dtype, jnp.floating) else x


def _settings(problem: Problem, asked: Sequence[Any]) -> SolverSettings:
    defaults = _AIRCRAFT_DEFAULTS if problem.has_aircraft else _DEFAULTS
    settings = SolverSettings._make(a or b for a, b in zip(asked, defaults, strict=True))
    intervals = problem.legs * max(-(-settings.intervals // problem.legs), 2)
    most = asked[-1] or max(settings.max_intervals, _GROWTH * intervals)
    growth = 2 ** int(math.log2(max(most / intervals, 1)))
    substeps = settings.substeps
    if problem.has_aircraft:  # its samples are fixed when it is traced, so they must hold any grid
        growth = 1 if math.isinf(settings.accuracy) else growth
        substeps = math.ceil(substeps / growth) * growth
    return settings._replace(
        intervals=intervals, substeps=substeps, max_intervals=growth * intervals
    )


@lru_cache(maxsize=8)
def _method(form: Form, substeps: int, finest: int) -> Transcription:
    """Return the transcription, which keeps the derivatives that it has generated."""
    if form.states:
        return Collocation(form, substeps)
    return SingleShooting(form, substeps, finest)


def _traced(
    problem: Any, batch: tuple, asked: Sequence[Any], guess: Solution | None, progress: Any
) -> tuple[SolveTask, list[Any]]:
    """Trace the problem. Return the task, and the values that vary over the batch or are traced."""
    found: list[Any] = []

    def trace(*row: Any) -> list[Any]:
        own = problem if isinstance(problem, Problem) else problem(*row)
        settings = _settings(own, asked)
        if own.has_aircraft:
            finest = settings.max_intervals
            tracer, form = trace_flight(own, finest, settings.intervals * settings.substeps)
        else:
            form, finest = trace_dynamics(tracer := ProblemTracer(own)), 0
        given = Given.of(tracer.problem, tracer.constants)
        leaves = jax.tree.leaves(given)
        blank = jax.tree.map(lambda x: np.zeros(x.shape) if is_traced(x) else x, given)
        varying = [number for number, leaf in enumerate(leaves) if is_traced(leaf)]
        found[:] = _method(form, settings.substeps, finest), settings, blank, varying
        return [leaves[number] for number in varying]

    values = jax.vmap(trace)(*batch) if batch else trace()
    method, settings, given, varying = found
    shape = jax.tree.leaves(batch)[0].shape[:1] if batch else ()
    if guess is not None:
        earlier, first = _earlier(guess, method.form, shape), len(jax.tree.leaves(given))
        blank = jax.tree.map(lambda x: np.zeros(x.shape[len(shape) :]), earlier)
        given, more = given._replace(earlier=blank), jax.tree.leaves(earlier)
        values, varying = [*values, *more], [*varying, *range(first, first + len(more))]
    leaves, structure = jax.tree.flatten(given)
    return SolveTask(method, settings, progress, structure, leaves, varying, shape), values


def _earlier(guess: Solution, form: Form, batch: tuple[int, ...]) -> Earlier:
    """Return what a problem of this form can take from a solution, for each row of the batch."""
    if not isinstance(guess, Solution):
        raise TypeError("guess must be a Solution; give a variable's own guess to its Variable")
    if (own := np.shape(guess.cost)) not in ((), batch):
        raise ValueError(f"guess has the batch shape {own}, but the problems have {batch}")
    if (count := np.shape(guess.waypoint_times)[-1]) != form.legs - 1:
        raise ValueError(f"guess passes {count} waypoints, but the problem has {form.legs - 1}")
    values = {name: guess.path[name] for name in form.names if name in guess.path}
    values |= {name: x for name, x in guess.parameters.items() if name in form.parameters}

    def for_each_row(x: Any) -> Any:
        shape = (*batch, *np.shape(x)[len(own) :])
        if is_traced(x):
            return jnp.broadcast_to(jax.lax.stop_gradient(x), shape)
        return np.broadcast_to(x, shape)

    return jax.tree.map(
        for_each_row, Earlier(guess[TIME], guess.waypoint_times, guess.intervals, values)
    )
