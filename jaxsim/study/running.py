"""``run_study``: flies the batch, and then whichever searches were asked for."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxsim import Status, __version__
from jaxsim.backends.memory_limits import require_memory
from jaxsim.core.status import commonest_failure, is_failure, is_trim_failure
from jaxsim.graph.ops import wrapped
from jaxsim.montecarlo import (
    GridAxis,
    Sample,
    SobolIndex,
    counted_probability,
    rank_correlations,
    rare_probability,
    sobol_indices,
    worst_cases,
)
from jaxsim.montecarlo.parts import take
from jaxsim.montecarlo.rare_events import CASES_PER_LEVEL
from jaxsim.optimize import AtEvent, Limit
from jaxsim.optimize.goals.goal import Goal, Measured
from jaxsim.optimize.tuning.scoring import judge
from jaxsim.scenario import Scenario
from jaxsim.scenario.amounts import distinct
from jaxsim.study.journal import Journal
from jaxsim.study.results import GoalRisk, SearchedCase, Study
from jaxsim.study.rows import (
    RowFlyer,
    TracedCases,
    event_field,
    excess_of,
    measure_field,
    measured_in,
)

Progress = Callable[[str, int, int | None], None]

FIRST_CASES = 1024  # they give the envelopes, and the margins, which each need a linear model
WORST_CASES = 3
_RARE_BELOW = 100  # misses in the batch; more than this fix a probability within 20 %
_SOBOL_CASES = 4096
MAX_RANKED = 2**17
_BYTES_PER_VALUE = 6


def run_study(
    scenario: Scenario,
    cases: int | None = None,
    *,
    rare: bool = False,
    level_cases: int = CASES_PER_LEVEL,
    sobol: bool = False,
    worst: bool = False,
    engine: str = "auto",
    checkpoint: str | PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Study:
    """Fly a batch of a scenario's cases, and estimate the probability of missing each goal.

    Each flight is reduced to one row while it flies. The study uses every device and, under
    ``jax.distributed``, every process; each must call it, and each gets the whole result.

    Args:
        scenario: the scenario.
        cases: the size of the batch. The default is the scenario's. It is rounded up to a whole
            number of grids.
        rare: estimate each goal that fewer than 100 cases miss by subset simulation too.
        level_cases: the number of flights in each level of that.
        sobol: compute Sobol indices too, from 4,096 flights for each dispersion, and 8,192 more.
        worst: search for each goal's worst case within the dispersions' bounds.
        engine: the back end: ``"fused"``, ``"scan"`` or ``"auto"``.
        checkpoint: a file that keeps every row that is flown. If it exists, the study resumes from
            it. Delete it once the results are saved.
        progress: a function that is called after each part with the name of the stage, its flights
            so far, and their total if that is known.

    Returns:
        The results.

    Raises:
        ModelError: if no case has a trim, the table doesn't fit in memory, or the checkpoint is
            another study's.

    Example:
        >>> from jaxsim.scenario import load_scenario
        >>> from jaxsim.study import run_study
        >>> study = run_study(load_scenario(), 64)
        >>> study.table["ic/vc-kts"].shape, study.goals[0].name, study.goals[0].probability.cases
        ((64,), 'phase margin of each loop', 64)
    """
    cases = study_size(scenario, cases)
    digest = study_digest(scenario, cases, rare and level_cases, sobol, worst)
    journal = Journal(Path(checkpoint) if checkpoint else None, digest)
    run = _StudyRun(scenario, cases, engine, journal, progress or (lambda *_: None))
    if rare:
        run.estimate_rare(level_cases)
    if worst:
        run.search_worst()
    return run.results(run.sobol_indices() if sobol else {})


def study_size(scenario: Scenario, cases: int | None) -> int:
    """Return the size of the batch. A part of a grid would bias it, so it has whole grids."""
    cases, grid = scenario.cases if cases is None else cases, scenario.dispersions.grid_size
    if cases < grid:
        cause = f"a study needs at least {grid:,} cases here, one for each point of the grid"
        raise scenario.text.error(["cases"], cause if grid > 1 else "a study needs at least one")
    return cases + -cases % grid


def study_digest(scenario: Scenario, cases: int, level_cases: int, sobol: bool, worst: bool) -> str:
    """Return what identifies a study's checkpoint. ``level_cases`` is 0 without ``rare``."""
    options = cases, int(level_cases), sobol, worst, __version__, jnp.result_type(float).name
    return scenario.digest(options)


