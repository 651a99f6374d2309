"""Linear filters, made discrete by Tustin's rule."""

from collections.abc import Sequence

from jaxsim.controls.execution import Execution
from jaxsim.frame import Memory
from jaxsim.graph.nodes import DIVIDE, Value
from jaxsim.graph.ops import divide, equal, where
from jaxsim.parsers.components import Filter


def linear_filter(rule: Filter, run: Execution) -> Value:
    """JSBSim's filters spend their first execution on nothing: the output and history stay 0."""
    numerator, denominator = ([run[c] for c in side] for side in (rule.numerator, rule.denominator))
    u, memory = run[rule.input], run.memory
    has_run = run.has_run()
    if run.settling:
        y = _steady_gain(numerator, denominator) * u
        history = {"u1": u, "y1": y} | ({"u2": u, "dy1": 0.0} if len(numerator) > 2 else {})
    else:
        update = _second_order if len(numerator) > 2 else _first_order
        history = update(u, numerator, denominator, memory, run.h)
        history = {slot: where(has_run, value, 0.0) for slot, value in history.items()}
    for slot, value in history.items():
        memory[slot] = value
    return history["y1"]


def lag(u: Value, rate: Value, run: Execution, passes: Value = False) -> Value:
    """rate/(s + rate), as a stage of an actuator or a sensor. Where it ``passes``, y = u."""
    y = _first_order(u, (0.0, rate), (1.0, rate), run.memory, run.h)["y1"]
    run.memory["u1"], run.memory["y1"] = u, where(passes | run.settling, u, y)
    return run.memory["y1"]


def _steady_gain(numerator: Sequence[Value], denominator: Sequence[Value]) -> Value:
    """A filter with a pole at the origin is an integrator, and starts at zero."""
    return where(equal(denominator[-1], 0.0), 0.0, divide(numerator[-1], denominator[-1]))


def _first_order(
    u: Value, numerator: Sequence[Value], denominator: Sequence[Value], memory: Memory, h: float
) -> dict[str, Value]:
    (c1, c2), (c3, c4) = numerator, denominator
    scale = DIVIDE(1.0, 2.0 * c3 + h * c4)
    return {
        "u1": u,
        "y1": (2.0 * c1 + h * c2) * scale * u
        + (h * c2 - 2.0 * c1) * scale * memory["u1"]
        + (2.0 * c3 - h * c4) * scale * memory["y1"],
    }


def _second_order(
    u: Value, numerator: Sequence[Value], denominator: Sequence[Value], memory: Memory, h: float
) -> dict[str, Value]:
    """In differences: in float32 the textbook form loses the gain of a slow filter."""
    (c1, c2, c3), (c4, c5, c6) = numerator, denominator
    u1, u2, y1, dy1 = (memory[slot] for slot in ("u1", "u2", "y1", "dy1"))
    forcing = (
        4.0 * c1 * ((u - u1) - (u1 - u2))
        + 2.0 * h * c2 * (u - u2)
        + h * h * c3 * (u + 2.0 * u1 + u2)
    )
    restoring = 4.0 * h * c5 * dy1 + 4.0 * h * h * c6 * y1
    dy = dy1 + (forcing - restoring) * DIVIDE(1.0, 4.0 * c4 + 2.0 * h * c5 + h * h * c6)
    return {"u1": u, "u2": u1, "y1": y1 + dy, "dy1": dy}
