"""Parsers that turn each element of a ``<channel>`` into a component's description."""

import math
import re
from collections.abc import Callable

from jaxsim.parsers import components as c
from jaxsim.parsers import hardware_readers as hardware
from jaxsim.parsers.conditions import MalformedTestError, read_condition
from jaxsim.parsers.document import Element, Number, Param
from jaxsim.parsers.errors import closest
from jaxsim.parsers.fields import ONE, ZERO, Fields
from jaxsim.parsers.functions import read_function, read_named_table
from jaxsim.parsers.names import mangled
from jaxsim.parsers.reader import Reader

_SCHEMES = ("rect", "trap", "ab2", "ab3")
_ANGLE_UNITS = {"RAD": 1.0, "DEG": 180 / math.pi}


def read_component(element: Element, section_tag: str, reader: Reader) -> c.Component | None:
    """Return the component's description, or warn and return None if its tag is unknown."""
    if element.tag not in READERS:
        suggestion = closest(element.get("type", element.tag), READERS)
        advice = f"; did you mean <{suggestion}>?" if suggestion else ""
        if element.tag in ("property", "function"):
            advice = "; move it out of the <channel>"
        element.drop(f"<{element.tag}> is not a component, so it is skipped as in JSBSim{advice}")
        return None
    name = _output_property(element, section_tag)
    fields = Fields(element, reader.unique(name), reader)
    with reader.owning(fields.label):
        rule, outputs = READERS[element.tag](fields), element.children("output")
        clip = None if isinstance(rule, c.Distributor | c.LinearActuator) else _clip(fields)
    for output in outputs if isinstance(rule, c.Distributor) else ():
        output.warn("a <distributor> never writes its <output>; set the property in a <case>")
    return c.Component(
        tag=element.tag,
        name=name,
        title=element.get("name"),
        label=fields.label,
        source=element.source,
        site=element.site,
        rule=rule,
        clip=clip,
        targets=(*(output.name() for output in outputs), name),
        tunable=tuple(fields.tunable.items()),
    )


def _output_property(element: Element, section_tag: str) -> str:
    """Return the name of the property that a component writes, derived from its ``name=``."""
    name = element.get("name")
    if "/" not in name:
        return element.name(f"fcs/{mangled(name)}")
    if not re.search(r"\s", name):
        return element.name(name)
    if re.fullmatch(r"\s*\S+\s*", name):
        raise element.error(f"the name {name!r} starts or ends with a space; remove the space")
    # JSBSim's manual uses the name "Roll A/P Autoswitch", although JSBSim itself can't load it.
    prefix = "ap" if section_tag == "autopilot" else "fcs"
    converted = element.name(f"{prefix}/{mangled(name.replace('/', ''))}")
    element.warn(f"JSBSim can't load a name with both '/' and spaces; it is read as {converted}")
    return converted


def _clip(f: Fields) -> c.Clip | None:
    if not (clip := f.element.child("clipto")):
        return None
    low, high = (
        f.reader.tunable_if_literal(end.param(), end.tag, end.site) if end else None
        for end in (clip.child("min"), clip.child("max"))
    )
    cyclic = clip.choice("type", ("linear", "cyclic")) == "cyclic"
    if low is None and high is None:
        clip.warn("this <clipto> clips nothing; give it a <min> and a <max>")
        return None
    if low is None or high is None:
        clip.warn(
            "JSBSim ignores a <clipto> with one bound; jaxsim clips on that side, "
            "and adds the other bound when it saves"
        )
        return c.Clip(low, high, False, clip.site)
    if isinstance(low, Number) and isinstance(high, Number) and high.value < low.value:
        clip.warn("this <clipto> clips nothing, as its <max> is below its <min>; swap them")
    return c.Clip(low, high, cyclic, clip.site)


def _summer(f: Fields) -> c.Summer:
    return c.Summer(tuple(term.ref() for term in f.element.children("input")), f.number("bias"))


def _scheduled_gain(f: Fields) -> c.Gain:
    schedule = read_named_table(f.element.required("table"), f.reader)
    return c.Gain(f.input(), f.param("gain", ONE), schedule)


def _surface_scale(f: Fields) -> c.SurfaceScale:
    domain, centered = f.element.child("domain"), f.element.child("zero_centered")
    if domain and not (domain.child("min") and domain.child("max")):
        domain.drop(
            "this <domain> is ignored, so -1 to 1 is used; give it both a <min> and a <max>"
        )
        domain = None
    if centered and centered.text not in ("0", "false", "1", "true"):
        centered.warn(
            f"<zero_centered> {centered.text!r} counts as true; write false to disable it"
        )
    a, b = (domain.required(end).number() for end in ("min", "max")) if domain else (-1.0, 1.0)
    output_range = f.element.required("range")
    low, high = (
        f.nested_number(output_range.required(end), f"range-{end}") for end in ("min", "max")
    )
    return c.SurfaceScale(
        f.input(),
        f.param("gain", ONE),
        (a, b),
        (low, high),
        zero_centered=not centered or centered.text not in ("0", "false"),
    )


def _lag(f: Fields) -> c.Filter:
    c1 = f.required("c1")
    return c.Filter(f.input(), (ZERO, c1), (ONE, c1))


