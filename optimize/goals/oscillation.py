"""Oscillations that last to the end of a flight: a goal that limits them, and their detection."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxsim.graph.ops import wrapped
from jaxsim.optimize.goals.goal import Measured, Traces
from jaxsim.optimize.goals.norms import UpperBoundGoal
from jaxsim.parsers.names import period_of

_MIN_CYCLES, _MIN_CYCLES_IN_TURBULENCE = 2, 10  # a few cycles of noise look periodic too
_MIN_POWER = 0.5  # the fraction of the power that lies around one frequency, which noise hasn't
_MIN_PERSISTENCE = 0.7  # the second half's size, as a fraction of the first half's
_MIN_SIZE = 0.005  # as a fraction of the signal's largest range in any flight


@dataclass(frozen=True)
class Oscillation(UpperBoundGoal):
    """An upper bound on a signal's peak-to-peak motion in the last third of the flight.

    A steady drift doesn't count. The tuner measures it on its longer flights. It also takes the
    keywords of ``Goal``, and is judged by the worst case unless ``over`` is given.

    Attributes:
        signal: the property to measure.
        at_most: the largest acceptable motion, in the signal's units.
        after: the time at which the flight is taken to begin, in seconds.
        until: the time at which it is taken to end, in seconds.
        wrap: the signal's period, such as 360 for degrees. JSBSim's own headings, bank angles and
            longitudes need none.
    """

    usually_over = "worst"

    @property
    def subject(self) -> str:
        """A description of what the goal measures."""
        return f"oscillation of {self.signal}"

    def measure(self, traces: Traces) -> Measured:
        """Measure each flight's late peak-to-peak motion.

        Args:
            traces: the recorded flights.

        Returns:
            The goal's value, reading and surrogate for each flight.
        """
        window = np.s_[:, self.window(traces)]
        values, flown = traces[self.signal][window], traces.is_flown[window].sum(axis=1)[:, None]
        # Stretch the part that was flown over the whole window, so that its last third is taken.
        samples = np.arange(values.shape[1])
        stretched = jnp.round(samples * ((flown - 1) / max(samples[-1], 1))).astype(int).clip(0)
        late = _late_motion(jnp.take_along_axis(values, stretched, axis=1), self.period)
        return self.if_flown(traces, self.scaled(late.max(axis=1) - late.min(axis=1)))


class LastingOscillation(NamedTuple):
    """The largest lasting oscillation of one signal in a batch."""

    signal: str
    size: float  # peak to peak, in the signal's units
    period: float  # in seconds
    case: int
    cases: int  # the number of cases that have one


def lasting_oscillations(traces: Traces, is_turbulent: bool = False) -> list[LastingOscillation]:
    """Return each signal's largest periodic motion that hasn't died away by the end.

    A flight that an event ended has none.
    """
    found, min_cycles = [], _MIN_CYCLES_IN_TURBULENCE if is_turbulent else _MIN_CYCLES
    for name, values in traces.records.items() if len(traces.time) >= 48 else ():
        goes_on = np.asarray(traces.counts & np.isinf(traces.ends))
        values = np.where(goes_on[:, None], np.nan_to_num(values), 0.0)
        late = _late_motion(values.astype(float), period_of(name))
        sizes, half = np.ptp(late, axis=1), late.shape[1] // 2
        power = abs(np.fft.rfft(late * np.hanning(late.shape[1]))) ** 2 + 1e-300
        peak = power.argmax(axis=1)
        near = power * (abs(np.arange(power.shape[1]) - peak[:, None]) <= 1)
        lasts = np.ptp(late[:, half:], axis=1) > _MIN_PERSISTENCE * np.ptp(late[:, :half], axis=1)
        lasts &= (peak >= min_cycles) & (near.sum(axis=1) > _MIN_POWER * power.sum(axis=1))
        lasts &= sizes > _MIN_SIZE * np.ptp(values, axis=1).max() + 1e-6 * abs(values).max()
        if lasts.any():
            case = int((sizes * lasts).argmax())
            cycles = np.average(np.arange(power.shape[1]), weights=near[case])
            period = late.shape[1] * traces.interval / cycles
            found.append(LastingOscillation(name, sizes[case], period, case, int(lasts.sum())))
    return found


def _late_motion(values: Any, period: float | None) -> Any:
    """Return the last third of each row, less the straight line that fits it best."""
    late = values[:, -max(values.shape[1] // 3, 1) :]
    late, ramp = wrapped(late - late[:, -1:], period), np.linspace(-1, 1, late.shape[1])
    late = late - late.mean(axis=1, keepdims=True)
    return late - (late * ramp).sum(axis=1, keepdims=True) * (ramp / (ramp @ ramp))
