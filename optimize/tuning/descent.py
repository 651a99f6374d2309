"""The search: steps on the training cases, which validation revises until both agree."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
import optax

from jaxsim.optimize.parameter_space import Space
from jaxsim.optimize.tuning.first_order import for_line_search, lagrangian
from jaxsim.optimize.tuning.objective import Objective
from jaxsim.optimize.tuning.screening import escape_plateau, regain, without_needless_changes
from jaxsim.optimize.tuning.training import FIRST_PENALTY, STRICT_PENALTY, Training, revised
from jaxsim.optimize.tuning.trials import FlownTrials
from jaxsim.optimize.tuning.trust_region import TrustRegionState
from jaxsim.optimize.tuning.validation import Validated, Validator

_STEPS_BETWEEN_CHECKS = 10
_FAR = 2.5  # a move of this much, in the optimiser's coordinates, is checked at once
_STALLED_STEPS, _MIN_GAIN = 3, 0.004  # the search ends after this many steps that gain less
_DIFFERENCE_STEPS = (0.07, 0.2)  # the narrowest and the widest, in the optimiser's coordinates
_MAX_RETREATS = 6
_MAX_JUMPS = 3
_MAX_LOOSENED, _LOOSENING = 8, 0.12
_PENALTY_GROWTH = 4.0


@dataclass
class Progress:
    """The state of a tuning run, which is all that a checkpoint needs."""

    x: np.ndarray
    opt_state: Any
    training: Training
    checked: np.ndarray  # the last point at which validation lost no case
    multipliers: np.ndarray = field(default_factory=lambda: np.zeros(0))
    history: list[float] = field(default_factory=list)  # the training cost at each step
    checks: list[tuple[int, float]] = field(default_factory=list)
    stalled: int = 0
    jumps: int = 0
    is_done: bool = False


class Descent:
    """The steps of one optimiser, and the checks between them."""

    def __init__(
        self,
        objective_of: Callable[[Training], Objective],
        space: Space,
        validator: Validator,
        optimizer: optax.GradientTransformation,
    ) -> None:
        self._objective_of, self._space, self._validator = objective_of, space, validator
        self._optimizer = optax.with_extra_args_support(optimizer)
        self._objective: Objective | None = None
        self._cost_scale = abs(validator.original.score.cost) or 1.0

    def begin(self, x: np.ndarray, training: Training) -> Progress:
        return Progress(x, self._optimizer.init(self._space.named(x)), training, x)

    def objective(self, run: Progress) -> Objective:
        known = self._objective
        if not known or replace(known.training, penalty=run.training.penalty) != run.training:
            known = self._objective = self._objective_of(run.training)
        known.training = run.training
        return known

    def merit(self, run: Progress) -> float:
        objective = self.objective(run)
        return objective.merit(objective.at(run.x), self._cost_scale)

    def step(self, run: Progress) -> None:
        if isinstance(run.opt_state, TrustRegionState):
            self._trust_region_step(run)
        else:
            self._first_order_step(run)

    def _trust_region_step(self, run: Progress) -> None:
        objective, space = self.objective(run), self._space
        trials = FlownTrials(objective, run.x)
        width, before = float(np.clip(run.opt_state.radius / 2, *_DIFFERENCE_STEPS)), trials.merit
        model = objective.linearised(trials.start, trials.scale, width, len(run.history))
        bounds = (space.clip(np.array([[-np.inf], [np.inf]])) - run.x) * space.is_free
        updates, run.opt_state = self._optimizer.update(
            space.named(model.smooth_gradient),
            run.opt_state,
            space.named(run.x),
            model=model,
            bounds=np.sort(bounds, axis=0),
            trials=trials,
        )
        run.x = space.clip(run.x + np.array([*updates.values()]))
        run.history.append(float(model.smooth))
        run.stalled = run.stalled + 1 if before - trials.merit < _MIN_GAIN * trials.scale else 0
        # A penalty that is too weak lets the cost lead the search away from the hard goals.
        training = run.training
        old, new = map(objective.hard_excess, (trials.start, objective.at(run.x)))
        if new > 0.8 * old and training.penalty < STRICT_PENALTY and not training.is_relaxed:
            penalty = min(training.penalty * _PENALTY_GROWTH, STRICT_PENALTY)
            run.training, run.stalled = replace(training, penalty=penalty), 0

    def _first_order_step(self, run: Progress) -> None:
        objective, space = self.objective(run), self._space
        scale, seed = objective.scale(objective.at(run.x)), len(run.history)

        def evaluate(x: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, float]:
            model = objective.linearised(objective.at(space.clip(x)), scale, 0.1, seed)
            if len(run.multipliers) != len(model.criteria):
                run.multipliers = np.zeros(len(model.criteria))
            value, gradient, multipliers = lagrangian(model, run.multipliers)
            return value / self._cost_scale, gradient / self._cost_scale, multipliers, model.smooth

        value, gradient, multipliers, cost = evaluate(run.x)
        grad, params = (space.named(jax.numpy.asarray(x, float)) for x in (gradient, run.x))
        value_fn = for_line_search(lambda x: evaluate(x)[:2], space.names)
        with jax.disable_jit():
            updates, run.opt_state = self._optimizer.update(
                grad, run.opt_state, params, value=value, grad=grad, value_fn=value_fn
            )
        step = np.nan_to_num([float(updates[name]) for name in space.names])
        run.x, run.multipliers = space.clip(run.x + step) * space.is_free, multipliers
        run.history.append(float(cost))

    def check_if_due(self, run: Progress, steps: int) -> None:
        """Validate at intervals, and when the steps stall or run out."""
        taken, has_stalled = len(run.history), run.stalled >= _STALLED_STEPS
        if has_stalled and taken < steps and self._goes_on(run):
            return
        is_due = taken % _STEPS_BETWEEN_CHECKS == 0 or abs(run.x - run.checked).max() > _FAR
        if not (has_stalled or is_due or taken == steps):
            return
        if has_stalled or taken == steps:
            run.x = without_needless_changes(self.objective(run), run.x)
        found = self._validator.offer(self._space.rounded(run.x))
        run.checks.append((taken, found.score.cost))
        objective = self.objective(run)
        criteria = objective.model(objective.at(run.x), 1.0).criteria
        training = revised(run.training, found, run.history[-1], [each.top for each in criteria])
        if training != run.training:
            self._restart(run, training)
            if found.score.lost and taken < steps:
                run.x = regain(self.objective(run), run.x, run.checked)
                self._restart(run, training)
        elif has_stalled:
            run.is_done = True
        if not found.score.lost:
            run.checked = run.x
        if run.is_done or taken == steps:
            self._retreat(run, found)
            self._loosen_limits()

    def _goes_on(self, run: Progress) -> bool:
        """Try what may move a stalled search: a jump, or giving up on the hard goals."""
        objective, training = self.objective(run), run.training
        if run.jumps < _MAX_JUMPS:
            x = escape_plateau(objective, run.x)
            run.jumps = _MAX_JUMPS if x is None else run.jumps + 1
            if x is not None:
                run.x = x
                self._restart(run, training)
                return True
        if objective.hard_excess(objective.at(run.x)) and not training.is_relaxed:
            self._validator.offer(self._space.rounded(run.x))
            if self._validator.best.score.failed:
                run.x = self._space.coordinates(self._validator.best.values) * self._space.is_free
                self._restart(run, replace(training, penalty=FIRST_PENALTY, is_relaxed=True))
                return True
        return False

    def _restart(self, run: Progress, training: Training) -> None:
        run.training, run.stalled = training, 0
        if isinstance(run.opt_state, TrustRegionState):
            run.opt_state = run.opt_state._replace(
                radius=np.maximum(run.opt_state.radius, 0.2), last_point=run.x
            )

    def _retreat(self, run: Progress, found: Validated) -> None:
        """If the last point can't be kept, bisect between it and the best one that can."""
        best = self._space.coordinates(self._validator.best.values) * self._space.is_free
        if found.score.cost < 0.99 * self._validator.best.score.cost:
            low, high, fraction = 0.0, 1.0, 0.85
            for _ in range(_MAX_RETREATS):
                values = self._space.rounded(best + fraction * (run.x - best))
                is_kept = self._validator.offer(values) is self._validator.best
                low, high = (fraction, high) if is_kept else (low, fraction)
                if low > 0.8:
                    return
                fraction = (low + high) / 2

    def _loosen_limits(self) -> None:
        """Move each tuned limit back towards its original, for as long as validation gains.

        A limit acts in so few cases that the training cases may not show what it costs.
        """
        space, validator = self._space, self._validator
        for index in np.flatnonzero(space.is_limit)[:_MAX_LOOSENED]:
            while (x := space.coordinates(validator.best.values) * space.is_free)[index]:
                x[index] -= np.clip(x[index], -_LOOSENING, _LOOSENING)
                best = validator.best
                validator.offer(space.rounded(x))
                if validator.best is best:
                    break
