"""``<clipto>``, which limits only the output: a component's internal state still winds up."""

from jaxsim.controls.execution import Execution
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_least, at_most, clamp, equal, fmod, where


def clipped(y: Value, run: Execution) -> Value:
    clip = run.component.clip
    if not clip:
        return y
    if clip.low and clip.high:
        low, high = run[clip.low], run[clip.high]
        limited = clamp(y, low, high)
        if clip.cyclic:
            wrapped = fmod(y - low, high - low) + low
            wrapped = where(wrapped < low, wrapped + (high - low), wrapped)
            limited = where(equal(high - low, 0.0), limited, wrapped)
        return where(high < low, y, limited)
    y = at_least(y, run[clip.low]) if clip.low else y
    return at_most(y, run[clip.high]) if clip.high else y
