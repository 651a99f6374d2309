"""Finds setpoints: the free inputs that the controls subtract from a sensed signal."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from jaxsim.scenario.starter.bench import Bench, Settings, differs
from jaxsim.scenario.starter.quantities import QUANTITIES, Quantity

_NUDGE = 0.05  # of the step: small enough that no limit is reached
_LEFT_OVER = 0.05  # of the error, when the signal follows the setpoint; 57.3 is close enough


@dataclass(frozen=True)
class Setpoint:
    """An input that commands a quantity. Its numbers are in the input's own unit."""

    name: str
    quantity: Quantity
    unit: float
    sensed: str  # the property that it is compared with
    rest: float  # the value that commands no change
    step: float
    error: str = ""  # the component that compares the two

    @property
    def condition(self) -> str | None:
        """The initial condition that has the same value, if there is one."""
        return self.quantity.condition if self.unit == 1 else None

    @property
    def nudged(self) -> dict[str, float]:
        return {self.name: self.rest + _NUDGE * self.step}


def find_setpoints(bench: Bench, knots: float, modes: Sequence[Settings]) -> list[Setpoint]:
    """Return the setpoints that work in any of these modes, with the outer loops' first.

    A setpoint changes some component's output, and the same change in its signal undoes that.
    """
    found: list[Setpoint] = []
    names = [each.name for each in bench.model.description.components]
    gains = {t.name for key, t in bench.model.tunables.items() if key != t.name}
    sources = {name: bench.model.wiring.sources([name]) for name in names}
    for name in (name for name in bench.free if name not in gains):
        readers = [reader for reader in names if name in sources[reader]]
        guesses = [(each, mode) for each in _guesses(bench, name, knots) for mode in modes]
        outputs = bench.run([t for each, mode in guesses for t in _trials(bench, each, mode)])
        for reader in (reader for reader in readers if reader in outputs):
            rest, nudged, followed = outputs[reader].reshape(-1, 3).T
            cancels = differs(nudged, rest) & (
                abs(followed - rest) < _LEFT_OVER * abs(nudged - rest)
            )
            if cancels.any():
                found.append(replace(guesses[cancels.argmax()][0], error=reader))
                break
    return sorted(found, key=lambda each: QUANTITIES.index(each.quantity))


def signal_of(setpoint: Setpoint, properties: Sequence[str]) -> str | None:
    """Return a property that measures the quantity in the setpoint's unit, if there is one."""
    signals = setpoint.quantity.signals
    names = (name for name in (setpoint.sensed, *signals) if name in properties)
    return next((name for name in names if math.isclose(signals[name], setpoint.unit)), None)


def _guesses(bench: Bench, name: str, knots: float) -> Iterator[Setpoint]:
    for quantity in QUANTITIES:
        step = quantity.step + quantity.step_per_knot * knots
        for sensed in (each for each in quantity.signals if each in bench.sensed):
            value = bench.rest[sensed] / quantity.signals[sensed]
            for unit in quantity.units:
                yield Setpoint(name, quantity, unit, sensed, value * unit, step * unit)


def _trials(bench: Bench, guess: Setpoint, mode: Settings) -> list[Settings]:
    """Return the settings at rest, with the setpoint moved, and with its signal moved as well."""
    change = _NUDGE * guess.step / guess.unit * guess.quantity.signals[guess.sensed]
    followed = {guess.sensed: bench.rest[guess.sensed] + change}
    nudged = {**mode, **guess.nudged}
    return [{**mode, guess.name: guess.rest}, nudged, nudged | followed]
