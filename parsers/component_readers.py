"""Reads one element of a ``<channel>`` into its description."""

import re
from collections.abc import Callable
from itertools import pairwise

from jaxsim.parsers import components as c
from jaxsim.parsers.conditions import MalformedTestError, read_condition
from jaxsim.parsers.document import Element, Number, Param, Ref
from jaxsim.parsers.functions import Unsupported, read_function, read_named_table
from jaxsim.parsers.names import mangled
from jaxsim.parsers.reader import Reader

_DELAYED = ("actuator", "sensor", "switch")
_UNSUPPORTED = (
    "accelerometer",
    "angle",
    "distributor",
    "gyro",
    "linear_actuator",
    "magnetometer",
    "waypoint_distance",
    "waypoint_heading",
)
_ZERO, _ONE = Number(0.0), Number(1.0)


class _Fields:
    """The children of one component. Notes each setting that it hands out as tunable."""

    def __init__(self, element: Element, label: str, reader: Reader) -> None:
        self.element, self.label, self.reader = element, label, reader
        self.tunable: dict[str, Param] = {}

    def input(self) -> Ref:
        return self.element.required("input").ref()

    def ref(self, tag: str) -> Ref | None:
        child = self.element.child(tag)
        return child.ref() if child else None

    def setting(self, child: Element, name: str | None = None) -> Param:
        key, param = f"{self.label}/{name or child.tag}", child.param()
        if isinstance(param, Number):
            param = Number(param.value, key, child.site)
        self.tunable[key] = param
        return param

    def required(self, tag: str) -> Param:
        return self.setting(self.element.required(tag))

    def param(self, tag: str, default: Number = _ZERO) -> Param:
        child = self.element.child(tag)
        return self.setting(child) if child else default

    def number(self, tag: str, default: Number = _ZERO) -> Param:
        """A setting for which JSBSim takes no property."""
        if child := self.element.child(tag):
            child.number()
        return self.param(tag, default)

    def delay(self) -> c.Delay | None:
        if not (delay := self.element.child("delay")):
            return None
        if (unit := delay.get("type")) not in ("", "time", "frames"):
            self.reader.warn(delay, f"the delay's type is {unit!r}, so it is ignored as in JSBSim")
            return None
        return c.Delay(delay.param(), unit == "frames", delay.source)


def read_component(element: Element, section_tag: str, reader: Reader) -> c.Component | None:
    if element.tag not in _READERS and element.tag not in _UNSUPPORTED:
        reader.warn(element, f"<{element.tag}> is no component, and is skipped as in JSBSim")
        return None
    name = _own_property(element, section_tag, reader)
    fields = _Fields(element, reader.unique(name), reader)
    targets = [output.name() for output in element.children("output")]
    rule: c.Rule
    if element.tag in _UNSUPPORTED:
        rule = Unsupported(f"<{element.tag}>", element.source)
        targets += [
            p.name() for case in element.children("case") for p in case.children("property")
        ]
    else:
        rule = _READERS[element.tag](fields)
        delay = element.child("delay")
        if delay and element.tag not in _DELAYED:
            reader.warn(delay, f"<delay> has no effect on a <{element.tag}>, as in JSBSim")
    return c.Component(
        tag=element.tag,
        name=name,
        label=fields.label,
        source=element.source,
        rule=rule,
        clip=_clip(element, reader),
        targets=(*targets, name),
        tunable=tuple(fields.tunable.items()),
    )


def _own_property(element: Element, section_tag: str, reader: Reader) -> str:
    name = element.get("name")
    if "/" not in name:
        return element.name(f"fcs/{mangled(name)}")
    if not re.search(r"\s", name):
        return element.name(name)
    # The manual's own example is "Roll A/P Autoswitch", which JSBSim itself can't load.
    folder = "ap" if section_tag == "autopilot" else "fcs"
    own = element.name(f"{folder}/{mangled(name.replace('/', ''))}")
    reader.warn(element, f"JSBSim can't load a name with both '/' and spaces; it is read as {own}")
    return own


def _clip(element: Element, reader: Reader) -> c.Clip | None:
    if not (clip := element.child("clipto")):
        return None
    low, high = (end.param() if end else None for end in (clip.child("min"), clip.child("max")))
    if low is None and high is None:
        return None
    if low is None or high is None:
        reader.warn(
            clip,
            "JSBSim ignores a <clipto> with one bound; jaxsim clips on that side, "
            "and adds the other bound when it saves",
        )
    elif clip.get("type") == "cyclic":
        return c.Clip(low, high, True, clip.site)
    return c.Clip(low, high, False, clip.site)


def _ends(element: Element) -> tuple[float, float]:
    return element.required("min").number(), element.required("max").number()


def _summer(f: _Fields) -> c.Summer:
    return c.Summer(tuple(term.ref() for term in f.element.children("input")), f.number("bias"))


def _scheduled_gain(f: _Fields) -> c.Gain:
    schedule = read_named_table(f.element.required("table"), f.reader)
    return c.Gain(f.input(), f.param("gain", _ONE), schedule)


def _surface_scale(f: _Fields) -> c.SurfaceScale:
    domain, centered = f.element.child("domain"), f.element.child("zero_centered")
    return c.SurfaceScale(
        f.input(),
        f.param("gain", _ONE),
        _ends(domain) if domain and domain.child("min") and domain.child("max") else (-1.0, 1.0),
        _ends(f.element.required("range")),
        zero_centered=not centered or centered.text not in ("0", "false"),
    )


