"""The built-in tasks that fly the rigid body with all its controls: upset recovery and landing."""

from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Aircraft
from jaxsim.airframe.reference_speed import reference_knots
from jaxsim.envs.task import Task, Values, closeness
from jaxsim.model.aircraft import on_ground
from jaxsim.model.trim.equations import steady_states
from jaxsim.montecarlo import Dispersions, Uniform

_BANK, _PITCH, _SPEED = "attitude/phi-rad", "attitude/theta-rad", "velocities/vc-kts"
_PATH, _SINK = "flight-path/gamma-rad", "velocities/v-down-fps"
_NORTH, _EAST = "position/from-start-neu-n-ft", "position/from-start-neu-e-ft"
_RATES = {"velocities/p-rad_sec": 1.0, "velocities/q-rad_sec": 0.3, "velocities/r-rad_sec": 0.3}
_AIR_ANGLES = {"aero/alpha-rad": 0.2, "aero/beta-rad": 0.1}
_CONTROLS = {f"fcs/{name}-cmd-norm": (-1.0, 1.0) for name in ("aileron", "elevator", "rudder")}
_CONTROLS["fcs/throttle-cmd-norm"] = (0.0, 1.0)
_TRAINER_KNOTS = 83.0  # its reference speed
_SPEED_FACTORS = np.array([1, 1.1, 0.9, 1.2, 1.35, 1.5, 1.75])
_UPSET_FEET, _UPSET_KNOTS, _SPEED_SPREAD = 8000.0, 90.0, 0.25


def _upset(key: jax.Array, params: Values) -> Values:
    bank, pitch, speed, alpha, roll_rate = jax.random.uniform(key, (5,), minval=-1.0)
    severity = params["severity"]
    return {
        "ic/h-sl-ft": params["feet"],
        "ic/vc-kts": params["knots"] * (1 + _SPEED_SPREAD * severity * speed),
        "ic/phi-rad": severity * jnp.pi * bank,
        "ic/theta-rad": severity * jnp.arcsin(pitch),  # every direction is equally likely
        "ic/alpha-deg": 4 + 4 * severity * alpha,
        "ic/p-rad_sec": 0.5 * severity * roll_rate,
        "gear/gear-cmd-norm": 0.0,
    }


# The direction of gravity in body axes, which has no jump at any attitude.
def _down_forward(p: Values) -> Any:
    return -jnp.sin(p[_PITCH])


def _down_right(p: Values) -> Any:
    return jnp.sin(p[_BANK]) * jnp.cos(p[_PITCH])


def _down_down(p: Values) -> Any:
    return jnp.cos(p[_BANK]) * jnp.cos(p[_PITCH])


def _speed_error(p: Values) -> Any:
    return 4 * (p[_SPEED] / p["knots"] - 1)


def _upright_reward(p: Values) -> Any:
    """Return the reward. Its first part leads upright from afar, and the next sharpens the end."""
    near = closeness(_down_right(p) / 0.2, p[_PATH] / 0.1) * jnp.maximum(_down_down(p), 0.0)
    rough = sum((p[name] / scale) ** 2 for name, scale in _RATES.items())
    return (1 + _down_down(p)) / 4 + near / 2 - 0.01 * rough - 0.02 * _speed_error(p) ** 2


def _speed_ratios(aircraft: Aircraft) -> np.ndarray:
    """Return factors on the trainer's speeds, by preference. The first follows the wing loading."""
    return round(reference_knots(aircraft.model.airframe) / _TRAINER_KNOTS, 1) * _SPEED_FACTORS


def _most_trimmed(aircraft: Aircraft, conditions: Values) -> int:
    """Return the first row of these conditions in which the most columns have a trim."""
    arrays = np.broadcast_arrays(*conditions.values())
    flat = {name: x.ravel() for name, x in zip(conditions, arrays, strict=True)}
    status = steady_states(on_ground(aircraft.model).model, flat).status
    return int(np.reshape(status != 0, arrays[0].shape).sum(axis=1).argmin())


def _upset_knots(aircraft: Aircraft) -> float:
    """Return a speed at which an aircraft can fly level, even from the slowest start."""
    knots = _UPSET_KNOTS * _speed_ratios(aircraft)
    speeds = np.outer(knots, [1 - _SPEED_SPREAD, 1])
    level = {"ic/h-sl-ft": _UPSET_FEET, "ic/vc-kts": speeds, "gear/gear-cmd-norm": 0.0}
    return round(knots[_most_trimmed(aircraft, level)], 1).item()


