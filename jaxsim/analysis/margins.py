"""Gain, phase, delay and disk margins, from the linear model of the closed loop."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields

import numpy as np

from jaxsim.analysis.crossings import Crossing, crossings, is_open
from jaxsim.analysis.feedback import check_loops
from jaxsim.analysis.frequency import FrequencyResponse
from jaxsim.analysis.loops import MAX_GROWTH, LoopGroup, check_states, loop_groups
from jaxsim.analysis.periodic import single_threaded
from jaxsim.core.slots import STATUS
from jaxsim.core.state import State
from jaxsim.model.aircraft import Aircraft


@dataclass(frozen=True)
class Margins:
    """The stability margins of one loop, with the other loops closed.

    Each field has the shape of the batch of states. A margin is infinite if there is no crossover.
    It is zero if the aircraft is unstable or has stopped, and NaN if the loop is open because it
    is switched off or saturated. Crossovers below 0.01 rad/s are ignored.

    Attributes:
        gain: the gain margin in dB, upward or downward, whichever is smaller.
        phase: the phase margin, in degrees.
        delay: the delay margin, in seconds.
        crossover: the gain crossover frequency at which the phase margin is taken, in rad/s.
        growth: the real part of the least stable closed-loop pole, in 1/s, ignoring slow unstable
            modes that the loop can't move. The aircraft counts as unstable if this mode doubles
            within 20 s.
        disk: the balanced disk margin α, which allows for simultaneous changes of gain and phase.
            The gain alone may change by a factor of (2 + α)/(2 − α), or the phase by 2·atan(α/2).
    """

    gain: np.ndarray
    phase: np.ndarray
    delay: np.ndarray
    crossover: np.ndarray
    growth: np.ndarray
    disk: np.ndarray


def margins(aircraft: Aircraft, state: State, loops: str | Iterable[str]) -> dict[str, Margins]:
    """Compute each loop's gain, phase, delay and disk margins, from a linear model.

    Backlash, deadbands and rate limits count as unit gains, and delays and each channel's
    ``execrate`` count in full. A point mass's lateral loops are measured on the rigid body, in the
    same state.

    Args:
        aircraft: the aircraft.
        state: a steady, untraced state with the loops engaged, such as a flight's ``final``, or a
            batch of them.
        loops: the names of components. Each loop is broken at its component's output.

    Returns:
        The margins, by the component's canonical name.

    Raises:
        ModelError: if there is no such component.
        TypeError: if ``state`` is traced.
        ValueError: if ``state`` is another aircraft's.

    Example:
        >>> import jaxsim
        >>> aircraft = jaxsim.load("trainer")
        >>> level = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0}
        >>> state = aircraft.trim(level | {"ap/altitude_hold": 1.0, "ap/altitude_setpoint": 4000.0})
        >>> loop = jaxsim.margins(aircraft, state, "ap/climb-pid")["ap/climb-pid"]
        >>> round(float(loop.gain)), round(float(loop.phase))
        (38, 62)
    """
    model, found = aircraft.model, dict[str, Margins]()
    labels, batch = check_loops(model, loops), np.shape(state.values[STATUS])
    check_states(model, state, "margins")
    for group in loop_groups(model, state, labels):
        found |= {label: each.margins(batch) for label, each in analyse(group).items()}
    return {label: found[label] for label in labels}


@dataclass(frozen=True)
class LoopAnalysis:
    """One loop's response, crossings and growth rate, in each state of a batch."""

    response: FrequencyResponse
    crossings: list[list[Crossing]]  # none if the loop is open, or the aircraft has stopped
    growth: np.ndarray

    def margins(self, batch: tuple[int, ...] = (-1,)) -> Margins:
        rows = list(map(_smallest, self.crossings, self.growth))
        return Margins(
            **{f.name: np.reshape([x[f.name] for x in rows], batch) for f in fields(Margins)}
        )


@single_threaded()
def analyse(group: LoopGroup) -> dict[str, LoopAnalysis]:
    cases, grid = range(len(group.systems)), group.frequencies
    responses = np.stack([group.open_loop(case) for case in cases], axis=1)
    growths = np.stack([group.growth(case) for case in cases], axis=1)
    return {
        label: LoopAnalysis(
            FrequencyResponse(grid, response),
            [[] if is_open(row) else list(crossings(row, grid)) for row in response],
            growth,
        )
        for label, response, growth in zip(group.labels, responses, growths, strict=True)
    }


def _smallest(found: list[Crossing], growth: float) -> dict[str, float]:
    """Return the fields of ``Margins`` for one state."""
    real = sorted((each for each in found if not each.is_miss), key=lambda each: -each.margin)
    smallest = dict.fromkeys(("gain", "phase", "delay", "disk"), math.inf if real else math.nan)
    smallest |= {each.kind: each.margin for each in real}
    crossover = {each.kind: each.frequency for each in real}.get("phase", math.nan)
    if not growth <= MAX_GROWTH:
        smallest = dict.fromkeys(smallest, 0.0)
    return smallest | {"crossover": crossover, "growth": growth}
