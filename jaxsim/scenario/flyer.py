"""Flies any number of a scenario's cases, in parts, and measures its goals on each."""

from collections.abc import Callable, Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxsim import Case
from jaxsim.core.status import is_trim_failure
from jaxsim.montecarlo import Dispersions, Sample
from jaxsim.montecarlo.parts import PartRunner
from jaxsim.optimize.goals.in_flight import FlownGoals, GoalMeter
from jaxsim.optimize.goals.step_response import StepResponse

_STEP_CASES = 128  # the batch's largest step is that of its first cases, as in the tuner


class CaseFlyer:
    """One compiled flight, for any cases. ``keep`` selects what leaves the device.

    ``size`` is the number of cases in a part, which is rounded up to a multiple of the devices.
    """

    def __init__(
        self,
        case_of: Callable[[Sample], Case],
        meter: GoalMeter,
        keep: Callable[[Case, FlownGoals], Any],
        size: int,
    ) -> None:
        def fly_one(sample: Sample, largest_steps: np.ndarray) -> tuple[Any, Any]:
            flown = meter.fly(case := case_of(sample), largest_steps)
            steps = jnp.where(is_trim_failure(flown.flight.status), 0.0, jnp.array(flown.steps))
            return steps, keep(case, flown)

        self._runner, self._goals = PartRunner(fly_one, size), meter.goals
        self.size = self._runner.size

    def largest_steps(self, dispersions: Dispersions) -> np.ndarray:
        """Return what each step-response goal compares a case's step with, in any batch."""
        found = np.zeros(len(self._goals), jnp.result_type(float))
        if not any(isinstance(x, StepResponse) and not x.smallest_step for x in self._goals):
            return found
        parts = self._runner(dispersions.cases(np.arange(_STEP_CASES)), found)
        return np.concatenate([steps for steps, _ in parts]).max(axis=0)

    def __call__(self, samples: Sample, largest_steps: np.ndarray) -> Iterator[Any]:
        """Yield what is kept of a batch of cases, as parts of NumPy arrays."""
        return (kept for _, kept in self._runner(samples, largest_steps))
