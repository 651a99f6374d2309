"""The built-in tasks that fly the rigid body with all its controls: upset recovery and landing."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxsim.envs.task import Task, Values, closeness
from jaxsim.montecarlo import Dispersions, Uniform

_BANK, _PITCH, _SPEED = "attitude/phi-rad", "attitude/theta-rad", "velocities/vc-kts"
_PATH, _SINK = "flight-path/gamma-rad", "velocities/v-down-fps"
_NORTH, _EAST = "position/from-start-neu-n-ft", "position/from-start-neu-e-ft"
_RATES = {"velocities/p-rad_sec": 1.0, "velocities/q-rad_sec": 0.3, "velocities/r-rad_sec": 0.3}
_AIR_ANGLES = {"aero/alpha-rad": 0.2, "aero/beta-rad": 0.1}
_CONTROLS = {f"fcs/{name}-cmd-norm": (-1.0, 1.0) for name in ("aileron", "elevator", "rudder")}
_CONTROLS["fcs/throttle-cmd-norm"] = (0.0, 1.0)


def _upset(key: jax.Array, params: Values) -> Values:
    bank, pitch, speed, alpha, roll_rate = jax.random.uniform(key, (5,), minval=-1.0)
    severity = params["severity"]
    return {
        "ic/h-sl-ft": params["feet"],
        "ic/vc-kts": params["knots"] * (1 + 0.25 * severity * speed),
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


UPSET_RECOVERY = Task(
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
    params={"severity": 1.0, "feet": 8000.0, "knots": 90.0},
    seconds=20.0,
)

_APPROACH_KNOTS, _AIM_FEET = 65.0, 2000.0


def _runway(key: jax.Array, p: Values) -> Values:
    return {"centre line": jax.random.uniform(key, minval=-40.0, maxval=40.0)}


def _off_centre(p: Values) -> Any:
    return (p[_EAST] - p["centre line"]) / 20


def _heading(p: Values) -> Any:
    return jnp.sin(p["attitude/psi-rad"]) / 0.1


def _above_path(p: Values) -> Any:
    """Return the scaled height above a 3° path, which meets the runway at the aiming point."""
    return (p["position/h-agl-ft"] - 0.0524 * (_AIM_FEET - p[_NORTH])) / 15


def _approach_speed_error(p: Values) -> Any:
    return (p[_SPEED] - _APPROACH_KNOTS) / 10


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


LANDING = Task(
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
            "ic/vc-kts": Uniform(62, 70),
            "ic/gamma-deg": Uniform(-3.5, -2.5),
            "fcs/flap-cmd-norm": Uniform(0.5, 0.5),
            "atmosphere/wind-east-fps": Uniform(-10, 10),
        }
    ),
    targets=_runway,
    terminated=_has_touched,
    seconds=40.0,
    ground=True,
)
