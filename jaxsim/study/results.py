"""What a study finds."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from jaxsim import Flight, Status
from jaxsim.core.status import MAX_UNTRIMMED_FRACTION, is_failure
from jaxsim.montecarlo import Probability, RareProbability, Sample, SobolIndex
from jaxsim.optimize.goals.goal import Goal
from jaxsim.optimize.tuning.scoring import GoalScore
from jaxsim.scenario import Scenario


class SearchedCase(NamedTuple):
    """The worst case that the search by gradient has found for a goal."""

    sample: Sample  # for ``Scenario.fly``
    start: int  # the case that it began from, whose turbulence and choices it keeps
    reading: float
    status: Status
    flight: Flight


@dataclass(frozen=True, eq=False)
class GoalRisk:
    """One goal's results in a study.

    Attributes:
        name: the goal's column in ``Study.table``.
        missed: the column that says whether each case misses it.
        score: the goal judged on the batch, as ``jaxsim fly`` judges it.
        misses: the number of the batch's cases that miss it. A flight that stops misses every goal.
        counted: the probability of a miss, from that count. Cases with no trim or with nothing to
            measure are left out.
        excess: how far each case is beyond the goal. Above zero is a miss, and NaN is left out.
        response: each case's measurement as a smooth quantity, of which the sensitivities are
            taken. At an event it keeps its sign, and between two limits it is ``excess``.
        worst: the numbers of the worst cases, worst first.
        worst_flights: their flights, as a batch.
        rare: the probability by subset simulation, if that was run.
        rare_flights: a batch of a few flights that it found to miss, if it found any.
        searched: the worst case within the dispersions' bounds, if that was searched for. It has a
            ``sample`` to fly, the ``start`` case whose turbulence it keeps, its ``reading`` and
            its ``status``.
    """

    name: str
    missed: str
    score: GoalScore
    misses: int
    counted: Probability
    excess: np.ndarray
    response: np.ndarray
    worst: list[int]
    worst_flights: Flight | None = None
    rare: RareProbability | None = None
    rare_flights: Flight | None = None
    searched: SearchedCase | None = None

    @property
    def goal(self) -> Goal:
        """The goal."""
        return self.score.goal

    @property
    def probability(self) -> Probability:
        """The better estimate: ``rare``, unless the batch contradicts it or bounds it closer."""
        rare, counted = self.rare, self.counted
        if not rare or counted.low > rare.high or (not rare.estimate and self.misses):
            return counted
        return rare if rare.estimate or rare.high < counted.high else counted

    @property
    def passes(self) -> bool:
        """Whether the goal is met. With a ``risk``, the whole interval must be below that."""
        return self.probability.high <= self.goal.risk if self.goal.risk else self.score.passes


@dataclass(frozen=True, eq=False)
class Study:
    """The results of ``run_study``.

    Attributes:
        scenario: the scenario.
        table: a column for ``case``, each drawn value, each goal and whether it is missed, each
            event's time and records, each measure, ``cost``, ``seconds`` flown, and ``status``.
            A goal is in its own units, and ``status`` has the codes of ``jaxsim.Status``.
        samples: what the cases drew, as a batch.
        goals: each goal's results.
        statistics: the names of the columns that hold events and measures.
        correlations: for each goal, each goal's misses and each measure, by the column's name, its
            rank correlation with each drawn value.
        sobol: for each goal and measure, each dispersion's Sobol indices, if they were asked for.
        first_flights: a batch of the first cases' flights, for their envelopes.
        flights: the number of flights that were flown in all.
    """

    scenario: Scenario
    table: dict[str, np.ndarray]
    samples: Sample
    goals: list[GoalRisk]
    statistics: list[str]
    correlations: dict[str, dict[str, float]]
    first_flights: Flight
    flights: int
    sobol: dict[str, dict[str, SobolIndex]] = field(default_factory=dict)

    @property
    def cases(self) -> int:
        """The number of cases in the batch."""
        return len(self.table["case"])

    @property
    def outcomes(self) -> dict[Status, int]:
        """How many of the cases have each status."""
        return {Status(s): int(n) for s, n in enumerate(np.bincount(self.table["status"])) if n}

    @property
    def untrimmed(self) -> int:
        """The number of cases that have no trim, and so are in no probability."""
        return sum(count for status, count in self.outcomes.items() if status.is_trim_failure)

    @property
    def stopped(self) -> int:
        """The number of flights that stopped by mishap."""
        return sum(n for status, n in self.outcomes.items() if is_failure(status)) - self.untrimmed

    @property
    def failed(self) -> list[GoalRisk]:
        """The hard goals that aren't met. None is met if over 5 % of the cases have no trim."""
        is_biased = self.untrimmed > MAX_UNTRIMMED_FRACTION * self.cases
        return [each for each in self.goals if each.goal.hard and (is_biased or not each.passes)]

    def to_pandas(self) -> Any:
        """Convert the table. This needs pandas.

        Returns:
            A ``DataFrame`` that is indexed by ``case``. Its ``status`` has the statuses' names.
        """
        import pandas

        names = status_names(self.table["status"])
        return pandas.DataFrame(self.table | {"status": names}).set_index("case")


def status_names(codes: np.ndarray) -> np.ndarray:
    names = np.full(max(Status) + 1, "", object)
    names[[*Status]] = [status.name for status in Status]
    return names[codes]
