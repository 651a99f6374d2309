"""Electric motors. No battery is modelled, so they never run out of energy."""

from jaxsim.airframe.constants import FOOT_POUNDS_PER_HP, WATTS_PER_HP
from jaxsim.graph.ops import at_least, clamp, where
from jaxsim.parsers.engines import Brushless, Electric
from jaxsim.propulsion.engine_run import SPEED, Output, Running

_JOULES_PER_FOOT_POUND = 1.3558


def electric(motor: Electric, run: Running) -> Output:
    hp = run["power-hp"] = run.lever("throttle") * (motor.watts / WATTS_PER_HP)
    return Output(hp * FOOT_POUNDS_PER_HP)


def brushless(motor: Brushless, run: Running) -> Output:
    rpm = run.memory[SPEED] * 60.0 if run.engine.propeller else 0.0
    volts = run.lever("throttle") * motor.max_volts - rpm / motor.rpm_per_volt
    current = run["current-amperes"] = volts / motor.resistance
    limit = motor.no_load_current
    friction = where(rpm > 0.0, limit, clamp(current, -limit, limit))
    working = current - friction
    power = working * at_least(rpm, 1e-4) / (motor.rpm_per_volt * _JOULES_PER_FOOT_POUND)
    run["power-hp"] = power * (_JOULES_PER_FOOT_POUND / WATTS_PER_HP)
    return Output(power)
