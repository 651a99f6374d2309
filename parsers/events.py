"""The description of an event, and the parser for a script's ``<event>``."""

import re
from dataclasses import dataclass
from typing import Literal

from jaxsim.parsers.conditions import Condition, MalformedTestError, read_condition
from jaxsim.parsers.document import Element, Number, Ref
from jaxsim.parsers.errors import Source
from jaxsim.parsers.expressions import Expression
from jaxsim.parsers.fields import ONE
from jaxsim.parsers.functions import read_function, read_property
from jaxsim.parsers.reader import Reader


@dataclass(frozen=True)
class Assignment:
    """One property that an event sets."""

    name: str
    value: Expression
    source: Source
    is_delta: bool = False  # the value is added to the property's own
    action: Literal["step", "ramp", "exp"] = "step"
    seconds: Number = ONE  # a ramp's length, or an exponential's time constant


@dataclass(frozen=True)
class Recording:
    """One value that an event notes when it fires."""

    name: str  # a property's
    value: Expression
    caption: str


@dataclass(frozen=True, eq=False)
class EventRule:
    """An event, as a script or a user gave it."""

    name: str  # unique, and valid in a property's name
    title: str  # as it was given
    condition: Condition
    assignments: tuple[Assignment, ...]
    recordings: tuple[Recording, ...]
    delay: Number
    source: Source | None = None
    repeats: bool = False  # it fires each time that its condition becomes true
    is_continuous: bool = False  # it keeps writing while its condition holds
    notice: str | None = None  # the text that a script prints, if it prints any
    numbers: tuple[Number, ...] = ()  # those that can be dispersed and tuned, with their keys

    @property
    def prefix(self) -> str:
        """The start of the names of the properties that report on the event."""
        return f"event/{self.name}"


def event_name(title: str) -> str:
    """Return a title as one segment of a property's name: ``Touch down`` is ``touch-down``."""
    name = re.sub(r"[^\w]+", "-", title.lower(), flags=re.ASCII).strip("-")[:80]
    return name if name[:1].isalpha() else f"event-{name}".rstrip("-")


def read_event(element: Element, name: str, reader: Reader) -> EventRule:
    first = len(reader.numbers)
    with reader.owning(name):
        try:
            condition = read_condition(element.required("condition"), reader)
        except MalformedTestError as error:
            raise element.required("condition").error(
                f"the condition is invalid: {error}"
            ) from None
        delay = element.child("delay")
        seconds = reader.tunable(delay.number() if delay else 0.0, "delay", (delay or element).site)
        assignments = tuple(_assignment(each, reader) for each in element.children("set"))
    notify, description = element.child("notify"), element.child("description")
    if notify:
        notify.get("format")
    is_continuous = _is_true(element, "continuous")
    return EventRule(
        name=name,
        title=element.get("name"),
        condition=condition,
        assignments=assignments,
        recordings=tuple(read_recording(p, reader) for p in notify.children("property"))
        if notify
        else (),
        delay=seconds,
        source=element.source,
        repeats=_is_true(element, "persistent") or is_continuous,
        is_continuous=is_continuous,
        notice=(description.text if description else "") if notify else None,
        numbers=tuple(reader.numbers[first:]),
    )


def read_recording(element: Element, reader: Reader) -> Recording:
    """Read a ``<property>`` of a notice or an output, with its ``caption`` and ``apply``."""
    value = read_property(element, reader)
    name = (value if isinstance(value, Ref) else value.argument).name
    return Recording(name, value, element.get("caption"))


def _is_true(element: Element, attribute: str) -> bool:
    if (given := element.get(attribute, "false")) not in ("true", "false"):
        element.warn(f'{attribute}={given!r} counts as false, as in JSBSim; write "true"')
    return given == "true"


def _assignment(element: Element, reader: Reader) -> Assignment:
    if not element.get("name"):
        raise element.error('<set> needs the property that it sets, as name="..."')
    name, action = element.name(element.get("name")), element.get("action").lower()
    if element.get("value"):
        value: Expression = reader.tunable(element.number(element.get("value")), name, element.site)
    else:
        if not element.child("function"):
            raise element.error('<set> needs value="..." or a <function>')
        value = read_function(element.required("function"), reader)
    kind = element.get("type").lower()
    for given, known in ((action, ("step", "ramp", "exp")), (kind, ("value", "delta", "bool"))):
        if given and not any(word in given for word in known):
            element.warn(f"{given!r} is taken as {known[0]}, as in JSBSim; use {', '.join(known)}")
    return Assignment(
        name=name,
        value=value,
        source=element.source,
        is_delta="delta" in kind,
        action="ramp" if "ramp" in action else "exp" if "exp" in action else "step",
        seconds=Number(element.number(element.get("tc", "1"))),
    )
