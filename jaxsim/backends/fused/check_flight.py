"""The check's own process: it flies a small glider on a kernel, and compares that with NumPy.

The glider has a little of all that an aircraft asks of a kernel: tables, trigonometry, integers, a
compensated sum, and a stop at NaN. The reference is in float64, and its gradient is a finite
difference.
"""

import pickle
import resource
import sys
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.backends.fused import check, primitive
from jaxsim.backends.fused.job import KernelJob
from jaxsim.backends.loop import Loop, Values
from jaxsim.graph import ops
from jaxsim.graph.lookup import interpolate
from jaxsim.graph.nodes import Input, Op
from jaxsim.graph.program import Program
from jaxsim.parsers.lookup_tables import Grid

_STEPS, _EVERY, _DT = 50, 7, 0.05
_AIRCRAFT = 37  # several vectors or warps, and part of another
_TOLERANCES = {4: 2e-4, 8: 1e-6}  # by bytes in a float; a share of each signal's largest value


def _scrambled(x: Any) -> Any:
    count = x.astype(np.int32).astype(np.uint32) * np.uint32(2654435761)
    return ((count ^ (count >> np.uint32(15))) >> np.uint32(24)).astype(x.dtype) / 256


def _glider() -> Program:
    old = {n: Input(n) for n in ("speed", "path", "heading", "height", "cost", "odometer", "frame")}
    speed, path, heading, height, cost, odometer, frame = old.values()
    angles, speeds = np.linspace(-1, 1, 41) ** 3, np.array([0.0, 8, 15, 19, 30])
    alpha = Input("gain") * ops.atan2(100.0 - height, 4.0 * speed) - 0.5 * path + Input("stick")
    lift = interpolate(Grid((angles,), np.tanh(3 * angles) + 0.3), ops.clamp(alpha, -0.4, 0.6))
    drag = interpolate(Grid((angles, speeds), np.outer(0.1 + angles**2, speeds)), alpha, speed)
    pressure = 0.04 * speed * speed * ops.exp(4.0 * ops.log(1.0 - height / 4000.0))
    gust = Op(_scrambled, _scrambled, linear=True)(ops.floor(ops.divide(frame, 3.0)))
    new = {
        "speed": speed - _DT * (0.05 * pressure * drag + 9.8 * ops.sin(path) - gust),
        "path": path + _DT * (pressure * lift - 9.8 * ops.cos(path)) / speed,
        "heading": heading + _DT * ops.atan2(ops.sin(heading), ops.cos(heading) - 2.0),
        "height": height + _DT * speed * ops.sin(path),
        "cost": cost + _DT * ops.length(height - 100.0, 10.0 * alpha),
        "frame": frame + 1.0,
    }
    old["excess"] = Input("excess")
    new["odometer"], new["excess"] = ops.accumulate(odometer, old["excess"], 0.25)
    is_flying = (abs(new["cost"]) < np.inf) & (height > 85.0)
    new = {name: ops.where(is_flying, new[name], old[name]) for name in new}
    # A compiler that is told that there is no NaN or inf may drop any one of these tests.
    ratio = ops.divide(1.0, ops.floor(speed / 20.0))
    tests = (
        ops.equal(lift, lift),
        ops.negate(lift < 9.0),
        ratio < np.inf,
        ops.equal(ratio, np.inf),
    )
    flags = sum(2.0**place * ops.indicator(test) for place, test in enumerate(tests))
    return Program.of(new | {"flags": flags})


def _reference(program: Program, gain: Any, carry: Values, sticks: Any) -> Values:
    heights = []
    for stick in sticks:
        carry = program.eager(carry | {"gain": gain, "stick": stick})
        heights.append(carry["height"])
    return carry | {"samples": np.transpose(heights[_EVERY - 1 :: _EVERY])}


def _loss(flight: Values) -> Any:
    return flight["cost"] + flight["samples"].sum(axis=-1)


def verdict() -> str:
    program, real = _glider(), jnp.result_type(float)
    shares = np.linspace(0, 1, _AIRCRAFT)
    gains = np.where(np.arange(_AIRCRAFT) == 5, np.nan, 0.2 + shares)
    far = 1 / float(np.finfo(real).eps)  # here a plain sum would lose every increment
    start = dict.fromkeys(("cost", "frame", "excess", "flags"), 0 * shares) | {
        "speed": 12 + 14 * shares,
        "path": 0.3 - 0.7 * shares**2,
        "heading": 9 * shares**2,
        "height": 120 - 32 * shares,
        "odometer": far + 0 * shares,
    }
    sticks = 0.1 * np.sin(np.arange(_STEPS) / 4)
    loop = Loop(lambda held, carry, row: program(held | carry | row), _STEPS, _EVERY, ("height",))

    def fly(gain: jax.Array, carry: Values) -> Values:
        operands = {"gain": gain}, carry, {"stick": sticks.astype(real)}
        final, samples = primitive.run(KernelJob.of(loop, *operands, is_required=True), *operands)
        return final | {"samples": samples["height"]}

    def with_gradient(gain: jax.Array, carry: Values) -> Values:
        flight, pull_back = jax.vjp(lambda gain: fly(gain, carry), gain)
        return flight | {"gradient": pull_back(jax.grad(_loss)(flight))[0]}

    found = jax.device_get(jax.jit(jax.vmap(with_gradient))(gains, start))
    expected, up, down = (_reference(program, gains + x, start, sticks) for x in (0, 1e-6, -1e-6))
    # The aircraft whose gain is NaN has no gradient.
    expected["gradient"] = (_loss(up) - _loss(down))[np.isfinite(gains)] / 2e-6
    found["gradient"] = found["gradient"][np.isfinite(gains)]
    for flight in (found, expected):
        flight["odometer"] = flight["odometer"].astype(float) - far - flight.pop("excess")
    wrong = [
        name
        for name, values in expected.items()
        if not abs(found[name] - values).max() <= _TOLERANCES[real.itemsize] * abs(values).max()
    ]
    return f"differs from the reference in its {', '.join(wrong)}" if wrong else check.AGREES


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    check.on_trial = pickle.load(sys.stdin.buffer)
    try:
        Path(sys.argv[1]).write_text(verdict(), encoding="utf-8")
    except Exception as error:  # the caller shows this to the user, who needs no traceback
        sys.exit(str(error.__context__ or error))
