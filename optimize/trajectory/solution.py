"""The solution that ``solve`` returns."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxsim import ModelError
from jaxsim.optimize.trajectory.nlp.iterate import Verdict
from jaxsim.optimize.trajectory.problem import TIME
from jaxsim.parsers.errors import suggest


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Solution:
    """The result of ``solve``.

    ``solution[name]`` gives ``"t"``, a state, a control or a property over time, or a parameter. An
    unknown name raises ``ModelError``. For a batch of problems, every array has the batch as its
    first axis.

    Attributes:
        path: the samples over time, by name. They are closer where the grid is finer. Controls are
            linear between samples.
        parameters: the optimal parameters, by name.
        cost: the sum of the problem's costs.
        verdict: a ``Verdict``, as an integer.
        iterations: the number of iterations that the solver took, over all grids.
        violations: the largest violation of each constraint, in its own units.
        flown_violations: the same, when the controls are flown from the start with finer steps.
        error: the largest deviation of a state in that flight, as a fraction of its range. It is
            zero with an aircraft.
        intervals: the number of intervals in the last grid.
        waypoint_times: the time at each waypoint of ``via``.
    """

    path: dict[str, Any]
    parameters: dict[str, Any]
    cost: Any
    verdict: Any
    iterations: Any
    violations: dict[str, Any]
    flown_violations: dict[str, Any]
    error: Any
    intervals: Any
    waypoint_times: Any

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
            f"{_verdict_text(self.verdict).capitalize()} after {self.iterations} iterations, "
            f"on {self.intervals} intervals: a cost of {self.cost:.7g} in {self.duration:.6g} s. "
            "Flown with finer steps, it "
            + (f"deviates by {self.error:.1e} of its range, and " if self.error else "")
            + (f"violates {missed}." if missed else "meets every constraint.")
        )


def _verdict_text(verdict: Any) -> str:
    return Verdict(int(verdict)).name.lower().replace("_", " ")