class _StudyRun:
    """A study in progress. Creating it flies the batch."""

    def __init__(
        self, scenario: Scenario, cases: int, engine: str, journal: Journal, progress: Progress
    ) -> None:
        self._scenario, self._progress, self._flown = scenario, progress, 0
        self._flyer = flyer = RowFlyer(scenario, cases, engine, journal)
        self._signal_goals = flyer.evaluator.meter.goals
        drawn = [*scenario.dispersions.distributions]
        columns = 2 * len(drawn) + 5 * len(scenario.goals) + len(flyer.events) + len(flyer.measures)
        needed = _BYTES_PER_VALUE * cases * (columns + 16)
        require_memory(needed, f"a table of {cases:,} cases", "fly fewer cases, or use --rare")
        labels = [goal.label for goal in scenario.goals]
        self._names = ["case", "cost", "seconds", "status", *drawn, *flyer.events]
        goal_names = self._named(labels)
        self._measure_names = self._named(each.label for each in flyer.measures)

        self._samples = scenario.dispersions.cases(np.arange(cases))
        self._rows = self._stage("flying", cases)(self._samples)
        self._status = self._rows["status"]
        if is_trim_failure(self._status).all():
            cause = commonest_failure(self._status).cause
            raise scenario.text.error(["start"], f"no case can be flown: {cause}")
        first = flyer.traces(take(self._samples, np.s_[:FIRST_CASES]))
        self._first, self._margins = first.flights, self._measure_margins(first)
        kinds = scenario.dispersions.distributions.values()
        self._is_exhaustive = (
            all(isinstance(x, GridAxis) for x in kinds) and not flyer.noise_blocks()
        )
        self._risks = list(map(self._count, scenario.goals, goal_names))
        self._add_worst_flights()

    def estimate_rare(self, level_cases: int) -> None:
        chosen = [i for i in self._on_signals if self._risks[i].misses < _RARE_BELOW]
        chosen = [] if self._is_exhaustive else chosen
        noise = self._flyer.noise_blocks() if chosen else {}
        for index in chosen:
            self._risks[index] = self._with_rare(self._risks[index], level_cases, noise)

    def _with_rare(self, risk: GoalRisk, level_cases: int, noise: dict[str, int]) -> GoalRisk:
        fly = self._stage(f"rare misses of {risk.name}", None)
        found = rare_probability(
            lambda samples: self._excess(risk.goal, fly(samples)),
            self._scenario.dispersions,
            cases=level_cases,
            noise=noise,
        )
        shown = take(found.misses, np.s_[:WORST_CASES])
        flights = self._flyer.traces(shown).flights if len(shown.key) else None
        return replace(risk, rare=found, rare_flights=flights)

    def search_worst(self) -> None:
        starts = [(i, case) for i in self._on_signals for case in self._risks[i].worst]
        if not starts:
            return
        fly, (owners, numbers) = self._stage("searching", None), np.transpose(starts)

        def excesses(samples: Sample) -> np.ndarray:
            rows = fly(samples)
            return np.transpose([self._excess(goal, rows) for goal in self._signal_goals])

        columns = np.array([self._signal_goals.index(self._risks[i].goal) for i in owners])
        begun = take(self._samples, numbers)
        found, excess = worst_cases(excesses, self._scenario.dispersions, begun, columns)
        rows, flights = fly(found), self._flyer.traces(found).flights
        for index in np.unique(owners):
            best, risk = max(np.flatnonzero(owners == index), key=excess.item), self._risks[index]
            searched = SearchedCase(
                take(found, best),
                int(numbers[best]),
                float(self._measured(risk.goal, rows).reading[best]),
                Status(int(rows["status"][best])),
                take(flights, [best]),
            )
            self._risks[index] = replace(risk, searched=searched)

    def sobol_indices(self) -> dict[str, dict[str, SobolIndex]]:
        dispersions, has_noise = self._scenario.dispersions, bool(self._flyer.noise_blocks())
        if not (names := [*self._responses(self._rows[:1])]):
            return {}
        fly = self._stage("Sobol indices", _SOBOL_CASES * (len(dispersions.groups) + has_noise + 2))
        found = sobol_indices(
            lambda samples: np.transpose([*self._responses(fly(samples)).values()]),
            dispersions,
            cases=_SOBOL_CASES,
            has_noise=has_noise,
        )
        return {
            name: {group: take(index, column) for group, index in found.items()}
            for column, name in enumerate(names)
        }

    def results(self, sobol: dict[str, dict[str, SobolIndex]]) -> Study:
        rows, drawn = self._rows, self._scenario.drawn(self._samples)
        table: dict[str, Any] = {"case": np.arange(len(rows), dtype=np.int32), **drawn}
        for risk in self._risks:
            table[risk.name] = self._measured(risk.goal, rows).reading
            table[risk.missed] = np.heaviside(risk.excess, 0)  # NaN stays NaN
        statistics = {name: rows[event_field(i)] for i, name in enumerate(self._flyer.events)}
        statistics |= {name: rows[measure_field(i)] for i, name in enumerate(self._measure_names)}
        statistics |= {"cost": rows["cost"]} if self._scenario.terms else {}
        table |= statistics | {"seconds": rows["seconds"], "status": self._status}
        ranked: dict[str, np.ndarray] = {}
        for risk in self._risks:
            ranked |= {risk.name: risk.response, risk.missed: table[risk.missed]}
        ranked |= self._responses(rows[:MAX_RANKED])
        values = take(self._samples.values, np.s_[:MAX_RANKED])
        correlations = {n: rank_correlations(values, x[:MAX_RANKED]) for n, x in ranked.items()}
        return Study(
            scenario=self._scenario,
            table=table,
            samples=self._samples,
            goals=self._risks,
            statistics=[*statistics],
            correlations=correlations,
            first_flights=self._first,
            flights=self._flown,
            sobol=sobol,
        )

    @property
    def _on_signals(self) -> list[int]:
        """The indices of the goals that every flight measures."""
        return [i for i, risk in enumerate(self._risks) if risk.goal in self._signal_goals]

    def _named(self, labels: Iterable[str]) -> list[str]:
        self._names += (found := distinct(labels, self._names))
        return found

    def _stage(self, name: str, total: int | None) -> Callable[[Sample], np.ndarray]:
        """Return a function that flies cases, and reports them as this stage's progress."""
        begun = self._flown
        self._progress(name, 0, total)

        def advance(count: int) -> None:
            self._flown += count
            self._progress(name, self._flown - begun, total)

        return lambda samples: self._flyer.rows(samples, advance)

    def _measure_margins(self, first: TracedCases) -> dict[Goal, Measured]:
        """Return the margin goals' measurements of every case. Most may be NaN."""
        trimmed = np.flatnonzero(~is_trim_failure(first.flights.status))
        found = {}
        for goal in (x for x in self._scenario.goals if x not in self._signal_goals):
            found[goal] = Measured(*np.full((3, len(self._rows)), np.nan, np.float32))
        if first.engaged and len(trimmed):
            with self._scenario.text.at("goal"):
                margins = self._flyer.evaluator.margins(take(first.engaged, trimmed))
            for goal, measured in margins.items():
                for column, values in zip(found[goal], measured, strict=True):
                    column[trimmed] = values
        return found

    def _measured(self, goal: Any, rows: np.ndarray) -> Measured:
        return self._margins.get(goal) or measured_in(rows, self._signal_goals.index(goal))

    def _excess(self, goal: Goal, rows: np.ndarray) -> np.ndarray:
        excess = excess_of(self._measured(goal, rows), rows["status"])
        excess[FIRST_CASES if goal in self._margins else len(excess) :] = np.nan
        return excess

    def _response(self, goal: Goal, rows: np.ndarray) -> np.ndarray:
        response = self._measured(goal, rows).reading
        if isinstance(goal, AtEvent) and goal.target is not None:
            at_event = rows[event_field(self._flyer.events.index(goal.reads[1]))]
            response = goal.target + wrapped(at_event - goal.target, goal.period)
        elif isinstance(goal, Limit) and None not in (goal.at_least, goal.at_most):
            response = self._excess(goal, rows)
        is_failed = is_failure(rows["status"])
        return np.where(is_failed, np.nan, response) if is_failed.any() else response

    def _responses(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return what sensitivities are taken of: the goals on signals, and the measures."""
        found = {
            (risk := self._risks[i]).name: self._response(risk.goal, rows) for i in self._on_signals
        }
        for index, measure in enumerate(self._flyer.measures):
            if self._scenario.file.measure or not measure.kind.startswith("time"):
                values = np.where(is_failure(rows["status"]), np.nan, rows[measure_field(index)])
                found[self._measure_names[index]] = values
        return found

    def _count(self, goal: Goal, name: str) -> GoalRisk:
        excess = self._excess(goal, self._rows)
        judged = np.flatnonzero(~is_trim_failure(self._status))
        stopped = bool(is_failure(self._status[judged]).any())
        judged = judged[judged < FIRST_CASES] if goal in self._margins else judged
        score = judge(goal, take(self._measured(goal, self._rows), judged), judged, stopped)
        misses, counted = int((excess > 0).sum()), int((~np.isnan(excess)).sum())
        # Of the flights that stop, the earliest is the worst.
        worst = np.lexsort((self._rows["seconds"], -excess))[: min(WORST_CASES, counted)].tolist()
        probability = counted_probability(misses, counted)
        if self._is_exhaustive and goal not in self._margins:
            probability = replace(probability, low=probability.estimate, high=probability.estimate)
        (missed,), response = self._named([f"{name} missed"]), self._response(goal, self._rows)
        return GoalRisk(name, missed, score, misses, probability, excess, response, worst)

    def _add_worst_flights(self) -> None:
        if numbers := [number for risk in self._risks for number in risk.worst]:
            flights = self._flyer.traces(take(self._samples, numbers)).flights
            ends = accumulate(len(risk.worst) for risk in self._risks)
            self._risks = [
                replace(risk, worst_flights=take(flights, np.s_[end - len(risk.worst) : end]))
                for risk, end in zip(self._risks, ends, strict=True)
            ]
