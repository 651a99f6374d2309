"""What the built-in tasks for several aircraft have in common."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxsim.envs.task import Task, Values

HEIGHT, HEADING, SPEED = "position/h-sl-ft", "attitude/psi-deg", "velocities/vc-kts"
STICK_AND_THROTTLE = {
    "fcs/aileron-cmd-norm": (-0.5, 0.5),
    "fcs/elevator-cmd-norm": (-0.25, 0.25),
    "fcs/throttle-cmd-norm": (0.0, 1.0),
}
OWN_MOTION = {
    "attitude/phi-rad": 0.5,
    "attitude/theta-rad": 0.2,
    "velocities/p-rad_sec": 0.5,
    "velocities/q-rad_sec": 0.2,
}


def is_overbanked(p: Values) -> jax.Array:
    return abs(p["attitude/phi-rad"]) > 1.4


def on_autopilot(turn_degrees: float) -> Task:
    """Return a role that is no agent. It holds its height and speed, and turns to a new heading."""
    holds = {f"ap/{mode}_hold": 1.0 for mode in ("altitude", "heading", "airspeed")}
    return Task({}, {}, _unrewarded, targets=partial(_setpoints, turn_degrees), inputs=holds)


def level_starts(
    names: tuple[str, ...], knots: tuple[float, float], spread: tuple[float, ...], key: jax.Array
) -> dict[str, Values]:
    """Draw the first aircraft's height, speed and heading, and the others' within ± ``spread``."""
    draws = jax.random.uniform(key, (len(names), 3))
    low, high = jnp.array([3000, knots[0], 0]), jnp.array([6000, knots[1], 360])
    first = low + (high - low) * draws[0]
    rows = [first, *(first + jnp.array(spread) * (2 * draws[1:] - 1))]
    return {
        name: {"ic/h-sl-ft": feet, "ic/vc-kts": speed, "ic/psi-true-deg": heading % 360}
        for name, (feet, speed, heading) in zip(names, rows, strict=True)
    }


def beside(p: Values, ahead: Any, right: Any) -> tuple[jax.Array, jax.Array]:
    """Return the north and east of a point that is given in an aircraft's level axes."""
    cos, sin = jnp.cos(p["attitude/psi-rad"]), jnp.sin(p["attitude/psi-rad"])
    return ahead * cos - right * sin, ahead * sin + right * cos


def _setpoints(turn_degrees: float, key: jax.Array, p: Values) -> Values:
    turn = turn_degrees * jax.random.uniform(key, minval=-1.0)
    return {
        "ap/altitude_setpoint": p[HEIGHT],
        "ap/airspeed_setpoint": p[SPEED],
        "ap/heading_setpoint": (p[HEADING] + turn) % 360,
    }


def _unrewarded(p: Values) -> float:
    return 0.0
