"""Finds a box of height and calibrated speed in which an aircraft trims, with some reserve."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from jax.typing import ArrayLike

from jaxsim.airframe.reference_speed import reference_knots
from jaxsim.core.state import State
from jaxsim.core.status import Status
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.trim.equations import steady_states
from jaxsim.simulation.run import at_rest

HEIGHT, SPEED, HEADING = "ic/h-sl-ft", "ic/vc-kts", "ic/psi-true-deg"
_CLIMB = "velocities/h-dot-fps"
EAST = 90.0  # far from where a heading wraps

_SPEEDS = 1.05 ** np.arange(-16, 28)  # those to try, as multiples of the reference speed
_FEET_PER_KNOT = 25  # a faster aircraft flies higher
_HEIGHTS = np.array([0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 8.0])
_BANDS = ((2, 4), (2, 3), (1, 2), (0, 1), (3, 4), (5, 6))  # indices of the heights, by preference
_MAX_SPEED_RATIO = 3.2  # a glider or a jet trims at speeds far above any that it cruises at
_CHECKS = 64
_GLIDE_SECONDS = 90  # a glider starts high enough to last this long

Span = tuple[float, float]
Given = Mapping[str, float | str]  # each setting, as a number or as the condition that it equals


@dataclass(frozen=True)
class Envelope:
    """The ranges from which a scenario draws its starts."""

    feet: Span
    knots: Span
    trims_between: Span | None = None  # the slowest and fastest trims in knots, if there are any

    @property
    def centre(self) -> dict[str, float]:
        return {HEIGHT: sum(self.feet) / 2, SPEED: sum(self.knots) / 2, HEADING: EAST}

    def narrowed(self, fraction: float) -> "Envelope":
        """Return the box with this fraction of its width and height, about the same centre."""

        def narrow(span: Span) -> Span:
            middle, half = sum(span) / 2, fraction * (span[1] - span[0]) / 2
            return rounded(middle - half, 3), rounded(middle + half, 3)

        return replace(self, feet=narrow(self.feet), knots=narrow(self.knots))


def rounded(value: float, digits: int = 2) -> float:
    """Round to significant digits."""
    return float(f"{value:.{digits}g}")


def guess_envelope(model: AircraftModel) -> Envelope:
    """Return the one point that the wing loading suggests, without trimming."""
    knots = rounded(reference_knots(model.airframe))
    feet = rounded(max(_FEET_PER_KNOT * knots, 500.0), 1)
    return Envelope((feet, feet), (knots, knots))


def trim_at(model: AircraftModel, settings: Given, feet: ArrayLike, knots: ArrayLike) -> State:
    """Trim a batch. A failure is only a status."""
    conditions = {HEIGHT: feet, SPEED: knots, HEADING: EAST}
    given = {name: conditions[x] if isinstance(x, str) else x for name, x in settings.items()}
    return steady_states(model, conditions | given)


def find_envelope(model: AircraftModel, settings: Given) -> Envelope | None:
    """Return a box about the cruising speed in which every draw trims, or None."""
    guess = guess_envelope(model)
    feet, knots = np.meshgrid(guess.feet[0] * _HEIGHTS, guess.knots[0] * _SPEEDS, indexing="ij")
    trims = np.asarray(trim_at(model, settings, feet, knots).status) == 0
    found = []
    for low, high in _BANDS:
        run = _longest_run(trims[low : high + 1].all(axis=0))
        if len(run) < 2:
            continue
        slowest, fastest = knots[0, run[0]], knots[0, run[-1]]
        heights = rounded(feet[low, 0]), rounded(feet[high, 0])
        box = Envelope(heights, _cruise(slowest, fastest), (round(slowest), round(fastest)))
        # The grid may have stepped over a gap, as where a flap switches.
        for each in (box, box.narrowed(0.5), box.narrowed(0.0)):
            least, most = np.transpose([each.feet, each.knots])
            draws = np.random.default_rng(0).uniform(least, most, (_CHECKS, 2))
            starts = trim_at(model, settings, *draws.T)
            if not np.any(starts.status):
                if np.all(_height_lost(model, starts) < draws[:, 0]):
                    return each
                found.append(each)
                break
    return max(found, key=lambda each: each.feet, default=None)


def nearest_miss(model: AircraftModel, settings: Given) -> Envelope:
    """Return a point at which the wing isn't what fails, so that trim names the real obstacle."""
    guess = guess_envelope(model)
    knots = guess.knots[0] * _SPEEDS[np.argsort(abs(np.log(_SPEEDS)))]
    status = np.asarray(trim_at(model, settings, guess.feet[0], knots).status)
    lifts = ~np.isin(status, (Status.TRIM_LIFT, Status.TRIM_NEGATIVE_LIFT))
    return replace(guess, knots=(rounded(knots[lifts.argmax()], 3),) * 2)


def _height_lost(model: AircraftModel, starts: State) -> ArrayLike:
    if model.airframe.engines:
        return 0.0
    return -_GLIDE_SECONDS * at_rest(model, starts, {}, [_CLIMB])[_CLIMB]


def _longest_run(flags: np.ndarray) -> list[int]:
    runs = (list(run) for is_set, run in groupby(range(len(flags)), flags.__getitem__) if is_set)
    return max(runs, key=len, default=[])


def _cruise(slowest: float, fastest: float) -> Span:
    """Return speeds that leave lift to turn with, and thrust to climb with."""
    ratio = min(fastest / slowest, _MAX_SPEED_RATIO)
    middle, spread = slowest * ratio**0.58, min(ratio**0.17, 1.13)
    digits = 2 if middle < 100 and spread > 1.05 else 3
    return rounded(middle / spread, digits), rounded(middle * spread, digits)
