"""Parsers for the components that model hardware: actuators and sensors."""

from jaxsim.parsers import components as c
from jaxsim.parsers.document import Element, Number, Param
from jaxsim.parsers.expressions import Unsupported
from jaxsim.parsers.fields import ONE, ZERO, Fields
from jaxsim.parsers.names import mangled, to_number

_MAX_BITS = 30  # JSBSim counts levels in a 32-bit integer


def kinematic(f: Fields) -> c.Kinematic | Unsupported:
    traverse, command = f.element.required("traverse"), f.input()
    settings = traverse.children("setting")
    positions = tuple(setting.required("position").number() for setting in settings)
    for first in settings[:1]:
        first.required("time").number()  # JSBSim requires this time, but never uses it
    # A transition that takes no time is a special case in the update rule, so it can't be tuned.
    times = tuple(
        f.nested_number(time, "time") if time.number() > 0 else ZERO
        for time in (setting.required("time") for setting in settings[1:])
    )
    scaled = not f.element.child("noscale")
    if len(settings) < 2:
        raise traverse.error("<traverse> needs two or more <setting>s")
    if positions[-1] < positions[0]:
        traverse.warn("JSBSim's result is undefined for settings that descend; reverse them")
        return Unsupported("a <traverse> whose positions descend", traverse.source)
    return c.Kinematic(command, positions, times, scaled)


def actuator(f: Fields) -> c.Actuator:
    up = down = None
    for limit in f.element.children("rate_limit"):
        sense = limit.get("sense")
        if sense.startswith("incr"):
            up = f.setting(limit, "rate_limit-incr")
        elif sense.startswith("decr"):
            down = f.setting(limit, "rate_limit-decr")
        elif sense:
            limit.drop(f"a <rate_limit> of sense {sense!r} is ignored; use incr or decr")
        else:
            up = down = f.setting(limit)
    if isinstance(down, Number) and down.value < 0:
        f.element.warn("a negative <rate_limit> drives the output upwards; remove its minus sign")
    if (lag := f.element.child("lag")) and to_number(lag.text) == 0:
        lag.warn("a <lag> of 0 freezes an actuator at its first command; remove it for no lag")
    return c.Actuator(
        f.input(),
        lag=f.required("lag") if f.element.child("lag") else None,
        rate_up=up,
        rate_down=down,
        deadband_width=f.number("deadband_width"),
        hysteresis_width=f.optional_number("hysteresis_width"),
        bias=f.number("bias"),
        delay=f.delay(),
    )


def linear_actuator(f: Fields) -> c.LinearActuator:
    def control(tag: str, default: Number) -> Param:
        return child.param() if (child := f.element.child(tag)) else default

    module, rate = f.element.quantity("module", 1.0), f.element.quantity("rate", 0.3)
    return c.LinearActuator(
        f.input(),
        set=control("set", ONE),
        reset=control("reset", ZERO),
        versus=control("versus", ZERO),
        bias=f.param("bias"),
        gain=f.number("gain", ONE),
        lag=f.optional_number("lag"),
        module=module if module >= 0 else 1.0,
        hysteresis=max(f.element.quantity("hysteresis", 0.1), 0.0),
        rate=rate if 0 < rate <= 1 else 0.5,
    )


def sensor(f: Fields) -> c.Sensor:
    noise = f.element.child("noise")
    return c.Sensor(
        f.input() if f.element.tag == "sensor" else _mounted(f.element),
        lag=f.optional_number("lag"),
        noise=c.Noise(
            f.number("noise"),
            relative=noise.choice("variation", ("PERCENT", "ABSOLUTE")) == "PERCENT",
            gaussian=noise.choice("distribution", ("UNIFORM", "GAUSSIAN")) == "GAUSSIAN",
        )
        if noise
        else None,
        drift_rate=f.number("drift_rate"),
        gain=f.number("gain"),
        bias=f.number("bias"),
        delay=f.delay(),
        quantization=_quantization(f.element.child("quantization")),
    )


def _mounted(element: Element) -> c.Mounted:
    axis, orientation = element.child("axis"), element.child("orientation")
    letter = axis.text.upper() if axis else "X"
    if axis and letter not in ("X", "Y", "Z"):
        axis.warn(f"the axis {axis.text!r} is unknown and is read as X; use X, Y or Z")
    location = element.child("location") if element.tag == "gyro" else element.required("location")
    return c.Mounted(
        kind=element.tag,
        axis={"Y": 1, "Z": 2}.get(letter, 0),
        orientation=orientation.triplet("RAD") if orientation else (0.0, 0.0, 0.0),
        location=location.triplet("IN") if location else (0.0, 0.0, 0.0),
    )


def _quantization(element: Element | None) -> c.Quantization | None:
    if not element:
        return None
    bits, name = int(element.quantity("bits", 0)), element.get("name")
    low, high = element.quantity("min", 0.0), element.quantity("max", 0.0)
    if not 0 <= bits <= 64:
        raise element.error(f"<quantization> takes up to 64 <bits>, found {bits}")
    if bits > _MAX_BITS:
        element.warn(f"JSBSim's result is undefined above {_MAX_BITS} <bits>; use fewer")
    if bits and high <= low:
        element.warn("this sensor can output only one value; give a <max> above the <min>")
    level_name = element.name(f"fcs/{mangled(name)}") if name and "/" not in name else None
    return c.Quantization(bits, low, high, level_name)
