"""``tune``, which optimises parameters over batches of dispersed flights, and its result."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from jaxsim import Case, Flight
from jaxsim.backends.memory_limits import require_memory
from jaxsim.optimize.goals.goal import Goal, SignalGoal
from jaxsim.optimize.parameter_space import BoundsByPattern, Space
from jaxsim.optimize.tuning.checkpoint import Checkpoint, Progress
from jaxsim.optimize.tuning.descent import Descent, default_optimizer
from jaxsim.optimize.tuning.rollouts import PLOT_SAMPLES, Robustness, Rollouts
from jaxsim.optimize.tuning.sampling import Fly
from jaxsim.optimize.tuning.scoring import GoalScore, Score
from jaxsim.optimize.tuning.screening import Screening, escape_plateau, screen
from jaxsim.optimize.tuning.validation import Evidence, Validator

LONGEST_DELAY = 1.0

_STEPS_BETWEEN_CHECKS = 10
_MIN_FLIGHTS_PER_START = 16
_MEMORY_CHECK_THRESHOLD = 512  # a batch of up to this many flights always fits
_COPIES = 12  # of each array: on the device and the host, for the checks, and for the gradient
_WARM_UP = 0.25  # the fraction of the steps that every start takes


@dataclass(frozen=True)
class Tuning:
    """The result of ``tune``.

    Attributes:
        params: the best parameters that were validated. They are the original ones if none was
            better.
        before: the score of the original parameters on the validation cases.
        after: the score of ``params`` on the same cases.
        history: each step's mean cost, on that step's own cases.
        untrimmed: the number of validation cases that had no trim, and so count in neither score.
        original: the parameters before tuning.
        checks: the step number and the cost of each validation.
        idle: the parameters that have no effect, which were left unchanged.
        smoothed: the parameters that have an effect but no gradient, which were tuned by randomised
            smoothing.
        spread_loops: the loops that were flown with dispersed gains and delays.
        took_long_steps: whether the steps switched to the longer flights, because those showed a
            problem that the short ones didn't.
        engine: the back end that flew the cases, and the reason it was chosen.
        evidence: the responses and margins on the validation cases, before and after tuning.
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


def tune(
    fly: Fly,
    params: Mapping[str, ArrayLike],
    *,
    goals: Sequence[Goal] = (),
    bounds: BoundsByPattern | None = None,
    smoothness: float = 0.1,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 80,
    batch: int = 64,
    starts: int = 4,
    gain_spread: float = 2.0,
    delay: float = 0.05,
    stretch: float = 3.0,
    loops: Sequence[str] | None = None,
    key: jax.Array | None = None,
    progress: Callable[[int, float], None] | None = None,
    checkpoint: str | PathLike[str] | None = None,
) -> Tuning:
    """Tune parameters to meet the hard goals, and to minimise the soft goals and the mean cost.

    Each step of the optimiser flies a batch of newly sampled cases. The result is chosen on
    separate validation cases.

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
        optimizer: any optax optimiser; by default, ``default_optimizer(steps)``. It acts on the
            parameters' logarithms, and sees the cost divided by the initial cost.
        steps: the number of optimiser steps.
        batch: the number of flights in each step. With several starts it is raised to at least 16
            for each.
        starts: the number of starting points, including the original parameters. All take the first
            quarter of the steps, and then only the best continues.
        gain_spread: in each flight, each loop's gain is multiplied or divided by a random factor of
            up to this. 1 disables it.
        delay: in each flight, each loop gets a random delay of up to this many seconds; at most 1.
        stretch: the validation flights last this many times as long as the case.
        loops: the components at whose outputs the loops are cut; by default, the tuned ones.
        key: the JAX key that the cases are sampled from; by default, ``jax.random.key(0)``.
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
        >>> result = tune(climb, gains, goals=goals, steps=5, batch=4, starts=1, loops=[])
        >>> result.after.cost < result.before.cost
        True
    """
    if not params or not all(x >= 1 for x in (steps, batch, starts, gain_spread, stretch)):
        raise ValueError(
            "tuning needs params, and steps, batch, starts, gain_spread and stretch of 1 or more"
        )
    if not (0 <= delay <= LONGEST_DELAY and smoothness >= 0):
        raise ValueError(f"delay is from 0 to {LONGEST_DELAY:g} s, and smoothness at least 0")
    space = Space.of(params, bounds or {})
    robustness = Robustness(gain_spread, delay, stretch, loops)
    batch_size = (
        2
        * starts
        * math.ceil(max(batch, _MIN_FLIGHTS_PER_START * starts * (starts > 1)) / (2 * starts))
    )
    if batch_size > _MEMORY_CHECK_THRESHOLD:
        needed = batch_size * _bytes_per_flight(fly, space, goals, stretch)
        require_memory(needed, f"a batch of {batch_size:,} flights", "make the batch smaller")
    check_key, screening_key, key = jax.random.split(jax.random.key(0) if key is None else key, 3)
    screening_keys = jax.random.split(screening_key, batch_size)
    rollouts = Rollouts(fly, space, goals, robustness, screening_keys)
    validator = Validator(rollouts, space, check_key)
    screening = screen(rollouts, space, screening_keys, starts)
    cost_scale = abs(validator.before.cost) or 1.0
    descent = Descent(
        rollouts, screening, optimizer or default_optimizer(steps), smoothness, cost_scale
    )

    store = None
    if checkpoint:
        settings = repr((goals, bounds, smoothness, steps, batch_size, starts, robustness))
        store = Checkpoint(
            Path(checkpoint), {"original": validator.best, "settings": settings}, cost_scale
        )
    if store and (run := store.read(descent)):
        validator.offer(np.array([run.best[name] for name in space.names]))
    else:
        run = Progress(descent.init(screening.starts), validator.best, [], [])

    warm_up_steps = math.ceil(_WARM_UP * steps)
    try:
        for step in range(len(run.history) + 1, steps + 1) if screening.is_free.any() else ():
            run.position, scores = descent.step(
                run.position, jax.random.fold_in(key, step), step / steps, run.is_long
            )
            leader = min(range(len(scores)), key=lambda i: scores[i].rank)
            run.history.append(scores[leader].cost)
            if step % _STEPS_BETWEEN_CHECKS == 0 or step in (warm_up_steps, steps):
                _check(
                    run,
                    validator,
                    screening.space,
                    scores,
                    leader if step < warm_up_steps else None,
                )
                if (
                    step % _STEPS_BETWEEN_CHECKS == 0
                    and warm_up_steps <= step <= 0.6 * steps
                    and starts > 1
                ):
                    x = escape_plateau(
                        rollouts,
                        screening,
                        run.position.x[0],
                        jax.random.fold_in(screening_key, step),
                    )
                    run.position = run.position._replace(x=x[None])
                if store:
                    store.write(run)
            if progress:
                progress(step, run.history[-1])
        validator.revert_needless_changes()
        evidence = validator.evidence()
    except KeyboardInterrupt:
        raise TuningInterrupted(_result(validator, rollouts, screening, run)) from None
    if store:
        store.path.unlink(missing_ok=True)
    return replace(_result(validator, rollouts, screening, run), evidence=evidence)


