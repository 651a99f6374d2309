"""Tunes numbers over a batch of dispersed flights."""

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
from jaxsim.optimize.tuning.rollouts import SAMPLES_SHOWN, Robustness, Trials
from jaxsim.optimize.tuning.sampling import Fly
from jaxsim.optimize.tuning.scoring import GoalScore, Score
from jaxsim.optimize.tuning.screening import Survey, leap, survey
from jaxsim.optimize.tuning.validation import Evidence, Judge

LONGEST_DELAY = 1.0

_STEPS_BETWEEN_CHECKS = 10
_FLIGHTS_A_START = 16
_SURELY_FITS = 512  # flights
_COPIES = 12  # of each array: on the device and the host, for the checks, and for the gradient
_RACE = 0.25  # the share of the steps that every start takes


@dataclass(frozen=True)
class Tuning:
    params: dict[str, float]  # the best that were checked: the original ones, if none was better
    before: Score
    after: Score
    history: tuple[float, ...]  # each step's mean cost, on that step's own cases
    untrimmed: int  # cases that had no trim, and so count in neither score
    original: dict[str, float]
    checks: tuple[tuple[int, float], ...]  # a step, and its cost on the cases kept for checking
    idle: tuple[str, ...]  # numbers with no effect, which were left alone
    smoothed: tuple[str, ...]  # numbers with no gradient, which randomised smoothing tuned
    spread_loops: tuple[str, ...]  # those flown with other gains and with delays
    took_long_steps: bool  # as the longer flights went wrong where the others didn't
    engine: tuple[str, str]  # which flew the cases, and why
    evidence: tuple[Evidence, ...] = field(default=(), compare=False)  # before and after

    @property
    def failed(self) -> list[GoalScore]:
        """The hard goals that ``params`` don't meet."""
        return self.after.failed


class TuningInterrupted(KeyboardInterrupt):
    """``tuning`` is the best so far, without its evidence."""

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
    """Meets the hard ``goals``, and lowers the soft ones and the cases' mean cost.

    ``fly(params, key)`` draws a case from its key, and returns it as a ``jaxsim.Case``. It may
    fly it and return the ``Flight`` instead, but that leaves no way to add a delay, to fly it for
    longer, or to find margins.

    Args:
        bounds: by pattern, a ``Bounds`` or a pair of ends. A number keeps its sign by default.
        smoothness: the share of the cost that it costs to put a table's cell a factor of e off the
            line between its neighbours.
        optimizer: any of optax's. It moves the numbers' logarithms, and sees the cost as a share of
            that at the start.
        batch: flights of new cases in each step; at least 16 for each start.
        starts: the original numbers and some others take the first quarter of the steps together,
            and the best goes on.
        gain_spread, delay: in each flight, each loop's gain is scaled by up to this factor either
            way, and it is delayed by up to these seconds.
        stretch: the flights that choose the result last this many times as long.
        loops: the components at whose outputs the loops are cut; by default, the tuned ones.
        progress: is told the number and the mean cost of each step.
        checkpoint: a file that keeps the run's progress until it ends. A run goes on from it.
    """
    if not params or not all(x >= 1 for x in (steps, batch, starts, gain_spread, stretch)):
        raise ValueError(
            "tuning needs params, and steps, batch, starts, gain_spread and stretch of 1 or more"
        )
    if not (0 <= delay <= LONGEST_DELAY and smoothness >= 0):
        raise ValueError(f"delay is from 0 to {LONGEST_DELAY:g} s, and smoothness at least 0")
    space, robustness = (
        Space.of(params, bounds or {}),
        Robustness(gain_spread, delay, stretch, loops),
    )
    lanes = (
        2 * starts * math.ceil(max(batch, _FLIGHTS_A_START * starts * (starts > 1)) / (2 * starts))
    )
    if lanes > _SURELY_FITS:
        needed = lanes * _bytes_a_flight(fly, space, goals, stretch)
        require_memory(needed, f"a batch of {lanes:,} flights", "make the batch smaller")
    check_key, survey_key, key = jax.random.split(jax.random.key(0) if key is None else key, 3)
    survey_keys = jax.random.split(survey_key, lanes)
    trials = Trials(fly, space, goals, robustness, survey_keys)
    judge = Judge(trials, space, check_key)
    found = survey(trials, space, survey_keys, starts)
    unit = abs(judge.before.cost) or 1.0
    descent = Descent(trials, found, optimizer or default_optimizer(steps), smoothness, unit)

    store = None
    if checkpoint:
        settings = repr((goals, bounds, smoothness, steps, lanes, starts, robustness))
        store = Checkpoint(Path(checkpoint), {"original": judge.best, "settings": settings}, unit)
    if store and (run := store.read(descent)):
        judge.offer(np.array([run.best[name] for name in space.names]))
    else:
        run = Progress(descent.begin(found.starts), judge.best, [], [])

    race = math.ceil(_RACE * steps)
    try:
        for step in range(len(run.history) + 1, steps + 1) if found.is_free.any() else ():
            run.position, scores = descent.step(
                run.position, jax.random.fold_in(key, step), step / steps, run.is_long
            )
            leader = min(range(len(scores)), key=lambda i: scores[i].rank)
            run.history.append(scores[leader].cost)
            if step % _STEPS_BETWEEN_CHECKS == 0 or step in (race, steps):
                _check(run, judge, found.space, scores, leader if step < race else None)
                if step % _STEPS_BETWEEN_CHECKS == 0 and race <= step <= 0.6 * steps and starts > 1:
                    x = leap(trials, found, run.position.x[0], jax.random.fold_in(survey_key, step))
                    run.position = run.position._replace(x=x[None])
                if store:
                    store.write(run)
            if progress:
                progress(step, run.history[-1])
        judge.undo_needless_changes()
        evidence = judge.evidence()
    except KeyboardInterrupt:
        raise TuningInterrupted(_result(judge, trials, found, run)) from None
    if store:
        store.path.unlink(missing_ok=True)
    return replace(_result(judge, trials, found, run), evidence=evidence)


