"""Rocket engines. Their ``Output.effort`` is the vacuum thrust."""

import math

from jaxsim.core.slots import compensated
from jaxsim.graph.lookup import interpolate
from jaxsim.graph.nodes import Value
from jaxsim.graph.ops import at_most, equal, sin, where
from jaxsim.parsers.document import Number
from jaxsim.parsers.engines import LiquidRocket, SolidRocket
from jaxsim.propulsion.engine_run import Output, Running

LIQUID_SLOTS = ("flow",)
SOLID_SLOTS = (*compensated("burn-time"), *compensated("burnt"))


def liquid(rocket: LiquidRocket, run: Running) -> Output:
    throttle, ratio = run.lever("throttle"), run["mixture-ratio"]
    burns = (throttle >= rocket.min_throttle) & run.is_fed
    flow = where(burns, throttle * rocket.max_flow, 0.0)
    isp = _specific_impulse(rocket, run)
    thrust = run["vacuum-thrust_lbs"] = where(burns, isp * run.memory.exchange("flow", flow), 0.0)
    fuel = flow / (1.0 + ratio)
    run["oxi-flow-rate-pps"] = fuel * ratio
    return Output(thrust, fuel, fuel * ratio)


def solid(rocket: SolidRocket, run: Running) -> Output:
    """Update a solid rocket. Full throttle ignites it, and it can't then be shut down."""
    memory, dt = run.memory, run.frame.elapsed
    seconds = memory["burn-time"]
    burns = (equal(run.lever("throttle"), 1.0) | (seconds > 0.0)) & run.is_fed
    thrust = interpolate(rocket.thrust, memory["burnt"]) * rocket.thrust_factor
    if rocket.buildup_time > 0:
        thrust *= sin(at_most(seconds / rocket.buildup_time, 1.0) * (math.pi / 2))
    thrust = run["vacuum-thrust_lbs"] = where(burns, thrust, 0.0)
    isp = _specific_impulse(rocket, run)
    flow = thrust / (isp * rocket.isp_factor)
    memory.add("burn-time", where(burns, dt, 0.0))
    memory.add("burnt", flow * dt if dt else 0.0)
    run["oxi-flow-rate-pps"] = 0.0
    return Output(thrust, flow)


def rocket_settings(rocket: LiquidRocket | SolidRocket) -> dict[str, float]:
    settings = {"mixture-ratio": rocket.mixture_ratio if isinstance(rocket, LiquidRocket) else 0.0}
    return settings | ({"isp": rocket.isp.value} if isinstance(rocket.isp, Number) else {})


def _specific_impulse(rocket: LiquidRocket | SolidRocket, run: Running) -> Value:
    if not isinstance(rocket.isp, Number):
        run["isp"] = run.evaluate(rocket.isp)
    return run["isp"]
