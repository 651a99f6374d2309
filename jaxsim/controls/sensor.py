"""``sensor``: lag, noise, drift, gain, bias, delay and quantisation, and its failures."""

import math
from dataclasses import replace

from jaxsim.controls.clip import clipped
from jaxsim.controls.delay import LINE, delayed
from jaxsim.controls.execution import Execution
from jaxsim.controls.filters import LAG_SLOTS, lag
from jaxsim.controls.mounted import signal
from jaxsim.core.slots import compensated
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, at_most, divide, equal, negate, nonzero, staircase, where
from jaxsim.parsers.components import Mounted, Quantization, Sensor

SENSOR_SLOTS = ("reading", *compensated("drift"), LINE, *LAG_SLOTS)


def sensor(rule: Sensor, run: Execution) -> Value:
    name = run.component.name
    if name in run.frame.given and name in run.frame.layout.replaceable:
        return run.frame[name]
    working = replace(run, frame=run.frame.branch())
    working.memory["reading"] = clipped(_measure(rule, working), run)
    run.frame.merge(negate(run.has_failed("stuck")), working.frame)
    return run.memory["reading"]


def _measure(rule: Sensor, run: Execution) -> Value:
    """Return the sensor's reading. A setting of zero disables its stage, even the lag or gain."""
    y = signal(rule.input, run) if isinstance(rule.input, Mounted) else run[rule.input]
    gain = run[rule.gain]
    if rule.lag:
        y = lag(y, run[rule.lag], run, passes=negate(nonzero(run[rule.lag])))
    if rule.noise:
        size = run[rule.noise.size]
        noise = size * run.frame.random(run.component.label, rule.noise.gaussian)
        y = where(nonzero(size), y * (1.0 + noise) if rule.noise.relative else y + noise, y)
    drift = run.memory.add("drift", 0.0 if run.in_trim else run[rule.drift_rate] * run.h)
    y = (y + drift) * where(nonzero(gain), gain, 1.0) + run[rule.bias]
    y = delayed(y, run)
    y = where(run.has_failed("high"), math.inf, where(run.has_failed("low"), -math.inf, y))
    steps = rule.quantization
    return _quantised(y, steps, run) if steps and steps.bits else y


def _quantised(y: Value, steps: Quantization, run: Execution) -> Value:
    size = (steps.high - steps.low) / 2**steps.bits
    level = staircase(divide(at_most(at_least(y, steps.low), steps.high) - steps.low, size))
    level = where(equal(level, level), level, 0.0)  # JSBSim's level is an int, so never NaN
    if steps.level_name:
        run.report(steps.level_name, level)
    return level * size + steps.low
