"""``tune``, which optimises parameters over batches of dispersed flights, and its result."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from jaxsim import Case, Flight
from jaxsim.analysis.periodic import single_threaded
from jaxsim.backends.memory_limits import require_memory
from jaxsim.optimize.goals.goal import Goal, SignalGoal
from jaxsim.optimize.parameter_space import BoundsByPattern, Space
from jaxsim.optimize.tuning.checkpoint import Checkpoint
from jaxsim.optimize.tuning.descent import Descent, Progress
from jaxsim.optimize.tuning.first_order import default_optimizer
from jaxsim.optimize.tuning.objective import MAX_DIFFERENCED, Objective
from jaxsim.optimize.tuning.robustness import LONGEST_DELAY, is_turbulent, plan_robustness
from jaxsim.optimize.tuning.rollouts import PLOT_SAMPLES, Rollouts, plan_rollouts
from jaxsim.optimize.tuning.sampling import CaseSampler, Fly, KeyOf
from jaxsim.optimize.tuning.scoring import GoalScore, Score
from jaxsim.optimize.tuning.screening import Screening, choose_starts, screen
from jaxsim.optimize.tuning.training import Training, first_training
from jaxsim.optimize.tuning.trust_region import trust_region
from jaxsim.optimize.tuning.validation import Evidence, Validator

DEFAULT_BATCH = 16
_CHUNK = 64  # flights in one call, unless the batch is larger
_VALIDATION_CASES = 128
_MEMORY_CHECK_THRESHOLD = 512  # a batch of up to this many flights always fits
_COPIES = 24  # of each array: on the device and the host, for the checks, and for the gradient
_WARM_UP_STEPS = 4  # that each of several starts takes


@dataclass(frozen=True)
class Tuning:
    """The result of ``tune``.

    Attributes:
        params: the best parameters that were validated. They are the original ones if none was
            better.
        before: the score of the original parameters on the validation cases.
        after: the score of ``params`` on the same cases.
        history: the cost on the training cases, at each step.
        untrimmed: the number of validation cases that had no trim, and so count in neither score.
        original: the parameters before tuning.
        checks: the step number and the cost of each validation.
        idle: the parameters that have no effect, which were left unchanged.
        smoothed: the parameters that have an effect but no gradient, which were tuned by wide
            differences.
        spread_loops: the loops that were also flown with dispersed gains and delays.
        took_long_steps: whether the steps switched to the longer flights, because those showed a
            problem that the short ones didn't.
        engine: the back end that flew the cases, and the reason it was chosen.
        evidence: the responses and margins on the validation cases, before and after tuning.
        closest: the score that came closest to meeting the hard goals, whatever its cost.
        cheapest: the score with the lowest cost, whatever cases it lost.
        is_turbulent: whether the cases have turbulence.
        typical_cases: the numbers of a few cases that stand for all, as in a cross-check.
        default_margins: the margins that were kept up because no goal set any, after tuning.
    """

    params: dict[str, float]
    before: Score
    after: Score
    history: tuple[float, ...]
    untrimmed: int
    original: dict[str, float]
    checks: tuple[tuple[int, float], ...]
    idle: tuple[str, ...]
    smoothed: tuple[str, ...]
    spread_loops: tuple[str, ...]
    took_long_steps: bool
    engine: tuple[str, str]
    evidence: tuple[Evidence, ...] = field(default=(), compare=False)
    closest: Score | None = None
    cheapest: Score | None = None
    is_turbulent: bool = False
    typical_cases: tuple[int, ...] = ()
    default_margins: tuple[GoalScore, ...] = ()

    @property
    def failed(self) -> list[GoalScore]:
        """The hard goals that ``params`` don't meet."""
        return self.after.failed


class TuningInterrupted(KeyboardInterrupt):
    """The ``KeyboardInterrupt`` that ``tune`` raises, which carries the best result so far.

    Args:
        tuning: the best result so far.

    Attributes:
        tuning: the best result so far. Its ``evidence`` is empty.
    """

    def __init__(self, tuning: Tuning) -> None:
        super().__init__(f"the best so far: {tuning.params}")
        self.tuning = tuning

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), (self.tuning,)


