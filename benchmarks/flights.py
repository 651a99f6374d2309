"""The batches that are timed, all at 120 frames a second.

The stock c172x flies under its autopilot, climbing and turning, and the stock F-16 rolls and pulls
through its fly-by-wire. The built-in trainer, which needs no jsbsim package, flies the c172x's
manoeuvre.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

import jaxsim

ENGAGED = {"ap/altitude_hold": 1.0, "ap/heading_hold": 1.0}
HEIGHT = "position/h-sl-ft"

Fly = Callable[[dict[str, float], jaxsim.State, Any], jaxsim.Flight]


@dataclass(frozen=True)
class Batch:
    """A batch of flights. ``arguments`` holds the shared gains, the start states and the cases."""

    fly: Fly
    arguments: tuple[Any, ...]

    @staticmethod
    def of(fly: Fly, gains: dict[str, float], starts: list[Any], cases: np.ndarray) -> "Batch":
        """Build a batch, repeating the few trimmed ``starts`` to cover all the cases."""
        repeated = jax.tree.map(lambda *values: np.resize(np.array(values), len(cases)), *starts)
        arguments = jax.device_put((gains, repeated, cases.astype(np.float32)))
        return Batch(jax.vmap(fly, (None, 0, 0)), arguments)

    def gradient(self, *arguments: Any) -> Any:
        return jax.value_and_grad(lambda *args: self.fly(*args).cost.mean())(*arguments)


def conditions(feet: Any, knots: Any) -> dict[str, Any]:
    setpoints = {"ap/altitude_setpoint": feet, "ap/heading_setpoint": 90.0}
    return {"ic/h-sl-ft": feet, "ic/vc-kts": knots, "ic/psi-true-deg": 90.0} | setpoints


def f16_conditions(feet: Any, knots: Any) -> dict[str, Any]:
    return {"ic/h-sl-ft": feet, "ic/vc-kts": knots, "gear/gear-cmd-norm": 0.0}


def f16_sticks(scale: Any) -> dict[str, Any]:
    """Return inputs for every axis and the throttle, so that no control is constant-folded."""
    sizes = {"elevator": -0.01, "aileron": 0.001, "rudder": 0.001, "throttle": 0.4}
    return {f"fcs/{lever}-cmd-norm": size * scale for lever, size in sizes.items()}


def under_autopilot(aircraft: jaxsim.Aircraft, engine: str, seconds: float) -> Fly:
    def fly(params: dict[str, float], start: jaxsim.State, climb: Any) -> jaxsim.Flight:
        target = start["ap/altitude_setpoint"] + climb
        return jaxsim.simulate(
            aircraft,
            start,
            seconds=seconds,
            params=params,
            inputs=ENGAGED
            | {"ap/altitude_setpoint": target, "ap/heading_setpoint": 90 + climb / 5},
            record=[HEIGHT],
            every=120,
            cost=lambda p: ((p[HEIGHT] - target) / 200) ** 2,
            engine=engine,
        )

    return fly


def _point_masses(name: str, gains: list[str], engine: str, size: int, seconds: float) -> Batch:
    aircraft, rng = jaxsim.load(name), np.random.default_rng(0)
    starts = [aircraft.trim(conditions(*x)) for x in rng.uniform((2e3, 80), (7e3, 105), (8, 2))]
    fly = under_autopilot(aircraft, engine, seconds)
    return Batch.of(fly, aircraft.params(*gains), starts, rng.uniform(-300, 300, size))


def _f16s(engine: str, size: int, seconds: float) -> Batch:
    """Build rigid-body F-16s with different stick inputs, and their pitch and roll gains."""
    aircraft, rng = jaxsim.load("f16", dynamics="rigid-body"), np.random.default_rng(0)
    gains = aircraft.params("fcs/g-load-pid/*", "fcs/roll-rate-pid/*")
    points = rng.uniform((28e3, 250), (34e3, 310), (8, 2))

    def fly(params: dict[str, float], start: jaxsim.State, scale: Any) -> jaxsim.Flight:
        return jaxsim.simulate(
            aircraft,
            start,
            seconds=seconds,
            params=params,
            inputs=f16_sticks(scale),
            record=[HEIGHT],
            every=120,
            cost=lambda p: (p["accelerations/Nz"] - 1) ** 2,
            engine=engine,
        )

    starts = [aircraft.trim(f16_conditions(*point)) for point in points]
    return Batch.of(fly, gains, starts, rng.uniform(0.5, 1.2, size))


# Maps each aircraft to a function of the engine, the batch size and the flight's duration.
BATCHES: dict[str, Callable[[str, int, float], Batch]] = {
    "c172x": partial(
        _point_masses, "c172x", ["fcs/altitude-hold-pid/*", "fcs/heading-pi-controller/*"]
    ),
    "f16": _f16s,
    "trainer": partial(_point_masses, "trainer", ["ap/*-pid/*"]),
}
