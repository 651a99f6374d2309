"""The objective on a fixed set of training cases: its value at any point, and its local model."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from jaxsim.montecarlo.parts import take
from jaxsim.optimize.goals.goal import Goal, MarginGoal
from jaxsim.optimize.parameter_space import Space
from jaxsim.optimize.tuning.gradients import PERTURBATION, blended, central_differences
from jaxsim.optimize.tuning.loop_margins import AnalysedCases, MarginMeter, MarginRow
from jaxsim.optimize.tuning.robustness import integrator_floors
from jaxsim.optimize.tuning.rollouts import Flights, Outcome, Rollouts
from jaxsim.optimize.tuning.scoring import (
    CLEAR_OF_STOP,
    PASSES,
    cost_weights,
    count_averaged,
    lost_flights,
)
from jaxsim.optimize.tuning.training import FIRST_PENALTY, STRICT_PENALTY, Training
from jaxsim.optimize.tuning.trust_region import Criterion, LocalModel

MAX_DIFFERENCED = 32  # with more parameters than this, gradients are exact
# Hard goals are aimed a little inside their limits, to leave room for cases that weren't flown.
MARGIN_TARGET, SIGNAL_TARGET = 0.985, 0.97
_FAILURE_PENALTY = 10.0  # for each flight that stops
_SHRUNK, _SHRINKING_COST = math.log(1 / 4), 0.002  # for each factor of e beyond, squared
_WORST_FLIGHTS = 8
_TAIL_STEPS = (-0.5, -0.15, -0.04, 0.04, 0.15, 0.5)  # in the optimiser's coordinates
_TAIL_CORNERS = 8
_REMEMBERED = 16  # evaluations


class Evaluation:
    """The training flights at one point. Their margins are measured when they are first needed."""

    def __init__(self, objective: "Objective", x: np.ndarray, outcome: Outcome) -> None:
        self._objective, self.x, self.outcome = objective, x, outcome
        self.results = _results(outcome)

    @cached_property
    def analysed(self) -> AnalysedCases:
        objective = self._objective
        assert objective.meter
        numbers = np.array(objective.training.margin_cases)
        return objective.meter.analyse(objective.space.values(self.x), numbers)


def _results(outcome: Outcome) -> np.ndarray:
    failed = outcome.stopped | ~outcome.counts
    return np.where(failed[:, None], np.nan, outcome.quantities().astype(float))


class Objective:
    """The tuner's objective, for one ``Training``. Points are in the parameter space."""

    def __init__(
        self,
        rollouts: Rollouts,
        meter: MarginMeter | None,
        space: Space,
        training: Training,
        smoothness: float,
        crossovers: dict[str, float],
    ) -> None:
        self.rollouts, self.meter, self.space, self.training = rollouts, meter, space, training
        robustness, count = rollouts.robustness, len(training.cases)
        self.goals: list[Goal] = [*rollouts.goals, *(robustness.guards if meter else ())]
        self._numbers = np.array([*training.cases, *training.dispersed_cases, *training.hard_cases])
        order, self._spread = np.arange(len(self._numbers)), robustness.nominal(len(self._numbers))
        self._in_mean = order < count + len(training.dispersed_cases)
        is_dispersed = self._in_mean & (order >= count)
        self._spread[is_dispersed] = robustness.spread(is_dispersed.sum(), crossovers)
        self._is_binding = robustness.is_asked | ~is_dispersed
        self._curvature = math.sqrt(smoothness) * space.curvature_matrix(space.is_free)
        self._floors = integrator_floors(rollouts.sampler.case, space)
        self._last: dict[bytes, Evaluation] = {}
        (self.original,) = self.evaluate(np.zeros((1, len(space.names))))
        self._weights = [*cost_weights(rollouts.goals, self.original.outcome), 0.0, 0.0]
        self._ceilings: list[float] = []  # each goal's value, and the cost, at the original
        self._least_scale = 0.0
        first = self.model(self.original, 1.0)
        self._ceilings = [*(each.top for each in first.criteria[: len(self.goals)]), first.smooth]
        self._least_scale = 0.001 * abs(first.smooth)

    def fly(self, points: np.ndarray) -> list[Outcome]:
        """Fly the training cases at each point. The hard cases are always flown for longer."""
        count, values = len(self._numbers), self.space.values(points)
        point, flight = np.divmod(np.arange(len(points) * count), count)
        outcome = self.rollouts.fly(self._flights(values[point], flight))
        return [take(outcome, point == index) for index in range(len(points))]

    def _flights(self, values: np.ndarray, rows: np.ndarray) -> Flights:
        is_long = self.training.is_long | ~self._in_mean[rows]
        return Flights(values, self._numbers[rows], self._spread[rows], is_long)

    def evaluate(self, points: np.ndarray) -> list[Evaluation]:
        found = [Evaluation(self, x, y) for x, y in zip(points, self.fly(points), strict=True)]
        recent = [*self._last.items(), *((each.x.tobytes(), each) for each in found)]
        self._last = dict(recent[-_REMEMBERED:])
        return found

    def at(self, x: np.ndarray) -> Evaluation:
        return self._last.get(x.tobytes()) or self.evaluate(x[None])[0]

    def scale(self, at: Evaluation) -> float:
        """Return the size of the cost, which the penalties and the tolerances are relative to."""
        return max(abs(self.model(at, 0.0, has_margins=False).smooth), self._least_scale) or 1.0

    def merit(self, at: Evaluation, scale: float, has_margins: bool = True) -> float:
        """Return the objective with its penalties. Without the margins, it is a lower bound."""
        model = self.model(at, scale, has_margins)
        failures = _FAILURE_PENALTY * self.training.penalty * scale * self.failures(at)
        return model.smooth + sum(each.hard for each in model.criteria) + failures

    def failures(self, at: Evaluation) -> int:
        """Return the number of flights that fail, or that end against a stop since tuning."""
        is_lost = lost_flights(at.outcome, self.original.outcome) & self._is_binding
        return int((at.outcome.failed | is_lost).sum())

    def hard_excess(self, at: Evaluation) -> float:
        """Return the sum of the hard goals' values above 1."""
        pairs = zip(self.rollouts.goals, self.model(at, 1.0).criteria, strict=False)
        return sum(max(each.top - PASSES, 0.0) for goal, each in pairs if goal.hard)

    def linearised(self, at: Evaluation, scale: float, step: float, seed: int) -> LocalModel:
        """Return the local model with its derivatives. ``step`` is that of central differences."""
        x, free, first = at.x, np.flatnonzero(self.space.is_free), np.zeros(())
        if len(free) > MAX_DIFFERENCED:
            first = self.exact_gradients(x, seed)
            free = free[~first[..., free].any(axis=(0, 1))]
        ends = self.space.clip(x + np.array([[-step], [step]]))

        def results(points: np.ndarray) -> np.ndarray:
            return np.array(list(map(_results, self.fly(points))))

        differenced, second = central_differences(results, x, at.results, ends, free)
        return self.model(at, scale, True, (first + differenced, second))

    def exact_gradients(self, x: np.ndarray, seed: int) -> np.ndarray:
        shape = (len(self._numbers), len(x))
        perturbations = (
            np.random.default_rng(seed).normal(0, PERTURBATION, shape) * self.space.is_free
        )
        points = x + np.concatenate([perturbations, -perturbations])
        flights = self._flights(self.space.values(points), np.tile(np.arange(shape[0]), 2))
        outcome, gradients = self.rollouts.differentiate(flights)
        gradients *= (self.space.derivatives(points) * self.space.is_free)[:, None]
        return blended(_results(outcome), gradients, perturbations)

    def model(
        self,
        at: Evaluation,
        scale: float,
        has_margins: bool = True,
        derivatives: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> LocalModel:
        """Return the local model. Without the flights' ``derivatives``, only its values count."""
        x, results, training = at.x, np.nan_to_num(at.results), self.training
        first, second = derivatives or np.zeros((2, *results.shape, 0))
        size, is_known = first.shape[-1], np.isfinite(at.results)
        mean = _selection(results[:, 0], is_known[:, 0] & self._in_mean, None)
        roughness, slope = self._regularisation(x, scale)
        cost = float((mean @ results[:, 0]).sum()) + roughness
        gradient = (mean @ first[:, 0]).sum(axis=0) + slope[:size]
        curvature = (mean @ second[:, 0]).sum(axis=0)

        pieces = self._margin_pieces(at, bool(derivatives)) if has_margins else {}
        criteria = []
        for index, goal in enumerate(self.goals):
            weight, column = self._weights[index], index + 1
            if isinstance(goal, MarginGoal):
                rows, jacobian = pieces.get(goal, (np.zeros(0), np.zeros((0, size))))
            else:
                counts = self._is_binding if goal.hard else self._in_mean
                counts = counts & (self._in_mean | (goal.judged_over == "worst"))
                chosen = _selection(results[:, column], is_known[:, column] & counts, goal)
                if goal.judged_over == "tail" and len(chosen):
                    counts = counts & is_known[:, column]
                    others = _nearby_tails(results[:, column], first[:, column], counts, goal)
                    chosen = np.vstack([chosen, *others])
                rows, jacobian = chosen @ results[:, column], chosen @ first[:, column]
                if len(rows):
                    squares = jacobian[0] ** 2
                    if goal.judged_over == "rms":  # its square is the mean of the flights' squares
                        squares = np.square(first[is_known[:, column] & counts, column]).mean(0)
                    curvature += 2 * weight * (squares + rows[0] * (chosen[0] @ second[:, column]))
            criteria.append(Criterion(rows, jacobian, weight, *self._limit(index, scale)))
        if training.is_relaxed and self._ceilings and scale:
            criteria += self._no_worse(LocalModel(cost, gradient, criteria, curvature, scale))
        criteria += self._stops(at, first, training.penalty * scale)
        criteria += self._integrators(x, size, FIRST_PENALTY * scale)
        return LocalModel(cost, gradient, criteria, curvature, scale)

    def _no_worse(self, model: LocalModel) -> list[Criterion]:
        """Return the criteria that keep each hard goal, and the cost, as good as the original's."""
        scale, strict = model.scale, STRICT_PENALTY * model.scale
        goals = zip(self.rollouts.goals, model.criteria, self._ceilings, strict=False)
        found = [
            each._replace(weight=0.0, limit=max(ceiling, each.limit), penalty=strict)
            for goal, each, ceiling in goals
            if goal.hard
        ]
        row, jacobian = np.array([model.smooth / scale]), model.smooth_gradient[None] / scale
        return [*found, Criterion(row, jacobian, 0.0, self._ceilings[-1] / scale - 0.02, strict)]

    def _regularisation(self, x: np.ndarray, scale: float) -> tuple[float, np.ndarray]:
        """Return the small costs of a rough table and of a vanishing gain, and their gradient.

        A damper may be there for disturbances that the cases lack, so it shrinks only for a reason.
        """
        bends, shrinks = self._curvature @ x, np.minimum(x - _SHRUNK, 0.0) * self.space.is_log
        value = bends @ bends + _SHRINKING_COST * shrinks @ shrinks
        slope = 2 * (bends @ self._curvature + _SHRINKING_COST * shrinks)
        return scale * value, scale * slope

    def _limit(self, index: int, scale: float) -> tuple[float, float]:
        """Return a goal's limit and its penalty."""
        goal = self.goals[index]
        limit = MARGIN_TARGET if isinstance(goal, MarginGoal) else SIGNAL_TARGET
        if index >= len(self.rollouts.goals):  # a default margin needn't beat a stable original's
            original = self._ceilings[index] if self._ceilings else limit
            return max(limit, original) if original < 2 else limit, FIRST_PENALTY * scale
        penalty = 1.0 if self.training.is_relaxed else self.training.penalty
        return limit - self.training.tightening[index], goal.hard * penalty * scale

    def _margin_pieces(
        self, at: Evaluation, has_gradients: bool
    ) -> dict[Goal, tuple[np.ndarray, np.ndarray]]:
        """Return each margin goal's rows and their Jacobian."""
        goals = [goal for goal in self.goals if isinstance(goal, MarginGoal)]
        if not (self.meter and goals):
            return {}
        rows = {goal: self.meter.rows(goal, at.analysed) for goal in goals}
        gradients: dict[MarginRow, np.ndarray] = {}
        if has_gradients:
            slopes = {
                row: goal.slope_at(row.crossing.margin) if row.crossing else 1.0
                for goal, own in rows.items()
                for row in own
                if row.value > 0.7 or not goal.hard or self._weights[self.goals.index(goal)]
            }
            gradients = self.meter.gradients(at.x, self.space.is_free, at.analysed, slopes)
        found: dict[Goal, tuple[np.ndarray, np.ndarray]] = {}
        for goal, own in rows.items():
            values, zero = np.array([row.value for row in own]), np.zeros(len(at.x) * has_gradients)
            jacobian = np.reshape([gradients.get(row, zero) for row in own], (len(own), len(zero)))
            is_worst = goal.judged_over == "worst"
            chosen = np.eye(len(own)) if is_worst else _selection(values, values == values, goal)
            found[goal] = chosen @ values, chosen @ jacobian
        return found

    def _stops(self, at: Evaluation, first: np.ndarray, penalty: float) -> list[Criterion]:
        """Return the criterion that keeps each control off a stop that the original stayed off."""
        columns = np.s_[:, 1 + len(self.rollouts.goals) :]
        is_held = (self.original.results[columns] < CLEAR_OF_STOP) & self._is_binding[:, None]
        is_near = is_held & (at.results[columns] > 0.2)
        rows = at.results[columns][is_near]
        return [Criterion(rows, first[columns][is_near], 0.0, CLEAR_OF_STOP, penalty)]

    def _integrators(self, x: np.ndarray, size: int, penalty: float) -> Sequence[Criterion]:
        unit, found = np.eye(len(x)), []
        for ki, kp, floor in self._floors:
            row = (0.0 if kp is None else unit[kp]) - unit[ki]
            found.append(Criterion(np.array([row @ x]), row[None, :size], 0.0, -floor, penalty))
        return found


def _selection(values: np.ndarray, counts: np.ndarray, goal: Goal | None) -> np.ndarray:
    """Return the matrix that makes a goal's rows from the flights' values. None takes the mean."""
    order = np.flatnonzero(counts)[np.argsort(-values[counts], kind="stable")]
    is_worst = goal and goal.judged_over == "worst"
    order = order[: _WORST_FLIGHTS if is_worst else goal and count_averaged(goal, len(order))]
    rows = (order[:, None] == np.arange(len(values))).astype(float)
    if goal and goal.judged_over == "rms" and len(rows):
        # With these weights, the weighted sums are the RMS and its gradient.
        excess = values[order].clip(0)
        return (excess @ rows)[None] / (math.sqrt(len(rows) * excess @ excess) or 1.0)
    return rows if is_worst or not len(rows) else rows.mean(axis=0, keepdims=True)


def _nearby_tails(
    values: np.ndarray, slopes: np.ndarray, counts: np.ndarray, goal: Goal
) -> list[np.ndarray]:
    """Return the selections that would be the tail after steps along axes and diagonals.

    Without them, a step that helps the present tail lets other flights take its place.
    """
    size = slopes.shape[1]
    corners = np.random.default_rng(0).choice([-1.0, 1.0], (size, _TAIL_CORNERS * bool(size)))
    directions = np.hstack([slopes, slopes @ corners]).T
    moved = (values + step * slope for slope in directions for step in _TAIL_STEPS)
    found = [_selection(each, counts, goal)[0] for each in moved]
    return list(np.unique(found, axis=0)) if found else []
