"""``solve``, and the solution that it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsim import ModelError
from jaxsim.backends.devices import device_of
from jaxsim.compiler.jax_internals import evaluate_jaxpr, is_traced
from jaxsim.optimize.trajectory.multiple_shooting import MultipleShooting
from jaxsim.optimize.trajectory.nlp.lagrangian import NlpSolver, Verdict
from jaxsim.optimize.trajectory.nlp.nonlinear_program import NonlinearProgram
from jaxsim.optimize.trajectory.problem import TIME, Problem
from jaxsim.optimize.trajectory.single_shooting import SingleShooting
from jaxsim.optimize.trajectory.transcription import violations
from jaxsim.parsers.errors import suggest

_MAX_ERROR = 1e-3  # as a fraction of a state's scale, summed over the intervals
_REFINEMENTS = (4, 16)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Solution:
    """The result of ``solve``.

    ``solution[name]`` gives ``"t"``, a state, a control or a property over time, or a parameter. An
    unknown name raises ``ModelError``. For a batch of problems, every array has the batch as its
    first axis.

    Attributes:
        path: the samples over time, by name. Controls are linear between samples.
        parameters: the optimal parameters, by name.
        cost: the sum of the problem's costs.
        verdict: a ``Verdict``, as an integer.
        iterations: the number of iterations that the solver took.
        violations: the largest violation of each constraint, in its own units.
        flown_violations: the same, when the controls are simulated again on a finer grid.
        error: the largest deviation of a state in that simulation, as a fraction of its scale. It
            is zero with an aircraft.
    """

    path: dict[str, Any]
    parameters: dict[str, Any]
    cost: Any
    verdict: Any
    iterations: Any
    violations: dict[str, Any]
    flown_violations: dict[str, Any]
    error: Any

    def __getitem__(self, name: str) -> Any:
        known = self.path | self.parameters
        if name not in known:
            raise ModelError(f"the solution has no {name}{suggest(name, known)}")
        return known[name]

    @property
    def converged(self) -> Any:
        """Whether the verdict is ``Verdict.CONVERGED``."""
        return self.verdict == Verdict.CONVERGED.value

    @property
    def duration(self) -> Any:
        """The length of the path, in seconds."""
        return self.path[TIME][..., -1]

    def __str__(self) -> str:
        if np.shape(self.verdict):
            found = zip(*np.unique(self.verdict, return_counts=True), strict=True)
            return ", ".join(f"{count} {_verdict_text(verdict)}" for verdict, count in found)
        worst = sorted(self.flown_violations.items(), key=lambda item: -item[1])[:3]
        missed = ", ".join(f"{name} by {size:.2g}" for name, size in worst if size > 0)
        return (
            f"{_verdict_text(self.verdict).capitalize()} after {self.iterations} iterations: "
            f"a cost of {self.cost:.7g} in {self.duration:.6g} s. On a finer grid, it "
            + (f"deviates by {self.error:.1e} of its scale, and " if self.error else "")
            + (f"violates {missed}." if missed else "meets every constraint.")
        )


def _verdict_text(verdict: Any) -> str:
    return Verdict(int(verdict)).name.lower().replace("_", " ")


def solve(
    problem: Problem | Callable[..., Problem],
    *batch: Any,
    intervals: int | None = None,
    substeps: int | None = None,
    tolerance: float | None = None,
    iterations: int | None = None,
    progress: Callable[[int], None] | None = None,
) -> Solution:
    """Find a locally optimal trajectory.

    The solver works in float64 whatever JAX's setting is, but within ``jit`` or ``vmap`` x64 must
    be on. It has no reverse-mode gradient. Outside JAX's transforms, a problem whose integration
    was too coarse is solved again with finer steps.

    Args:
        problem: a ``Problem``, or a function that makes one from one row of each ``batch`` array.
        *batch: arrays with a row for each problem. All the problems are solved in one compiled
            call.
        intervals: the number of intervals between the controls' nodes. The default is 50, or 16
            with an aircraft.
        substeps: the number of RK4 steps and path-constraint samples in each interval. The default
            is 4, or 8 with an aircraft.
        tolerance: the tolerance on the scaled constraints and cost. The default is 1e-7, or 1e-4
            with an aircraft.
        iterations: the iteration limit. The default is 1,000, or 200 with an aircraft.
        progress: a function that is called with each iteration's number.

    Returns:
        The solution. A failure to converge raises nothing: see ``Solution.verdict``.

    Raises:
        ValueError: if a setting isn't positive, the duration lacks a guess or a bound that it
            needs, or there are over 4,000 unknowns.
        TypeError: if ``batch`` is given with a ``Problem``, or x64 is off within a JAX transform.
        ModelError: if a function reads an unknown name, or the dynamics don't return one rate for
            each state.

    Example:
        >>> from jaxsim.optimize import Problem, Variable, solve
        >>> rest_to_rest = Problem(
        ...     lambda p: {"x": p["v"], "v": p["a"]},
        ...     duration=1.0,
        ...     states={"x": Variable(initial=0, final=1), "v": Variable(initial=0, final=0)},
        ...     controls={"a": Variable()},
        ...     running_cost=lambda p: p["a"] ** 2,
        ... )
        >>> solution = solve(rest_to_rest, intervals=4)
        >>> bool(solution.converged), round(float(solution.cost), 2)
        (True, 12.0)
    """
    settings = (intervals, substeps, tolerance, iterations)
    if not all(setting is None or setting > 0 for setting in settings):
        raise ValueError("intervals, substeps, tolerance and iterations must be above zero")
    if batch and isinstance(problem, Problem):
        raise TypeError("a batch needs a function that makes a Problem from one row of it")
    had_x64, is_staged = jnp.result_type(float) == np.float64, is_traced(jax.jit(lambda: 0)())

    def run(refinement: int, rows: tuple) -> Solution:
        """Solve these rows. Trace every time, as what the problem's functions read may change."""
        is_cpu = device_of(batch).platform == "cpu"
        solve_all = partial(_solve_all, problem, (progress, *settings), refinement, is_cpu)
        closed, shape = jax.make_jaxpr(solve_all, return_shape=True)(rows)
        function = jax.jit(
            lambda consts, leaves: evaluate_jaxpr(closed.jaxpr, consts, *leaves),
            keep_unused=True,
        )
        arguments = closed.consts, jax.tree.leaves(rows)
        if not (is_staged or is_traced(arguments)):
            lowered = function.lower(*arguments)
            function = _compiled(_Lowered(lowered.as_text(), progress, lowered))
        elif not had_x64:
            raise TypeError(
                "solve works in float64, and can't turn that on within jit, vmap or grad: give it "
                'the batch itself, or call jax.config.update("jax_enable_x64", True)'
            )
        return jax.tree.unflatten(jax.tree.structure(shape), function(*arguments))

    with jax.enable_x64():
        batch = jax.tree.map(_to_float64, batch, is_leaf=lambda x: isinstance(x, list))
        if is_traced(solution := run(1, batch)):
            return solution
        solution = jax.tree.map(np.array, solution)
        for refinement in _REFINEMENTS:
            if (is_coarse := solution.verdict == Verdict.INACCURATE.value).any():
                rows = jax.tree.map(lambda x, chosen=is_coarse: x[chosen], batch)
                again = jax.tree.leaves(run(refinement, rows))
                for old, new in zip(jax.tree.leaves(solution), again, strict=True):
                    old[is_coarse] = new
        return jax.tree.map(lambda x: x[()], solution)