def _bytes_per_flight(fly: Fly, space: Space, goals: Sequence[Goal], stretch: float) -> float:
    """Estimate the memory of one flight's arrays, traces and gradient checkpoints."""

    def one(key: jax.Array) -> Case | Flight:
        case = fly(space.named(jnp.asarray(space.original, float)), key)
        return case.as_arrays() if isinstance(case, Case) else case

    case = jax.eval_shape(one, jax.random.key(0))
    frames = stretch * case.frames if isinstance(case, Case) else case.samples * case.every
    traces = frames * len({n for g in goals if isinstance(g, SignalGoal) for n in g.reads})
    arrays = stretch * sum(leaf.size for leaf in jax.tree.leaves(case))
    floats = _COPIES * (arrays + traces + min(frames, PLOT_SAMPLES)) + 100 * math.sqrt(frames)
    return floats * jnp.result_type(float).itemsize


def _check(
    run: Progress, validator: Validator, space: Space, short: list[Score], leader: int | None
) -> None:
    """Validate the current parameters.

    During warm-up, score only the leading start. After it ``leader`` is None: score every start,
    and keep only the best.
    """
    starts = range(len(run.position.x)) if leader is None else [leader]
    scores = {start: validator.offer(space.rounded(run.position.x[start])) for start in starts}
    winner = min(scores, key=lambda start: scores[start].rank)
    run.checks.append((len(run.history), scores[winner].cost))
    run.best = validator.best
    if leader is None:
        run.is_long |= _fails_in_long_flight(short[winner], scores[winner])
        run.position = jax.tree.map(lambda rows: np.asarray(rows)[[winner]], run.position)
        # If most flights stop, no gradient leads back, so return to the best parameters so far.
        if scores[winner].stopped > validator.after.stopped + validator.after.cases / 2:
            best = space.coordinates(np.array([*run.best.values()]))
            run.position = run.position._replace(x=space.clip(best[None]))


def _fails_in_long_flight(short: Score, long: Score) -> bool:
    """Return whether the longer flights miss a hard goal, or cost far more, than the short ones."""
    pairs = zip(short.goals, long.goals, strict=False)
    is_late = any(a.goal.hard and a.passes and not b.passes for a, b in pairs)
    return is_late or long.later > 3 * abs(sum(long.terms))


def _result(
    validator: Validator, rollouts: Rollouts, screening: Screening, run: Progress
) -> Tuning:
    names = np.array(screening.space.names)
    return Tuning(
        params=validator.best,
        before=validator.before,
        after=validator.after,
        history=tuple(run.history),
        untrimmed=validator.untrimmed,
        original=screening.space.named(screening.space.original.tolist()),
        checks=tuple(run.checks),
        idle=tuple(names[~screening.is_free].tolist()),
        smoothed=tuple(names[screening.is_stepwise].tolist()),
        spread_loops=tuple(rollouts.spread_loops),
        took_long_steps=run.is_long,
        engine=(validator.choice.engine, validator.choice.reason),
    )
