"""``actuator``: lag, rate limit, deadband, hysteresis, bias and delay, and its failures."""

from dataclasses import replace

from jaxsim.controls.delay import LINE, delayed
from jaxsim.controls.execution import HAS_RUN, Execution
from jaxsim.controls.filters import LAG_SLOTS, lag
from jaxsim.controls.gains import dead_zone
from jaxsim.graph.nodes import Value, is_constant
from jaxsim.graph.ops import at_least, at_most, equal, indicator, negate, nonzero, where
from jaxsim.parsers.components import Actuator

ACTUATOR_SLOTS = (HAS_RUN, "position", "rate-limited", "backlash", LINE, *LAG_SLOTS)


def actuator(rule: Actuator, run: Execution) -> Value:
    clip = run.component.clip
    low, high = (
        run[end] if end else 0.0 for end in ((clip.low, clip.high) if clip else (None,) * 2)
    )
    u = where(run.has_failed("zero"), 0.0, run[rule.input])
    u = where(run.has_failed("hardover"), where(u < 0.0, low, high), u)

    # On its first execution, and in trim, an actuator starts at its command.
    is_fresh = negate(run.has_run()) | run.in_trim
    moving = replace(run, frame=run.frame.branch())
    moving.memory["position"] = _move(rule, moving, u, is_fresh)
    run.frame.merge(negate(run.has_failed("stuck")), moving.frame)
    return run.memory["position"]


def report_saturation(y: Value, run: Execution) -> None:
    """Set the ``saturated`` property. A limit of zero never counts as saturation."""
    saturated: Value = False
    if (clip := run.component.clip) and clip.high:
        saturated = (y >= run[clip.high]) & nonzero(run[clip.high])
    if clip and clip.low:
        saturated = saturated | ((y <= run[clip.low]) & nonzero(run[clip.low]))
    run.report(f"{run.component.name}/saturated", indicator(saturated))


def _move(rule: Actuator, run: Execution, y: Value, is_fresh: Value) -> Value:
    """Return the actuator's position. If it ``is_fresh``, stages with memory pass their input."""
    memory = run.memory
    if rule.lag:
        y = lag(y, run[rule.lag], run, passes=is_fresh)
    linear = y
    if rule.rate_up or rule.rate_down:
        limited, previous = y, memory["rate-limited"]
        change = y - previous
        if rule.rate_up:
            max_change = run[rule.rate_up] * run.h
            limited = where(change > max_change, previous + max_change, limited)
        if rule.rate_down:
            min_change = -(run[rule.rate_down] * run.h)
            limited = where(change < min_change, previous + min_change, limited)
        y = memory["rate-limited"] = where(is_fresh, y, limited)
    width = run[rule.deadband_width]
    y = where(nonzero(width), dead_zone(y, width), y)
    if rule.hysteresis_width:
        half = run[rule.hysteresis_width] * 0.5
        slack = _backlash(y, memory["backlash"], half)
        y = memory["backlash"] = where(is_fresh | negate(nonzero(half)), y, slack)
    return delayed(run.idealised(y, linear) + run[rule.bias], run)


def _backlash(y: Value, held: Value, half: Value) -> Value:
    if is_constant(half) and half > 0:  # this case gives the same result in fewer operations
        inside = where(held <= y + half, held, where(equal(held, held), y + half, y))
        return where(held < y - half, y - half, inside)
    slack = where(y < held, at_most(y + half, held), where(equal(y, held), held, y))
    return where(y > held, at_least(y - half, held), slack)
