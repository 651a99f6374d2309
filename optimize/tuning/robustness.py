"""What the tuner guards against besides the user's goals, and how it chooses that by default."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Case
from jaxsim.airframe.turbulence import LOW_WIND, SEVERITY, SIGMA
from jaxsim.analysis.feedback import check_loops, downstream, last_in_line, loops_of
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.optimize.goals.goal import GainMargin, Goal, MarginGoal, PhaseMargin, Traces
from jaxsim.optimize.parameter_space import Space
from jaxsim.parsers import components as c
from jaxsim.parsers.document import Number

LONGEST_DELAY = 1.0
DEFAULT_MARGINS = (GainMargin(at_least=6, hard=True), PhaseMargin(at_least=45, hard=True))
_DEFAULT_SPREAD, _DEFAULT_DELAY = 2.0, 0.05
_DELAY_PHASE = math.radians(10)  # a default delay costs at most this much at the loop's crossover


class Stop(NamedTuple):
    """The limits of a control that a tuned loop drives."""

    name: str
    low: float
    high: float
    looks_ahead: bool = True  # in turbulence, a drift may be only chance

    def late_travel(self, traces: Traces) -> jax.Array:
        """Return the distance from the middle at the end of each flight, over half the range.

        It is the mean over the last tenth. If that has grown in each of the last five tenths, it is
        projected ahead, and far ahead if the growth quickens, so that a slow divergence counts too.
        It is zero if an event ended the flight, as a control may well be at its stop by then.
        """
        signal, tenth = traces[self.name], len(traces.time) // 10
        travel = abs(2 * signal - (self.low + self.high)) / (self.high - self.low)
        travel = jnp.where(jnp.isinf(jnp.reshape(traces.ends, (-1, 1))), travel, 0.0)
        if not tenth:
            return travel[:, -1]
        means = travel[:, -6 * tenth :].reshape(len(travel), 6, tenth).mean(axis=2)
        rises = jnp.diff(means)
        growth = jnp.maximum(rises.min(axis=1), 0.0)
        ahead = 5 * growth + 50 * jnp.clip(rises[:, -1] - rises[:, 0], 0.0, growth)
        return means[:, -1] + ahead * self.looks_ahead


@dataclass(frozen=True)
class Robustness:
    """The loops of a tuning run, and their dispersions.

    Attributes:
        loops: the components at whose outputs margins are measured.
        dispersed: the loops that are also flown with other gains and delays.
        gain_spread: the largest factor on such a loop's gain.
        delay: the longest delay that is added to it, in seconds.
        is_asked: whether the user gave the spread or the delay. Hard goals then hold under them.
        stretch: the length of the longer flights, as a multiple of the case's own.
        guards: the default margins, which apply if the user gave no margin goal.
        stops: the limits that no case may end against, unless it did before tuning.
        leaders: for each dispersed loop, the index of the first that drives the same controls.
    """

    loops: tuple[str, ...] = ()
    dispersed: tuple[str, ...] = ()
    gain_spread: float = 1.0
    delay: float = 0.0
    is_asked: bool = False
    stretch: float = 1.0
    guards: tuple[MarginGoal, ...] = ()
    stops: tuple[Stop, ...] = ()
    leaders: tuple[int, ...] = ()

    def nominal(self, count: int) -> np.ndarray:
        return np.tile([1.0, 0.0], (count, len(self.dispersed), 1))

    def spread(self, count: int, crossovers: dict[str, float]) -> np.ndarray:
        """Return each flight's gain factors and delays. Instability is likeliest at the ends."""
        rng, found = np.random.default_rng(0), self.nominal(count)
        for index, loop in enumerate(self.dispersed):
            scaled = _DELAY_PHASE / crossovers.get(loop, math.nan)
            delay = self.delay if self.is_asked else np.fmin(self.delay, scaled)
            corners = np.concatenate([rng.permutation(4) for _ in range(0, count, 4)])[:count]
            found[:, index, 0] = np.where(corners % 2, self.gain_spread, 1 / self.gain_spread)
            found[:, index, 1] = delay * (corners // 2)
        # A surface that is more effective is so for each of its loops. Opposite factors on a gain
        # and on its damper would change their ratio by the square of the spread.
        for index, leader in enumerate(self.leaders):
            found[:, index, 0] = found[:, leader, 0]
        return found


def plan_robustness(
    case: Case | None,
    space: Space,
    goals: Sequence[Goal],
    gain_spread: float | None,
    delay: float | None,
    stretch: float,
    named: Sequence[str] | None,
) -> Robustness:
    """Apply the defaults of ``tune``'s arguments to this problem."""
    has_margins = any(isinstance(goal, MarginGoal) for goal in goals)
    is_asked = gain_spread not in (None, 1) or bool(delay)
    gain_spread = gain_spread or (1.0 if has_margins else _DEFAULT_SPREAD)
    delay = (0.0 if has_margins else _DEFAULT_DELAY) if delay is None else delay
    if not case:
        if named or has_margins:
            raise TypeError("loops and margins need a function that returns a jaxsim.Case")
        owners = sorted({key.owner for key in space.keys}) if gain_spread > 1 else []
        return Robustness((), (*owners,), gain_spread, 0.0, is_asked)
    model = case.aircraft.model
    loops = loops_of(model, space.names) if named is None else check_loops(model, named)
    dispersed = last_in_line(model, loops) if named is None else loops
    if not is_asked:
        dispersed = [loop for loop in dispersed if _is_nonlinear(model, loop)]
    if gain_spread == 1 and not delay:
        dispersed = []
    guards = DEFAULT_MARGINS if loops and not has_margins else ()
    stops = tuple(
        each._replace(looks_ahead=not is_turbulent(case)) for each in _stops(model, loops)
    )
    driven = [_effectors(model, loop) or {loop} for loop in dispersed]
    leaders = tuple(map(driven.index, driven))
    return Robustness(
        (*loops,), (*dispersed,), gain_spread, delay, is_asked, stretch, guards, stops, leaders
    )


def is_turbulent(case: Case | None) -> bool:
    """Return whether any of a batch of cases sets an intensity of turbulence."""
    if not case:
        return False
    given = (case.start.held, *map(case.aircraft.model.settings, (case.params, case.inputs)))
    return any(
        np.any(each.get(name, 0.0)) for each in given for name in (SIGMA, SEVERITY, LOW_WIND)
    )


def _effectors(model: AircraftModel, loop: str) -> set[str]:
    """Return the surfaces and the throttles that a loop drives."""
    return {name for each in downstream(model, loop) for name in each.writes} & {*model.effectors}


def _is_nonlinear(model: AircraftModel, loop: str) -> bool:
    """Return whether the loop drives something that linear margins take for a unit gain."""
    return any(
        isinstance(rule, c.Deadband | c.Kinematic)
        or (
            isinstance(rule, c.Actuator)
            and bool(rule.hysteresis_width or rule.rate_up or rule.rate_down)
        )
        for rule in (each.rule for each in downstream(model, loop))
    )


def _stops(model: AircraftModel, loops: Sequence[str]) -> tuple[Stop, ...]:
    """Return the fixed limits between the loops and the airframe."""
    driven = {each.label: each for loop in loops for each in downstream(model, loop)}
    acting = model.wiring.sources(model.effectors)
    found = []
    for each in driven.values():
        low, high = (each.clip.low, each.clip.high) if each.clip else (None, None)
        if isinstance(low, Number) and isinstance(high, Number) and low.value < high.value:
            reaches = any(n in acting for x in downstream(model, each.label) for n in x.writes)
            if reaches and not (each.clip and each.clip.cyclic):
                found.append(Stop(each.name, low.value, high.value))
    return tuple(dict.fromkeys(found))


def integrator_floors(case: Case | None, space: Space) -> list[tuple[int, int | None, float]]:
    """Return the lowest ratio of each tuned ``ki`` to its ``kp``, in the optimiser's coordinates.

    With no steady disturbance among the cases, an integrator only adds lag, and would be tuned
    away. So its integral time may grow to half the flight, or to four times what it was.

    Returns:
        The index of ``ki``, that of ``kp`` if it is tuned too, and the floor on their difference.
    """
    found = []
    for index, key in enumerate(space.keys) if case else ():
        if key.kind != "ki" or space.is_bounded[index] or not space.is_log[index]:
            continue
        assert case
        name = f"{key.owner}/kp"
        tunable = case.aircraft.model.tunable(name)
        kp = space.names.index(name) if name in space.names else None
        if tunable and tunable.stored and (kp is None or space.is_log[kp]):
            ratio = abs(space.original[index] / tunable.stored)
            found.append((index, kp, math.log(min(0.25, 2 / case.seconds / ratio))))
    return found
