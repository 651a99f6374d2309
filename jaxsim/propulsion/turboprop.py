"""A turboprop, with its torque limiter."""

import math

import numpy as np

from jaxsim.airframe.constants import FOOT_POUNDS_PER_HP
from jaxsim.graph.lookup import interpolate
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_most, indicator, nonzero, where
from jaxsim.parsers.engines import Turboprop
from jaxsim.parsers.grids import Grid
from jaxsim.propulsion.engine_run import Output, Running
from jaxsim.propulsion.turbine import keeps_running

LIMITED = "ielu_intervent"
TURBOPROP_SLOTS = ("out", "throttle")
_EFFICIENCY_BY_N1 = Grid(
    (np.array([60.0, 82, 96, 100, 104, 110]),), np.array([12 / 52, 12 / 30, 12 / 16, 1, 1.5, 6])
)


def turboprop(engine: Turboprop, run: Running) -> Output:
    is_running, n1 = keeps_running(run), run["n1"]
    target = engine.idle_n1 + _limited_throttle(engine, run) * (engine.max_n1 - engine.idle_n1)
    target = where(is_running, target, run.frame["aero/qbar-psf"] / 15.0)
    rising, falling = (1 - math.exp(-run.frame.dt / (engine.lag * k)) for k in (1, 2.4))
    # At equilibrium the derivative uses the slower rate, so that a linear model errs towards lag.
    moved = n1 + (target - n1) * where(target > n1, rising, falling)
    n1 = run["n1"] = target if run.frame.in_trim else moved
    hp = interpolate(engine.power, run.rpm, n1) * run.evaluate(engine.power_factor)
    hp = run["power-hp"] = where(is_running, at_most(hp, engine.max_hp), 0.0)
    efficiency = interpolate(engine.efficiency or _EFFICIENCY_BY_N1, n1)
    return Output(hp * FOOT_POUNDS_PER_HP, hp / efficiency * (engine.psfc / 3600))


def _limited_throttle(engine: Turboprop, run: Running) -> Value:
    """Return the limited throttle. Excess torque ramps it down, and it then ramps back up."""
    throttle, dt = run.lever("throttle"), run.frame.dt
    if engine.max_torque <= 0 or not run.engine.propeller:
        return throttle
    is_over = abs(run["propeller-torque-ftlb"]) > engine.max_torque
    if run.frame.in_trim:
        run.memory["throttle"], run[LIMITED] = throttle, indicator(is_over)
        return throttle
    before = run.memory["throttle"]
    limits = (throttle >= before) & (is_over | nonzero(run[LIMITED]))
    run.memory["throttle"] = where(limits, before + where(is_over, -0.1 * dt, 0.05 * dt), throttle)
    run[LIMITED] = indicator(limits)
    return run.memory["throttle"]
