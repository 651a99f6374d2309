"""The assembly of a batch's ``Solution``, and of its derivatives, from the solved programs."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxsim.optimize.trajectory.adaptation import Finished
from jaxsim.optimize.trajectory.constraints import worst_violations
from jaxsim.optimize.trajectory.nlp.implicit_derivatives import Sensitivity
from jaxsim.optimize.trajectory.nlp.iterate import Verdict
from jaxsim.optimize.trajectory.nlp.nonlinear_program import members_of
from jaxsim.optimize.trajectory.problem import TIME
from jaxsim.optimize.trajectory.solution import Solution
from jaxsim.optimize.trajectory.transcription import Solved, Transcription
from jaxsim.optimize.trajectory.unknowns import Course, Given, limits_of

DIFFERENTIABLE = ("path", "parameters", "waypoint_times", "cost")
_NODES_AT_ONCE = 20_000  # over all the members and directions that are differentiated together


def result_shapes(method: Transcription, samples: int) -> Solution:
    """Return zeros in the shapes of one problem's solution."""
    form, zero, count = method.form, np.zeros(()), np.zeros((), np.int32)
    path = {name: np.zeros(samples + 1) for name in (TIME, *form.names)}
    path |= {name: np.zeros((starts, samples + 1)[starts == 1 :]) for name, starts in form.records}
    return Solution(
        path=path,
        parameters=dict.fromkeys(form.parameters, zero),
        cost=zero,
        verdict=count,
        iterations=count,
        violations={row.name: zero for rows in method.rows for row in rows},
        flown_violations=dict.fromkeys(method.flown_names, zero),
        error=zero,
        intervals=count,
        waypoint_times=np.zeros(form.legs - 1),
    )


def solution_of(method: Transcription, finished: Sequence[Finished], samples: int) -> Solution:
    """Return the solution, with the batch last."""

    def part(solved: Solved) -> Solution:
        program, optimum, grid, course = solved
        values = [
            family.element.values(at) for family, at, _ in program.families_at(optimum.point.z)
        ]
        flown_violations, error = method.flown(solved)
        return Solution(
            path=method.samples(solved, samples),
            cost=optimum.point.cost * program.cost_scale,
            verdict=optimum.verdict,
            iterations=optimum.iterations,
            violations=worst_violations(zip(method.rows, values, strict=True)),
            flown_violations=flown_violations,
            error=error,
            intervals=np.full(len(error), len(grid) - 1),
            **_shared_results(method, course),
        )

    return _in_order(finished, [part(solved) for _, solved in finished])


def derivatives_of(
    method: Transcription,
    finished: Sequence[Finished],
    samples: int,
    given: Given,
    active: list[int],
) -> dict[str, Any]:
    """Return the derivatives of the ``DIFFERENTIABLE`` fields by these leaves of ``given``.

    The last two axes are the leaves' entries, one after another, and the batch. A member that has
    no optimum gets zeros.
    """
    form, (leaves, structure) = method.form, jax.tree.flatten(given)
    sizes = [leaves[index][..., 0].size for index in active]
    firsts, total = dict(zip(active, np.cumsum([0, *sizes]), strict=False)), sum(sizes)

    def columns(members: np.ndarray, solved: Solved) -> Iterator[dict[str, Any]]:
        """Yield the derivatives, for a few pairs of a direction and a member at a time."""
        pairs = np.arange(total * len(members))
        width = max(_NODES_AT_ONCE // len(solved.grid), 1)
        for chosen in np.split(pairs, range(width, len(pairs), width)):
            directions, own = np.divmod(chosen, len(members))
            changes = [np.zeros((*leaf.shape[:-1], len(own))) for leaf in leaves]
            for index, size in zip(active, sizes, strict=True):
                entries = firsts[index] + np.arange(size)[:, None]
                changes[index][...] = (entries == directions).reshape(changes[index].shape)
            change, repeated = jax.tree.unflatten(structure, changes), solved.take(own)
            limits = limits_of(
                members_of(given, members[own]), len(solved.grid), form.has_minimax, change
            )
            sensitivity = Sensitivity(repeated.program, repeated.optimum)
            vector, cost = sensitivity.along(
                change.constant_vector, np.stack([x.vector for x in limits])
            )
            course = Course.of(vector, solved.grid, len(form.names))
            path = method.samples(repeated, samples, (course, change.constant_vector))
            found = {"path": path, "cost": cost} | _shared_results(method, course)
            has_optimum = np.isin(repeated.optimum.verdict, (Verdict.CONVERGED, Verdict.INACCURATE))
            yield jax.tree.map(lambda x, kept=has_optimum: np.where(kept, x, 0.0), found)

    def part(members: np.ndarray, solved: Solved) -> dict[str, Any]:
        def joined(*parts: np.ndarray) -> np.ndarray:
            return np.concatenate(parts, -1).reshape(*parts[0].shape[:-1], total, len(members))

        return jax.tree.map(joined, *columns(members, solved))

    return _in_order(finished, [part(*each) for each in finished])


def _shared_results(method: Transcription, course: Course) -> dict[str, Any]:
    form = method.form
    return {
        "parameters": dict(zip(form.parameters, course.shared[form.legs :], strict=False)),
        "waypoint_times": np.cumsum(course.shared[: form.legs - 1], axis=0),
    }


def _in_order(finished: Sequence[Finished], parts: list[Any]) -> Any:
    order = np.argsort(np.concatenate([each.members for each in finished]))
    return jax.tree.map(lambda *x: np.concatenate(x, axis=-1)[..., order], *parts)
