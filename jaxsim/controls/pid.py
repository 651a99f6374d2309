"""``pid`` and ``integrator``."""

from jaxsim.controls.execution import Execution
from jaxsim.core.slots import compensated
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import where
from jaxsim.parsers.components import Pid

INTEGRAL = "integral"
PID_SLOTS = ("u1", "u2", *compensated(INTEGRAL))


def pid(rule: Pid, run: Execution) -> Value:
    memory, u = run.memory, run[rule.input]
    trigger = run[rule.trigger] if rule.trigger else 0.0
    u1 = memory.exchange("u1", u)
    derivative = run[rule.pvdot] if rule.pvdot else (u - u1) / run.h

    match rule.scheme:
        case "rect":
            integrand = u
        case "trap":
            integrand = 0.5 * (u + u1)
        case "ab2":
            integrand = 1.5 * u - 0.5 * u1
        case "ab3":
            u2 = memory.exchange("u2", where(trigger < 0.0, 0.0, u1))
            integrand = (23.0 * u - 16.0 * u1 + 5.0 * u2) / 12.0
        case _:
            integrand = 0.0
    integrand = where(abs(trigger) < 1e-6, integrand, 0.0)
    increment = 0.0 if run.in_trim else run[rule.ki] * run.h * integrand
    memory.reset(INTEGRAL, 0.0, when=trigger < 0.0)
    integral = memory.add(INTEGRAL, increment)

    if rule.standard_form:
        return run[rule.kp] * (u + integral + run[rule.kd] * derivative)
    return run[rule.kp] * u + integral + run[rule.kd] * derivative