def upset_recovery(aircraft: Aircraft | None = None) -> Task:
    """Return the task at a speed that suits an aircraft, or else the trainer."""
    knots = _upset_knots(aircraft) if aircraft else _UPSET_KNOTS
    return Task(
        observations={
            "down, forward": _down_forward,
            "down, right": _down_right,
            "down, down": _down_down,
            _PATH: 0.5,
            "speed error": _speed_error,
            **_RATES,
            **_AIR_ANGLES,
        },
        actions=_CONTROLS,
        reward=_upright_reward,
        start=_upset,
        trim=False,
        params={"severity": 1.0, "feet": _UPSET_FEET, "knots": knots},
        seconds=20.0,
    )


_AIM_FEET = 2000.0
_APPROACH_KNOTS, _GLIDE_DEGREES = (62.0, 70.0), (-3.5, -2.5)
_FLAPS = (0.5, 0.0, 1.0)  # by preference


def _runway(key: jax.Array, p: Values) -> Values:
    centre = jax.random.uniform(key, minval=-40.0, maxval=40.0)
    return {"centre line": centre, "approach speed": p[_SPEED]}


def _off_centre(p: Values) -> Any:
    return (p[_EAST] - p["centre line"]) / 20


def _heading(p: Values) -> Any:
    return jnp.sin(p["attitude/psi-rad"]) / 0.1


def _above_path(p: Values) -> Any:
    """Return the scaled height above a 3° path, which meets the runway at the aiming point."""
    return (p["position/h-agl-ft"] - 0.0524 * (_AIM_FEET - p[_NORTH])) / 15


def _approach_speed_error(p: Values) -> Any:
    return (p[_SPEED] - p["approach speed"]) / 10


def _has_touched(p: Values) -> Any:
    return p["gear/wow"] > 0


def _landing_reward(p: Values) -> Any:
    """Return the reward. A good touch-down is worth more than all the steps that it cuts short."""
    errors = (
        _off_centre(p),
        _heading(p),
        p[_SINK] / 4,
        p[_BANK] / 0.1,
        (p[_NORTH] - _AIM_FEET) / 400,
    )
    touch_down = 500 / (1 + sum(error**2 for error in errors))
    on_path = closeness(_off_centre(p), _above_path(p), _approach_speed_error(p))
    return on_path + jnp.where(_has_touched(p), touch_down, 0.0)


def _approach(aircraft: Aircraft) -> tuple[float, float]:
    """Return a factor on the trainer's speeds, and a flap setting, with which an aircraft trims."""
    factors, flaps = np.transpose(list(product(_speed_ratios(aircraft), _FLAPS)))
    knots, glides = np.transpose(list(product(_APPROACH_KNOTS, _GLIDE_DEGREES)))
    corners = {"ic/vc-kts": np.outer(factors, knots), "fcs/flap-cmd-norm": flaps[:, None]}
    best = _most_trimmed(aircraft, corners | {"ic/gamma-deg": glides, "ic/h-agl-ft": 100.0})
    return float(factors[best]), float(flaps[best])


def landing(aircraft: Aircraft | None = None) -> Task:
    """Return the task with an approach that suits an aircraft, or else the trainer."""
    factor, flap = _approach(aircraft) if aircraft else (1.0, _FLAPS[0])
    return Task(
        observations={
            "off centre": _off_centre,
            "above path": _above_path,
            "heading": _heading,
            "speed error": _approach_speed_error,
            "position/h-agl-ft": 50.0,
            "velocities/v-east-fps": 10.0,
            _SINK: 5.0,
            _BANK: 0.3,
            _PITCH: 0.2,
            **_RATES,
        },
        actions=_CONTROLS,
        reward=_landing_reward,
        start=Dispersions(
            {
                "ic/h-agl-ft": Uniform(90, 120),
                "ic/vc-kts": Uniform(*(factor * knots for knots in _APPROACH_KNOTS)),
                "ic/gamma-deg": Uniform(*_GLIDE_DEGREES),
                "fcs/flap-cmd-norm": Uniform(flap, flap),
                "atmosphere/wind-east-fps": Uniform(-10, 10),
            }
        ),
        targets=_runway,
        terminated=_has_touched,
        seconds=40.0,
        ground=True,
    )
