"""Components without memory."""

import operator
from functools import reduce

from jaxsim.controls.execution import Execution
from jaxsim.controls.functions import evaluate
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import divide, equal, summed, where
from jaxsim.parsers.components import Deadband, FcsFunction, Gain, Summer, SurfaceScale


def summer(rule: Summer, run: Execution) -> Value:
    return summed(reduce(operator.add, (run[term] for term in (*rule.inputs, rule.bias))))


def gain(rule: Gain, run: Execution) -> Value:
    schedule = evaluate(rule.schedule, run.frame) if rule.schedule else 1.0
    return run[rule.gain] * schedule * run[rule.input]


def surface_scale(rule: SurfaceScale, run: Execution) -> Value:
    u = run[rule.input]
    (a, b), (low, high) = rule.domain, (run[end] for end in rule.range)
    if not rule.zero_centered:
        return (low + divide(u - a, b - a) * (high - low)) * run[rule.gain]
    # At u = 0, use the derivative of a side whose domain isn't empty, so that tuning can leave 0.
    is_up = u >= 0.0 if b else u > 0.0
    if {abs(a), abs(b)} == {1.0}:
        y = u * where(is_up, high * b, low * a)
    else:  # dividing first makes the end of the domain exactly the end of the range
        y = divide(u, where(is_up, b, a)) * where(is_up, high, low)
    return summed(y if a or b else where(equal(u, 0.0), 0.0, y)) * run[rule.gain]


def deadband(rule: Deadband, run: Execution) -> Value:
    u = run[rule.input]
    return run.idealised(dead_zone(u, run[rule.width]), u) * run[rule.gain]


def dead_zone(u: Value, width: Value) -> Value:
    half = width * 0.5
    return where(u < -half, u + half, where(u >= half, u - half, 0.0))


def fcs_function(rule: FcsFunction, run: Execution) -> Value:
    return evaluate(rule.expression, run.frame) * (run[rule.input] if rule.input else 1.0)
