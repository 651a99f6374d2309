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
from jaxsim.optimize.trajectory.nlp.lagrangian import Solver, Verdict
from jaxsim.optimize.trajectory.nlp.nonlinear_program import NonlinearProgram
from jaxsim.optimize.trajectory.problem import TIME, Problem
from jaxsim.optimize.trajectory.single_shooting import SingleShooting
from jaxsim.optimize.trajectory.transcription import violations
from jaxsim.parsers.errors import suggest

_MOST_ERROR = 1e-3  # of a state's scale, summed over the intervals
_REFINEMENTS = (4, 16)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Solution:
    """``solution[name]`` is ``"t"``, a state, a control or a property over time, or a parameter.

    Controls are linear between samples. With a batch, every array gains its axis in front.
    """

    path: dict[str, Any]
    parameters: dict[str, Any]
    cost: Any
    verdict: Any  # a `Verdict`, as an integer
    iterations: Any
    violations: dict[str, Any]  # the worst of each constraint, in its own units
    flown_violations: dict[str, Any]  # the same, with the controls flown again on a finer grid
    error: Any  # how far a state then strays, as a share of its scale

    def __getitem__(self, name: str) -> Any:
        known = self.path | self.parameters
        if name not in known:
            raise ModelError(f"the solution has no {name}{suggest(name, known)}")
        return known[name]

    @property
    def converged(self) -> Any:
        return self.verdict == Verdict.CONVERGED.value

    @property
    def duration(self) -> Any:
        return self.path[TIME][..., -1]

    def __str__(self) -> str:
        if np.shape(self.verdict):
            found = zip(*np.unique(self.verdict, return_counts=True), strict=True)
            return ", ".join(f"{count} {_words(verdict)}" for verdict, count in found)
        worst = sorted(self.flown_violations.items(), key=lambda item: -item[1])[:3]
        missed = ", ".join(f"{name} by {size:.2g}" for name, size in worst if size > 0)
        return (
            f"{_words(self.verdict).capitalize()} after {self.iterations} iterations: a cost of "
            f"{self.cost:.7g} in {self.duration:.6g} s. Flown again more finely, it "
            + (f"strays by {self.error:.1e} of its scale, and " if self.error else "")
            + (f"misses {missed}." if missed else "meets every constraint.")
        )


def _words(verdict: Any) -> str:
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
    """Finds a locally optimal path, in float64 whatever JAX's own setting.

    ``problem`` may be a function that makes one. It is then given one row of each of the ``batch``
    arrays, and all the problems are solved in one compiled call. Within ``jit`` or ``vmap``,
    JAX's x64 must be on.

    Args:
        intervals: between the controls' nodes: 50, or 16 with an aircraft.
        substeps: in each, of RK4 and for path constraints: 4, or 8 with an aircraft. Outside
            transforms, a problem that was integrated too coarsely is solved again, more finely.
        tolerance: on scaled constraints and cost: 1e-7, or 1e-4 with an aircraft.
        iterations: the most: 1,000, or 200 with an aircraft.
        progress: is told the number of each iteration.
    """
    settings = (intervals, substeps, tolerance, iterations)
    if not all(setting is None or setting > 0 for setting in settings):
        raise ValueError("intervals, substeps, tolerance and iterations must be above zero")
    if batch and isinstance(problem, Problem):
        raise TypeError("a batch needs a function that makes a Problem from one row of it")
    had_x64, is_staged = jnp.result_type(float) == np.float64, is_traced(jax.jit(lambda: 0)())

    def run(finer: int, rows: tuple) -> Solution:
        """It is traced afresh, as what a problem's functions read may have changed."""
        is_cpu = device_of(batch).platform == "cpu"
        solve_all = partial(_solve_all, problem, (progress, *settings), finer, is_cpu)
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
        batch = jax.tree.map(_widened, batch, is_leaf=lambda x: isinstance(x, list))
        if is_traced(solution := run(1, batch)):
            return solution
        solution = jax.tree.map(np.array, solution)
        for finer in _REFINEMENTS:
            if (is_coarse := solution.verdict == Verdict.INACCURATE.value).any():
                rows = jax.tree.map(lambda x, chosen=is_coarse: x[chosen], batch)
                again = jax.tree.leaves(run(finer, rows))
                for old, new in zip(jax.tree.leaves(solution), again, strict=True):
                    old[is_coarse] = new
        return jax.tree.map(lambda x: x[()], solution)


def _widened(x: Any) -> Any:
    x = x if isinstance(x, jax.Array) else np.asarray(x)
    return x.astype(float) if not is_traced(x) and jnp.issubdtype(x.dtype, jnp.floating) else x


@dataclass(frozen=True)
class _Lowered:
    text: str
    progress: Any  # the text names no callback
    lowered: Any = field(compare=False)


@lru_cache(maxsize=8)
def _compiled(program: _Lowered) -> Any:
    return program.lowered.compile()


def _solve_all(problem: Any, settings: tuple, finer: int, is_cpu: bool, batch: tuple) -> Solution:
    def solve_row(row: tuple) -> Solution:
        return _solve_one(
            problem if isinstance(problem, Problem) else problem(*row), finer, *settings
        )

    if not batch:
        return solve_row(())
    # One problem's intervals fill a CPU's vectors; and taken in turn, none waits for another.
    return lax.map(solve_row, batch) if is_cpu else jax.vmap(solve_row)(batch)


def _solve_one(problem: Problem, finer: int, progress: Any, *settings: Any) -> Solution:
    is_flown = problem.has_aircraft
    defaults: tuple = (16, 8, 1e-4, 200) if is_flown else (50, 4, 1e-7, 1000)
    intervals, substeps, tolerance, iterations = (
        a or b for a, b in zip(settings, defaults, strict=True)
    )
    grid = (problem, intervals, substeps)
    shooting = SingleShooting(*grid) if is_flown else MultipleShooting(*grid, finer)
    guess, low, high, scales = shooting.unknowns()
    program = NonlinearProgram(shooting.families(), guess, scales, shooting.is_rough)
    solver = Solver(
        program,
        low / scales,
        high / scales,
        shooting.nodes[:, len(problem.states) :],
        tolerance,
        iterations,
    )
    # Off the guess, so that a symmetric one neither hides a slope nor sits on a saddle.
    offsets = np.random.default_rng(0).uniform(-1, 1, len(guess))
    near = solver.inside(guess / scales + (0.01 if is_flown else 0.1) * offsets)
    program.calibrate(program.slopes(near, None))
    found = solver.solve(solver.inside(guess / scales + 1e-3 * offsets), progress)

    w, (cost, rows) = found.z * scales, program.values(found.z)
    reflight = shooting.refly(w, scales)
    is_coarse = (found.verdict == Verdict.CONVERGED.value) & ~(reflight.local_error < _MOST_ERROR)
    verdict = jnp.where(is_coarse, Verdict.INACCURATE.value, found.verdict)
    return Solution(
        path=reflight.points,
        parameters=shooting.parameters(w[shooting.shared]),
        cost=cost * program.cost_scale,
        verdict=jnp.where((low > high).any(), Verdict.INFEASIBLE.value, verdict),
        iterations=found.taken,
        violations=violations(program.names, program.is_equality, rows * program.row_scales),
        flown_violations=reflight.violations,
        error=reflight.error,
    )