@single_threaded()
def tune(
    fly: Fly,
    params: Mapping[str, ArrayLike],
    *,
    goals: Sequence[Goal] = (),
    bounds: BoundsByPattern | None = None,
    smoothness: float = 0.1,
    optimizer: optax.GradientTransformation | None = None,
    learning_rate: float = 0.25,
    steps: int = 80,
    batch: int = DEFAULT_BATCH,
    starts: int = 1,
    gain_spread: float | None = None,
    delay: float | None = None,
    stretch: float = 3.0,
    loops: Sequence[str] | None = None,
    key: jax.Array | KeyOf | None = None,
    progress: Callable[[int, float], None] | None = None,
    checkpoint: str | PathLike[str] | None = None,
) -> Tuning:
    """Tune parameters to meet the hard goals, and to minimise the soft goals and the mean cost.

    The optimiser works on a fixed batch of training cases. The result is judged on other cases, and
    any of those that it fails joins the batch. It is never worse than the original parameters.

    Args:
        fly: a function ``fly(params, key)``, which samples one case from the key and returns it as
            a ``jaxsim.Case``. It may return the ``Flight`` instead, but then the tuner can't add a
            delay, lengthen the flight or measure margins.
        params: the parameters' initial values by key, as from ``aircraft.params``.
        goals: the design goals.
        bounds: a ``Bounds`` or a ``(low, high)`` pair for each key pattern. The last matching
            pattern applies. By default a parameter keeps its sign.
        smoothness: the weight of the curvature penalty on tuned table cells; 0 disables it. A cell
            that is a factor of e off the line between its neighbours adds this fraction of the
            cost.
        optimizer: any optax optimiser. It acts on the parameters' logarithms, and sees the cost
            divided by the initial cost. The default is a trust-region quasi-Newton method or, for
            more than 32 parameters, ``default_optimizer``.
        learning_rate: the size of the default optimiser's first steps, in those logarithms.
        steps: the largest number of steps. The trust-region method stops when it has converged.
        batch: the number of training cases.
        starts: the number of starting points, including the original parameters. Each takes a few
            steps, and then only the best continues.
        gain_spread: each case is flown again with each loop's gain multiplied or divided by this,
            and hard goals must hold then too. 1 disables it. By default, only if there is no margin
            goal, loops with backlash or a rate limit are spread by 2 for the sake of the cost.
        delay: likewise, a delay in seconds for half of those flights; at most 1. Its default costs
            10° at the loop's crossover, up to 0.05 s.
        stretch: the validation flights last this many times as long as the case, unless an event
            ends every one of them.
        loops: the components at whose outputs the loops are cut; by default, the tuned ones.
        key: case n is sampled from ``jax.random.fold_in(key, n)``; the default's seed is 0.
            With a function, such as ``Dispersions.case``, ``fly`` gets ``key(n)`` instead.
        progress: a function that is called with each step's number and mean cost.
        checkpoint: a file that holds the run's progress, and is deleted when the run ends. If it
            exists, the run resumes from it.

    Returns:
        The best parameters, with their scores. A missed hard goal raises nothing: see
        ``Tuning.failed``.

    Raises:
        ValueError: if ``params`` is empty or a setting is out of range.
        TypeError: if ``fly`` returns neither a ``Case`` nor a ``Flight``, or returns a ``Flight``
            when ``loops`` or a margin goal is given.
        ModelError: if a parameter starts outside its bounds, no case can be flown, a goal can't be
            measured, or the checkpoint belongs to another run.
        TuningInterrupted: on Ctrl-C.

    Example:
        >>> import jax, jaxsim
        >>> from jaxsim.optimize import Tracking, tune
        >>> aircraft = jaxsim.load("trainer")
        >>> start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})
        >>> def climb(params, key):
        ...     target = 4000 + jax.random.uniform(key, minval=20, maxval=50)
        ...     inputs = {"ap/altitude_hold": 1.0, "ap/altitude_setpoint": target}
        ...     return jaxsim.Case(aircraft, start, 8.0, params=params, inputs=inputs)
        >>> goals = [Tracking("position/h-sl-ft", "ap/altitude_setpoint", at_most=20)]
        >>> gains = aircraft.params("ap/climb-demand/gain")
        >>> result = tune(climb, gains, goals=goals, steps=2, batch=4, loops=[])
        >>> result.after.cost < result.before.cost
        True
    """
    spread = 1.0 if gain_spread is None else gain_spread
    if not params or not all(x >= 1 for x in (steps, batch, starts, spread, stretch)):
        raise ValueError(
            "tuning needs params, and steps, batch, starts, gain_spread and stretch of 1 or more"
        )
    if not (0 <= (delay or 0) <= LONGEST_DELAY and smoothness >= 0):
        raise ValueError(f"delay is from 0 to {LONGEST_DELAY:g} s, and smoothness at least 0")
    space, key = Space.of(params, bounds or {}), jax.random.key(0) if key is None else key
    key_of = key if callable(key) else partial(jax.random.fold_in, key)
    if batch > _MEMORY_CHECK_THRESHOLD:
        needed = batch * _bytes_per_flight(fly, key_of, space, goals, stretch)
        require_memory(needed, f"a batch of {batch:,} flights", "make the batch smaller")
    validated = max(_VALIDATION_CASES, batch)
    pool = np.arange(max(_VALIDATION_CASES, 2 * batch)) + validated
    sampler = CaseSampler(fly, space, key_of, pool[-1] + 1, max(_CHUNK, batch))
    robustness = plan_robustness(sampler.case, space, goals, gain_spread, delay, stretch, loops)
    rollouts = plan_rollouts(sampler, goals, robustness, validated)
    validator = Validator(rollouts, validated)

    def objective_of(training: Training) -> Objective:
        return Objective(
            rollouts, validator.meter, space, training, smoothness, validator.crossovers
        )

    objective = objective_of(training := first_training(rollouts, validator, pool, batch))
    points = choose_starts(objective, starts)
    screening = screen(objective, points[-1])
    space = screening.space
    if not optimizer and space.is_free.sum() > MAX_DIFFERENCED:
        optimizer = default_optimizer(steps, learning_rate)
    descent = Descent(objective_of, space, validator, optimizer or trust_region(2 * learning_rate))
    runs = [descent.begin(x * space.is_free, training) for x in points]

    store, run = None, runs[0]
    if checkpoint:
        settings = repr((goals, bounds, smoothness, steps, batch, starts, robustness))
        problem = {"original": space.named(space.original.tolist()), "settings": settings}
        store = Checkpoint(Path(checkpoint), problem, validator.original.score.cost)
    try:
        if store and (resumed := store.read(run)):
            run = resumed[0]
            for values in resumed[1]:
                validator.offer(np.array(values))
        elif len(runs) > 1 and space.is_free.any():
            for each in runs * min(_WARM_UP_STEPS, steps - 1):
                descent.step(each)
            run = min(runs, key=descent.merit)
        while space.is_free.any() and not run.is_done and len(run.history) < steps:
            descent.step(run)
            descent.check_if_due(run, steps)
            if store:
                others = [each.values.tolist() for each in (validator.closest, validator.cheapest)]
                store.write(run, space.named(validator.best.values.tolist()), others)
            if progress:
                progress(len(run.history), run.history[-1])
    except KeyboardInterrupt:
        if run.history:
            validator.offer(space.rounded(run.x))
        raise TuningInterrupted(_result(validator, rollouts, screening, run)) from None
    if store:
        store.path.unlink(missing_ok=True)
    evidence = tuple(map(validator.evidence, (validator.original, validator.best)))
    return replace(_result(validator, rollouts, screening, run), evidence=evidence)