def _bytes_a_flight(fly: Fly, space: Space, goals: Sequence[Goal], stretch: float) -> float:
    """An estimate from one case's shapes: its arrays, its traces and its checkpoints."""

    def one(key: jax.Array) -> Case | Flight:
        case = fly(space.named(jnp.asarray(space.original, float)), key)
        return case.as_arrays() if isinstance(case, Case) else case

    case = jax.eval_shape(one, jax.random.key(0))
    frames = stretch * case.frames if isinstance(case, Case) else case.samples * case.every
    traces = frames * len({n for g in goals if isinstance(g, SignalGoal) for n in g.reads})
    arrays = stretch * sum(leaf.size for leaf in jax.tree.leaves(case))
    numbers = _COPIES * (arrays + traces + min(frames, SAMPLES_SHOWN)) + 100 * math.sqrt(frames)
    return numbers * jnp.result_type(float).itemsize


def _check(
    run: Progress, judge: Judge, space: Space, short: list[Score], leader: int | None
) -> None:
    """Of the leader, while the race is on. Else of every start, and the best alone goes on."""
    starts = range(len(run.position.x)) if leader is None else [leader]
    scores = {start: judge.offer(space.rounded(run.position.x[start])) for start in starts}
    winner = min(scores, key=lambda start: scores[start].rank)
    run.checks.append((len(run.history), scores[winner].cost))
    run.best = judge.best
    if leader is None:
        run.is_long |= _goes_wrong_later(short[winner], scores[winner])
        run.position = jax.tree.map(lambda rows: np.asarray(rows)[[winner]], run.position)
        # Where most flights stop, no gradient shows the way back.
        if scores[winner].stopped > judge.after.stopped + judge.after.cases / 2:
            best = space.coordinates(np.array([*run.best.values()]))
            run.position = run.position._replace(x=space.within(best[None]))


def _goes_wrong_later(short: Score, long: Score) -> bool:
    pairs = zip(short.goals, long.goals, strict=False)
    is_late = any(a.goal.hard and a.passes and not b.passes for a, b in pairs)
    return is_late or long.later > 3 * abs(sum(long.terms))


def _result(judge: Judge, trials: Trials, found: Survey, run: Progress) -> Tuning:
    names = np.array(found.space.names)
    return Tuning(
        params=judge.best,
        before=judge.before,
        after=judge.after,
        history=tuple(run.history),
        untrimmed=judge.untrimmed,
        original=found.space.named(found.space.original.tolist()),
        checks=tuple(run.checks),
        idle=tuple(names[~found.is_free].tolist()),
        smoothed=tuple(names[found.is_stepwise].tolist()),
        spread_loops=tuple(trials.spread_loops),
        took_long_steps=run.is_long,
        engine=(judge.choice.engine, judge.choice.reason),
    )
