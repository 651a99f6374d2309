"""Linear filters, discretised by Tustin's method."""

from collections.abc import Sequence
from dataclasses import replace

from jaxsim.controls.execution import HAS_RUN, Execution
from jaxsim.core.frame import Frame
from jaxsim.core.slots import WRITES_LATENESS, compensated
from jaxsim.graph.nodes import DIVIDE, Value, is_constant
from jaxsim.graph.ops import divide, equal, plus_gradient_of, where, without_gradient
from jaxsim.parsers.components import Filter

Polynomial = Sequence[Value]

LAG_SLOTS = ("u1", *compensated("y1"))
FILTER_SLOTS = (HAS_RUN, *LAG_SLOTS, "u2", "y2", "dy1")

# A filter whose error decays by more than this fraction a step needs no Kahan summation in float32.
_FAST_DECAY = 0.002


def linear_filter(rule: Filter, run: Execution) -> Value:
    """Step a filter. As in JSBSim, its first execution leaves the output and history at zero."""
    numerator, denominator = ([run[c] for c in side] for side in (rule.numerator, rule.denominator))
    u, memory, is_second_order = run[rule.input], run.memory, len(numerator) > 2
    flag, has_run = memory[HAS_RUN], run.has_run()
    if run.in_trim:
        memory["u1"], memory["y1"] = u, _steady_gain(numerator, denominator) * u
        if is_second_order:
            memory["u2"], memory["y2"] = u, memory["y1"]
    else:
        running = replace(run, frame=run.frame.branch())
        (_second_order if is_second_order else _first_order)(u, numerator, denominator, running)
        if run.frame.visible(WRITES_LATENESS) is not None:
            _follow_late_start(flag, running.frame, run.frame)
        run.frame.merge(has_run, running.frame)
    return memory["y1"]


def _follow_late_start(flag: Value, stepped: Frame, frame: Frame) -> None:
    """Give a step the gradient of ``flag``: if an event starts the filter later, it loses one."""
    for name, value in () if is_constant(flag) else list(stepped.values.items()):
        stepped.values[name] = plus_gradient_of(value, flag * without_gradient(value - frame[name]))


def lag(u: Value, rate: Value, run: Execution, passes: Value = False) -> Value:
    """Apply rate/(s + rate) within an actuator or a sensor. Where ``passes`` is true, y = u."""
    _first_order(u, (0.0, rate), (1.0, rate), run)
    run.memory.reset("y1", u, when=passes | run.in_trim)
    return run.memory["y1"]


def _steady_gain(numerator: Polynomial, denominator: Polynomial) -> Value:
    """Return the DC gain, or zero for an integrator (a pole at the origin), which starts at 0."""
    return where(equal(denominator[-1], 0.0), 0.0, divide(numerator[-1], denominator[-1]))


def _first_order(u: Value, numerator: Polynomial, denominator: Polynomial, run: Execution) -> None:
    (c1, c2), (c3, c4), memory, h = numerator, denominator, run.memory, run.h
    u1, y1, scale = memory["u1"], memory["y1"], DIVIDE(1.0, 2.0 * c3 + h * c4)
    lead, decay = (2.0 * c1 + h * c2) * scale, 2.0 * h * c4 * scale
    y = lead * u + (h * c2 - 2.0 * c1) * scale * u1 + (2.0 * c3 - h * c4) * scale * y1
    if is_constant(decay) and abs(decay) > _FAST_DECAY:
        memory["y1"] = y
    else:
        memory.add("y1", lead * (u - u1) + 2.0 * h * c2 * scale * u1 - decay * y1, plain=y)
    memory["u1"] = u


def _second_order(u: Value, numerator: Polynomial, denominator: Polynomial, run: Execution) -> None:
    """Step the filter in increments: in float32 the direct form loses a slow filter's gain."""
    (c1, c2, c3), (c4, c5, c6), memory, h = numerator, denominator, run.memory, run.h
    u1, u2, y1, dy1 = (memory[slot] for slot in ("u1", "u2", "y1", "dy1"))
    forcing = (
        4.0 * c1 * ((u - u1) - (u1 - u2))
        + 2.0 * h * c2 * (u - u2)
        + h * h * c3 * (u + 2.0 * u1 + u2)
    )
    restoring = 4.0 * h * c5 * dy1 + 4.0 * h * h * c6 * y1
    dy = dy1 + (forcing - restoring) * DIVIDE(1.0, 4.0 * c4 + 2.0 * h * c5 + h * h * c6)
    memory["u1"], memory["u2"], memory["dy1"] = u, u1, dy
    (n0, n1, n2), (d0, d1, d2) = (_tustin(side, h) for side in (numerator, denominator))
    plain = (n0 * u + n1 * u1 + n2 * u2 - d1 * y1 - d2 * memory.exchange("y2", y1)) * DIVIDE(
        1.0, d0
    )
    memory.add("y1", dy, plain)


def _tustin(polynomial: Polynomial, h: float) -> tuple[Value, Value, Value]:
    a, b, c = polynomial
    return (
        4.0 * a + 2.0 * h * b + h * h * c,
        2.0 * h * h * c - 8.0 * a,
        4.0 * a - 2.0 * h * b + h * h * c,
    )