def _rational(f: Fields, terms: int) -> c.Filter:
    """Read a filter that has ``terms`` coefficients in both its numerator and denominator."""
    coefficients = tuple(f.required(f"c{i + 1}") for i in range(2 * terms))
    return c.Filter(f.input(), coefficients[:terms], coefficients[terms:])


def _pid(f: Fields) -> c.Pid:
    is_integrator = f.element.tag == "integrator"
    integral = f.element.required("c1") if is_integrator else f.element.child("ki")
    schemes = tuple(dict.fromkeys(["trap" if is_integrator else "ab2", *_SCHEMES]))
    return c.Pid(
        f.input(),
        kp=f.param("kp"),
        ki=f.setting(integral) if integral else ZERO,
        kd=f.param("kd"),
        scheme=integral.choice("type", schemes, otherwise="ab2") if integral else None,
        standard_form=f.element.choice("type", ("ideal", "standard")) == "standard",
        trigger=f.ref("trigger"),
        pvdot=f.ref("pvdot"),
    )


def _switch(f: Fields) -> c.Switch:
    cases = []
    for test in f.element.children("test"):
        try:
            condition = read_condition(test, f.reader)
            if not test.get("value"):
                raise MalformedTestError('it has no value="..."')
            cases.append((condition, f.value(test, "value")))
        except MalformedTestError as reason:
            test.drop(f"this test is dropped, as in JSBSim: {reason}")
    value: Param = ZERO
    if (default := f.element.child("default")) and default.get("value"):
        value = f.value(default, "default")
    elif default:
        default.drop(f'this <default> gives 0; write <default value="{default.text or "..."}"/>')
    return c.Switch(tuple(cases), value, f.delay())


def _distributor(f: Fields) -> c.Distributor:
    if (kind := f.element.get("type")) not in ("inclusive", "exclusive"):
        raise f.element.error(
            f"a <distributor>'s type must be inclusive or exclusive, found {kind!r}"
        )
    cases = tuple(_case(case, f) for case in f.element.children("case"))
    return c.Distributor(cases, kind == "exclusive")


def _case(case: Element, f: Fields) -> c.DistributorCase:
    condition = None
    if test := case.child("test"):
        try:
            condition = read_condition(test, f.reader)
        except MalformedTestError as reason:
            raise test.error(f"this test is malformed: {reason}") from None
    assignments = []
    for target in case.children("property"):
        if not target.get("value"):
            target.warn('this property is set to 0, as it has no value="..."')
        assignments.append((target.ref().name, f.value(target, "value")))
    return c.DistributorCase(condition, tuple(assignments))


def _bearing(f: Fields, tag: str) -> c.Bearing:
    child = f.element.required(tag)
    return c.Bearing(child.ref(), child.choice("unit", ("RAD", "DEG")) == "DEG")


def _scale(element: Element, units: dict[str, float]) -> float:
    """Return the factor for the element's ``unit=``. The first of ``units`` is the default."""
    if (unit := element.get("unit", next(iter(units)))) not in units:
        raise element.error(f"the unit of <{element.tag}> is {unit!r}; use {' or '.join(units)}")
    return units[unit]


def _angle(f: Fields) -> c.Angle:
    source, target = _bearing(f, "source_angle"), _bearing(f, "target_angle")
    return c.Angle(source, target, _scale(f.element, _ANGLE_UNITS))


def _waypoint(f: Fields) -> c.WaypointComponent:
    source, target = (
        (_bearing(f, f"{end}_latitude"), _bearing(f, f"{end}_longitude"))
        for end in ("source", "target")
    )
    gives_heading = f.element.tag == "waypoint_heading"
    units = _ANGLE_UNITS if gives_heading else {"FT": 1.0, "M": 0.3048}
    return c.WaypointComponent(source, target, gives_heading, _scale(f.element, units))


def _fcs_function(f: Fields) -> c.FcsFunction:
    return c.FcsFunction(read_function(f.element.required("function"), f.reader), f.ref("input"))


READERS: dict[str, Callable[[Fields], c.Rule]] = {
    "accelerometer": hardware.sensor,
    "actuator": hardware.actuator,
    "aerosurface_scale": _surface_scale,
    "angle": _angle,
    "deadband": lambda f: c.Deadband(f.input(), f.number("gain", ONE), f.param("width")),
    "distributor": _distributor,
    "fcs_function": _fcs_function,
    "gyro": hardware.sensor,
    "integrator": _pid,
    "kinematic": hardware.kinematic,
    "lag_filter": _lag,
    "lead_lag_filter": lambda f: _rational(f, 2),
    "linear_actuator": hardware.linear_actuator,
    "magnetometer": hardware.sensor,
    "pid": _pid,
    "pure_gain": lambda f: c.Gain(f.input(), f.param("gain", ONE), None),
    "scheduled_gain": _scheduled_gain,
    "second_order_filter": lambda f: _rational(f, 3),
    "sensor": hardware.sensor,
    "summer": _summer,
    "switch": _switch,
    "washout_filter": lambda f: c.Filter(f.input(), (ONE, ZERO), (ONE, f.required("c1"))),
    "waypoint_distance": _waypoint,
    "waypoint_heading": _waypoint,
}
