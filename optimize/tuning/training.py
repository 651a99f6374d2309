"""The cases that the optimiser sees: their first choice, and what validation adds to them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from jaxsim.montecarlo.parts import take
from jaxsim.optimize.goals.goal import MarginGoal
from jaxsim.optimize.goals.oscillation import Oscillation
from jaxsim.optimize.tuning.rollouts import Flights, Rollouts
from jaxsim.optimize.tuning.sampling import representative, standardised
from jaxsim.optimize.tuning.scoring import PASSES
from jaxsim.optimize.tuning.validation import Validated, Validator

FIRST_PENALTY, STRICT_PENALTY = 3.0, 150.0  # for each unit of excess, as multiples of the cost
_MARGIN_CASES = 4  # at first; validation adds any that turn out worse
_MAX_ADDED = 4  # lost cases in one check
_MAX_TIGHTENING = 0.5  # of a goal's limit


@dataclass
class Training:
    """The training cases, by number, and how the optimiser weighs the hard goals."""

    cases: list[int]  # they stand for all cases in the means
    dispersed_cases: list[int]  # as many again, which are flown with other gains and delays
    margin_cases: list[int]
    tightening: list[float]  # by how much each goal reads lower here than in validation
    is_long: bool
    hard_cases: list[int] = field(default_factory=list)  # they failed validation; not in the means
    penalty: float = FIRST_PENALTY
    is_relaxed: bool = False  # the hard goals can't all be met, so none may get worse


def first_training(
    rollouts: Rollouts, validator: Validator, pool: np.ndarray, count: int
) -> Training:
    """Choose ``count`` cases of the pool, so that their starts and results are like the pool's."""
    sampler, nominal = rollouts.sampler, rollouts.robustness.nominal(len(pool))
    is_long = any(isinstance(goal, Oscillation) for goal in rollouts.goals) or not sampler.case
    values = np.tile(sampler.space.original, (len(pool), 1))
    outcome = rollouts.fly(Flights(values, pool, nominal, np.full(len(pool), is_long)))
    if outcome.counts.any():
        pool, outcome = pool[outcome.counts], take(outcome, outcome.counts)
    results = standardised([*outcome.terms.T, *outcome.measured.surrogate.T], len(pool))
    drawn = standardised(take(sampler.original.engaged, pool), len(pool))
    components = np.linalg.svd(drawn, full_matrices=False)[0][:, :3] if drawn.size else drawn
    features = np.hstack([results, standardised([*components.T], len(pool))])
    cases = pool[representative(features, count * (2 if rollouts.robustness.dispersed else 1))]

    margin_goals = [goal for goal in rollouts.goals if isinstance(goal, MarginGoal)]
    worst = _margin_cases(validator.original)
    margin_cases = [*dict.fromkeys([*worst, *validator.margin_cases.tolist()])][:_MARGIN_CASES]
    if any(goal.judged_over != "worst" for goal in margin_goals):
        margin_cases = validator.margin_cases.tolist()
    nominal_cases, dispersed = cases[:count].tolist(), cases[count:].tolist()
    return Training(nominal_cases, dispersed, margin_cases, [0.0] * len(rollouts.goals), is_long)


def _margin_cases(found: Validated, above: float = 0.0) -> list[int]:
    """Return the worst case of each margin whose value is above a level."""
    scores = (each for each in (*found.score.goals, *found.guards) if each.value > above)
    cases = (each.worst_case for each in scores if isinstance(each.goal, MarginGoal))
    return [case for case in cases if case is not None]


def revised(training: Training, found: Validated, cost: float, values: Sequence[float]) -> Training:
    """Return the training that validation calls for, given its own cost and goals' values."""
    score, tightening = found.score, [*training.tightening]
    failing = [*score.lost[:_MAX_ADDED]]
    for index, each in enumerate(score.goals):
        if not (each.goal.hard and each.excess and each.worst_case is not None):
            continue
        if each.goal.judged_over != "worst":
            gap = min(each.value - values[index], _MAX_TIGHTENING)
            if values[index] <= PASSES - tightening[index]:  # training believed that it passed
                tightening[index] = max(gap, tightening[index])
        elif not isinstance(each.goal, MarginGoal):
            failing.append(each.worst_case)
    # Trouble that comes late shows as an extension, or as soft goals, far dearer than in training.
    is_late = score.later > 3 * abs(sum(score.terms)) or score.cost - score.later > 2 * abs(cost)
    return replace(
        training,
        hard_cases=[*dict.fromkeys([*training.hard_cases, *failing])],
        margin_cases=[*dict.fromkeys([*training.margin_cases, *_margin_cases(found, 0.995)])],
        tightening=tightening,
        is_long=training.is_long or bool(is_late and not score.lost),
    )
