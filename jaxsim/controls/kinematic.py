"""``kinematic``: travel between settings at fixed speeds."""

import math
from itertools import pairwise

from jaxsim.controls.execution import Execution
from jaxsim.graph.nodes import DIVIDE, Value, is_constant
from jaxsim.graph.ops import at_most, clamp, equal, where
from jaxsim.parsers.components import Kinematic


def kinematic(rule: Kinematic, run: Execution) -> Value:
    positions = rule.positions
    command = run[rule.input] * (positions[-1] if rule.scaled else 1.0)
    target = clamp(command, positions[0], positions[-1])
    if run.in_trim:
        return target
    return run.idealised(_travel(rule, target, run), target)


def _travel(rule: Kinematic, target: Value, run: Execution) -> Value:
    # The current position is the output property, even if something else wrote it last.
    y, positions = run.frame[run.component.targets[0]], rule.positions
    is_gradual = rule.times[0].value > 0
    if len(positions) == 2 and is_gradual:  # the usual case, in a quarter of the work
        step = DIVIDE(positions[1] - positions[0], run[rule.times[0]]) * run.h
        return clamp(target, y - step, y + step)
    # JSBSim takes the first segment that ends beyond y, so it never uses one inside an earlier one.
    up, down, top = [], [], -math.inf
    for (low, high), seconds in zip(pairwise(positions), rule.times, strict=True):
        if high > top:
            speed = (
                None if seconds.value <= 0 else (high - low) and DIVIDE(high - low, run[seconds])
            )
            up.append((high, high, speed))
            down.append((-max(top, positions[0]), -low, speed))
            top = high
    rising, falling = _rise(y, target, up, run.h), -_rise(-y, -target, down[::-1], run.h)
    recovered = at_most(target, positions[1]) if is_gradual else target
    moves = (y < target) | (y > target)
    # The zero lets a kernel skip the travel while the surface is at rest, as flaps mostly are.
    travelled = where(moves, where(y < target, rising, falling), 0.0)
    return where(moves, travelled, where(equal(y, y), target, recovered))


def _rise(
    y: Value, target: Value, segments: list[tuple[float, float, Value | None]], time_left: Value
) -> Value:
    """Move y up towards ``target`` for ``time_left`` seconds, and return it.

    Each segment is (the position below which it applies, its end, its speed or None if instant).
    """
    for below, end, speed in segments:
        moves = (y < below) & (y < target) & (time_left > 0.0)
        if speed is None:
            y = where(moves, target, y)
        elif not is_constant(speed) or speed > 0:
            goal = at_most(target, end)
            needed = (goal - y) / speed
            y = where(moves, where(time_left < needed, y + time_left * speed, goal), y)
            time_left = where(moves, time_left - needed, time_left)
    return y
