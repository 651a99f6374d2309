"""``linear_actuator``: unwraps a periodic input."""

from jaxsim.controls.execution import Execution
from jaxsim.controls.filters import LAG_SLOTS, lag
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import clamp, equal, negate, nonzero, sign, truncate, where
from jaxsim.parsers.components import LinearActuator
from jaxsim.parsers.document import Ref

LINEAR_ACTUATOR_SLOTS = ("input", "turns", "offset", "direction", *LAG_SLOTS)


def linear_actuator(rule: LinearActuator, run: Execution) -> Value:
    memory, wrap = run.memory, rule.module * rule.rate
    versus = truncate(run[rule.versus])
    versus = clamp(versus, -1.0, 1.0) if isinstance(rule.versus, Ref) else versus

    u = run[rule.input] - memory["offset"]
    change = u - memory["input"]
    moves = (run[rule.set] >= 0.5) & (abs(change) >= rule.hysteresis)
    is_step = moves & nonzero(change) & (abs(change) <= wrap)
    direction = where(is_step, sign(change), memory["direction"])
    follows = negate(abs(versus) > 0.0) | equal(versus, direction)
    wraps = moves & follows & (abs(change) >= wrap)
    slips = moves & negate(follows) & nonzero(direction)
    state = {
        "input": where(moves & follows, u, memory["input"]),
        "turns": memory["turns"] + where(wraps, where(change < 0.0, 1.0, -1.0), 0.0),
        "offset": memory["offset"] + where(slips, change, 0.0),
        "direction": direction,
    }
    is_reset = run[rule.reset] >= 0.5
    for slot, value in state.items():
        memory[slot] = where(is_reset, 0.0, value)
    y = run[rule.gain] * (run[rule.bias] + state["input"] + rule.module * state["turns"])
    y = where(is_reset, 0.0, y)
    return lag(y, run[rule.lag], run, passes=run[rule.lag] <= 0.0) if rule.lag else y
