"""The test flight, which flies a small glider on a kernel and compares it with NumPy.

``check.py`` runs this module in a subprocess. The glider uses every kind of operation that an
aircraft needs: tables, trigonometry, integers, a compensated sum, and a stop at NaN. The reference
is computed in float64, and its gradient by finite differences.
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
from jaxsim.parsers.grids import Grid

_STEPS, _EVERY, _DT = 50, 7, 0.05
_BATCH_SIZE = 37  # at least one full vector or warp, and part of another
# Keyed by the bytes in a float. Each tolerance is a fraction of a signal's largest value.
_TOLERANCES = {4: 2e-4, 8: 1e-6}


def _hash_noise(x: Any) -> Any:
    count = x.astype(np.int32).astype(np.uint32) * np.uint32(2654435761)
    return ((count ^ (count >> np.uint32(15))) >> np.uint32(24)).astype(x.dtype) / 256


def _glider() -> Program:
    old = {n: Input(n) for n in ("speed", "path", "heading", "height", "cost", "odometer", "frame")}
    speed, path, heading, height, cost, odometer, frame = old.values()
    angles, speeds = np.linspace(-1, 1, 41) ** 3, np.array([0.0, 8, 15, 19, 30])
    alpha = Input("gain") * ops.atan2(100.0 - height, 4.0 * speed) - 0.5 * path + Input("stick")
    lift = interpolate(Grid((angles,), np.tanh(3 * angles) + 0.3), ops.clamp(alpha, -0.4, 0.6))
    drag = interpolate(Grid((angles, speeds), np.outer(0.1 + angles**2, speeds)), alpha, speed)
    dynamic_pressure = 0.04 * speed * speed * ops.exp(4.0 * ops.log(1.0 - height / 4000.0))
    gust = Op(_hash_noise, _hash_noise, linear=True)(ops.floor(ops.divide(frame, 3.0)))
    new = {
        "speed": speed - _DT * (0.05 * dynamic_pressure * drag + 9.8 * ops.sin(path) - gust),
        "path": path + _DT * (dynamic_pressure * lift - 9.8 * ops.cos(path)) / speed,
        "heading": heading + _DT * ops.atan2(ops.sin(heading), ops.cos(heading) - 2.0),
        "height": height + _DT * speed * ops.sin(path),
        "cost": cost + _DT * ops.length(height - 100.0, 10.0 * alpha),
        "frame": frame + 1.0,
    }
    old["excess"] = Input("excess")
    new["odometer"], new["excess"] = ops.accumulate(odometer, old["excess"], 0.25)
    is_flying = (abs(new["cost"]) < np.inf) & (height > 85.0)
    new = {name: ops.where(is_flying, new[name], old[name]) for name in new}
    # A compiler that assumes finite maths may optimise away any one of these tests.
    ratio = ops.divide(1.0, ops.floor(speed / 20.0))
    tests = (
        ops.equal(lift, lift),
        ops.negate(lift < 9.0),
        ratio < np.inf,
        ops.equal(ratio, np.inf),
    )
    flags = sum(2.0**bit * ops.indicator(test) for bit, test in enumerate(tests))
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
    """Return ``check.AGREES``, or a phrase that names the signals that differ."""
    program, real = _glider(), jnp.result_type(float)
    fractions = np.linspace(0, 1, _BATCH_SIZE)
    gains = np.where(np.arange(_BATCH_SIZE) == 5, np.nan, 0.2 + fractions)
    large = 1 / float(np.finfo(real).eps)  # an uncompensated sum would lose every increment
    start = dict.fromkeys(("cost", "frame", "excess", "flags"), 0 * fractions) | {
        "speed": 12 + 14 * fractions,
        "path": 0.3 - 0.7 * fractions**2,
        "heading": 9 * fractions**2,
        "height": 120 - 32 * fractions,
        "odometer": large + 0 * fractions,
    }
    sticks = 0.1 * np.sin(np.arange(_STEPS) / 4)
    loop = Loop(
        lambda constants, carry, row: program(constants | carry | row), _STEPS, _EVERY, ("height",)
    )

    def fly(gain: jax.Array, carry: Values) -> Values:
        operands = {"gain": gain}, carry, {"stick": sticks.astype(real)}
        final, samples = primitive.run(KernelJob.of(loop, *operands, is_required=True), *operands)
        return final | {"samples": samples["height"]}

    def with_gradient(gain: jax.Array, carry: Values) -> Values:
        flight, vjp = jax.vjp(lambda gain: fly(gain, carry), gain)
        return flight | {"gradient": vjp(jax.grad(_loss)(flight))[0]}

    actual = jax.device_get(jax.jit(jax.vmap(with_gradient))(gains, start))
    expected, up, down = (_reference(program, gains + x, start, sticks) for x in (0, 1e-6, -1e-6))
    # The aircraft whose gain is NaN has no gradient.
    expected["gradient"] = (_loss(up) - _loss(down))[np.isfinite(gains)] / 2e-6
    actual["gradient"] = actual["gradient"][np.isfinite(gains)]
    for flight in (actual, expected):
        flight["odometer"] = flight["odometer"].astype(float) - large - flight.pop("excess")
    wrong = [
        name
        for name, values in expected.items()
        if not abs(actual[name] - values).max() <= _TOLERANCES[real.itemsize] * abs(values).max()
    ]
    return f"differs from the reference in its {', '.join(wrong)}" if wrong else check.AGREES


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    check.under_test = pickle.load(sys.stdin.buffer)
    try:
        Path(sys.argv[1]).write_text(verdict(), encoding="utf-8")
    except Exception as error:  # the caller shows this to the user, who needs no traceback
        sys.exit(str(error.__context__ or error))