def _lag(f: _Fields) -> c.Filter:
    c1 = f.required("c1")
    return c.Filter(f.input(), (_ZERO, c1), (_ONE, c1))


def _rational(f: _Fields, terms: int) -> c.Filter:
    coefficients = tuple(f.required(f"c{i + 1}") for i in range(2 * terms))
    return c.Filter(f.input(), coefficients[:terms], coefficients[terms:])


def _pid(f: _Fields) -> c.Pid:
    is_integrator = f.element.tag == "integrator"
    integral = f.element.required("c1") if is_integrator else f.element.child("ki")
    scheme = None
    if integral:
        scheme = integral.get("type") or ("trap" if is_integrator else "ab2")
        scheme = scheme if scheme in ("rect", "trap", "ab3") else "ab2"
    return c.Pid(
        f.input(),
        kp=f.param("kp"),
        ki=f.setting(integral) if integral else _ZERO,
        kd=f.param("kd"),
        scheme=scheme,
        standard_form=f.element.get("type") == "standard",
        trigger=f.ref("trigger"),
        pvdot=f.ref("pvdot"),
    )


def _switch(f: _Fields) -> c.Switch:
    cases = []
    for test in f.element.children("test"):
        try:
            condition = read_condition(test)
            if not test.get("value"):
                raise MalformedTestError("it has no value")
            cases.append((condition, test.param(test.get("value"))))
        except MalformedTestError as reason:
            f.reader.warn(test, f"this test is dropped, as in JSBSim: {reason}")
    default = f.element.child("default")
    value = default.param(default.get("value")) if default and default.get("value") else _ZERO
    return c.Switch(tuple(cases), value, f.delay())


def _kinematic(f: _Fields) -> c.Kinematic:
    traverse = f.element.required("traverse")
    settings = traverse.children("setting")
    positions = tuple(setting.required("position").number() for setting in settings)
    times = tuple(setting.required("time").number() for setting in settings)
    if len(settings) < 2:
        raise traverse.error("<traverse> needs two or more <setting>s")
    if any(after < before for before, after in pairwise(positions)):
        raise traverse.error("the positions of a <traverse> must ascend")
    return c.Kinematic(f.input(), positions, times[1:], scaled=not f.element.child("noscale"))


def _actuator(f: _Fields) -> c.Actuator:
    up = down = None
    for limit in f.element.children("rate_limit"):
        sense = limit.get("sense")[:4]
        if sense == "incr":
            up = f.setting(limit, "rate_limit-incr")
        elif sense == "decr":
            down = f.setting(limit, "rate_limit-decr")
        elif not sense:
            up = down = f.setting(limit)
    return c.Actuator(
        f.input(),
        lag=f.required("lag") if f.element.child("lag") else None,
        rate_up=up,
        rate_down=down,
        deadband_width=f.number("deadband_width"),
        hysteresis_width=f.number("hysteresis_width")
        if f.element.child("hysteresis_width")
        else None,
        bias=f.number("bias"),
        delay=f.delay(),
    )


def _sensor(f: _Fields) -> c.Sensor:
    noise = f.element.child("noise")
    return c.Sensor(
        f.input(),
        lag=f.number("lag") if f.element.child("lag") else None,
        noise=c.Noise(
            f.number("noise"),
            relative=noise.get("variation") != "ABSOLUTE",
            gaussian=noise.get("distribution") == "GAUSSIAN",
        )
        if noise
        else None,
        drift_rate=f.number("drift_rate"),
        gain=f.number("gain"),
        bias=f.number("bias"),
        delay=f.delay(),
        quantization=_quantization(f.element.child("quantization")),
    )


def _quantization(element: Element | None) -> c.Quantization | None:
    if not element or (bits := int(element.quantity("bits", 0))) == 0:
        return None
    low, high = element.quantity("min", 0.0), element.quantity("max", 0.0)
    if not 0 < bits < 31 or high <= low:
        raise element.error("<quantization> needs 1 to 30 <bits>, and a <max> above its <min>")
    name = element.get("name")
    level_name = element.name(f"fcs/{mangled(name)}") if name and "/" not in name else None
    return c.Quantization(bits, low, high, level_name)


def _fcs_function(f: _Fields) -> c.FcsFunction:
    return c.FcsFunction(read_function(f.element.required("function"), f.reader), f.ref("input"))


_READERS: dict[str, Callable[[_Fields], c.Rule]] = {
    "actuator": _actuator,
    "aerosurface_scale": _surface_scale,
    "deadband": lambda f: c.Deadband(f.input(), f.number("gain", _ONE), f.param("width")),
    "fcs_function": _fcs_function,
    "integrator": _pid,
    "kinematic": _kinematic,
    "lag_filter": _lag,
    "lead_lag_filter": lambda f: _rational(f, 2),
    "pid": _pid,
    "pure_gain": lambda f: c.Gain(f.input(), f.param("gain", _ONE), None),
    "scheduled_gain": _scheduled_gain,
    "second_order_filter": lambda f: _rational(f, 3),
    "sensor": _sensor,
    "summer": _summer,
    "switch": _switch,
    "washout_filter": lambda f: c.Filter(f.input(), (_ONE, _ZERO), (_ONE, f.required("c1"))),
}
