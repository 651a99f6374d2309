"""``kinematic``: travel between settings at fixed speeds."""

from jaxsim.controls.execution import Execution
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_most, clamp, where
from jaxsim.parsers.components import Kinematic


def kinematic(rule: Kinematic, run: Execution) -> Value:
    positions = rule.positions
    command = run[rule.input] * (positions[-1] if rule.scaled else 1.0)
    target = clamp(command, positions[0], positions[-1])
    if run.settling:
        return target
    # The position is its output, whoever wrote that last.
    y = run.frame[run.component.targets[0]]
    rising = _rise(y, target, positions, rule.times, run.h)
    falling = -_rise(-y, -target, tuple(-p for p in positions[::-1]), rule.times[::-1], run.h)
    return where(y < target, rising, where(y > target, falling, target))


def _rise(
    y: Value,
    target: Value,
    positions: tuple[float, ...],
    times: tuple[float, ...],
    time_left: Value,
) -> Value:
    for low, high, seconds in zip(positions, positions[1:], times, strict=False):
        moves = (y < high) & (y < target) & (time_left > 0.0)
        if seconds <= 0:
            y = where(moves, target, y)
        elif high > low:
            speed, goal = (high - low) / seconds, at_most(target, high)
            needed = (goal - y) / speed
            y = where(moves, where(time_left < needed, y + time_left * speed, goal), y)
            time_left = where(moves, time_left - needed, time_left)
    return y