def _to_float64(x: Any) -> Any:
    x = x if isinstance(x, jax.Array) else np.asarray(x)
    return x.astype(float) if not is_traced(x) and jnp.issubdtype(x.dtype, jnp.floating) else x


@dataclass(frozen=True)
class _Lowered:
    """A lowered program as a cache key, which is compared by its text and its callback."""

    text: str
    progress: Any  # the text doesn't identify the callback
    lowered: Any = field(compare=False)


@lru_cache(maxsize=8)
def _compiled(program: _Lowered) -> Any:
    return program.lowered.compile()


def _solve_all(
    problem: Any, settings: tuple, refinement: int, is_cpu: bool, batch: tuple
) -> Solution:
    def solve_row(row: tuple) -> Solution:
        return _solve_one(
            problem if isinstance(problem, Problem) else problem(*row), refinement, *settings
        )

    if not batch:
        return solve_row(())
    # On a CPU, one problem's intervals already fill the SIMD registers, and solving the problems
    # in sequence means that none waits for the slowest.
    return lax.map(solve_row, batch) if is_cpu else jax.vmap(solve_row)(batch)


def _solve_one(problem: Problem, refinement: int, progress: Any, *settings: Any) -> Solution:
    has_aircraft = problem.has_aircraft
    defaults: tuple = (16, 8, 1e-4, 200) if has_aircraft else (50, 4, 1e-7, 1000)
    intervals, substeps, tolerance, iterations = (
        a or b for a, b in zip(settings, defaults, strict=True)
    )
    grid = (problem, intervals, substeps)
    shooting = SingleShooting(*grid) if has_aircraft else MultipleShooting(*grid, refinement)
    guess, low, high, scales = shooting.unknowns()
    program = NonlinearProgram(shooting.families(), guess, scales, shooting.is_nonsmooth)
    solver = NlpSolver(
        program,
        low / scales,
        high / scales,
        shooting.nodes[:, len(problem.states) :],
        tolerance,
        iterations,
    )
    # Perturb the guess, so that a symmetric one neither zeroes a derivative nor sits on a saddle.
    offsets = np.random.default_rng(0).uniform(-1, 1, len(guess))
    perturbed = solver.to_interior(guess / scales + (0.01 if has_aircraft else 0.1) * offsets)
    program.calibrate(program.derivatives(perturbed, None))
    result = solver.solve(solver.to_interior(guess / scales + 1e-3 * offsets), progress)

    w, (cost, rows) = result.z * scales, program.values(result.z)
    resimulation = shooting.resimulate(w, scales)
    is_coarse = (result.verdict == Verdict.CONVERGED.value) & ~(
        resimulation.local_error < _MAX_ERROR
    )
    verdict = jnp.where(is_coarse, Verdict.INACCURATE.value, result.verdict)
    return Solution(
        path=resimulation.points,
        parameters=shooting.parameters(w[shooting.shared]),
        cost=cost * program.cost_scale,
        verdict=jnp.where((low > high).any(), Verdict.INFEASIBLE.value, verdict),
        iterations=result.iteration,
        violations=violations(program.names, program.is_equality, rows * program.row_scales),
        flown_violations=resimulation.violations,
        error=resimulation.error,
    )