def _bytes_per_flight(
    fly: Fly, key_of: KeyOf, space: Space, goals: Sequence[Goal], stretch: float
) -> float:
    """Estimate the memory of one flight's arrays, traces and gradient checkpoints."""

    def one() -> Case | Flight:
        case = fly(space.named(jnp.asarray(space.original, float)), key_of(0))
        return case.as_arrays() if isinstance(case, Case) else case

    case = jax.eval_shape(one)
    frames = stretch * case.frames if isinstance(case, Case) else case.samples * case.every
    traces = frames * len({n for g in goals if isinstance(g, SignalGoal) for n in g.reads})
    arrays = stretch * sum(leaf.size for leaf in jax.tree.leaves(case))
    floats = _COPIES * (arrays + traces + min(frames, PLOT_SAMPLES)) + 100 * math.sqrt(frames)
    return floats * jnp.result_type(float).itemsize


def _result(
    validator: Validator, rollouts: Rollouts, screening: Screening, run: Progress
) -> Tuning:
    space, values = screening.space, validator.best.values
    names, choice = np.array(space.names), validator.original.outcome.choice
    return Tuning(
        params=space.named(values.tolist()),
        before=validator.original.score,
        after=validator.best.score,
        history=tuple(run.history),
        untrimmed=validator.untrimmed,
        original=space.named(space.original.tolist()),
        checks=tuple(run.checks),
        idle=tuple(names[screening.is_idle & (values == space.original)].tolist()),
        smoothed=tuple(names[screening.is_stepwise].tolist()),
        spread_loops=rollouts.robustness.dispersed,
        took_long_steps=run.training.is_long and bool(rollouts.sampler.case),
        engine=(choice.engine, choice.reason),
        closest=validator.closest.score,
        cheapest=validator.cheapest.score,
        is_turbulent=is_turbulent(rollouts.sampler.case),
        typical_cases=validator.typical_cases(),
        default_margins=tuple(validator.best.guards),
    )
