"""Access to the settings in a component's child elements."""

from dataclasses import replace

from jaxsim.parsers.components import Delay
from jaxsim.parsers.document import Element, Number, Param, Ref
from jaxsim.parsers.reader import Reader

ZERO, ONE = Number(0.0), Number(1.0)


class Fields:
    """A reader of one component's settings, which records those that can be tuned."""

    def __init__(self, element: Element, label: str, reader: Reader) -> None:
        self.element, self.label, self.reader = element, label, reader
        self.tunable: dict[str, Param] = {}

    def input(self) -> Ref:
        return self.element.required("input").ref()

    def ref(self, tag: str) -> Ref | None:
        child = self.element.child(tag)
        return child.ref() if child else None

    def setting(self, child: Element, name: str | None = None) -> Param:
        """Read ``child`` as a number or a property, and record it as a tunable parameter."""
        key, param = f"{self.label}/{name or child.tag}", child.param()
        if isinstance(param, Number):
            param = Number(param.value, key, child.site)
        self.tunable[key] = param
        return param

    def required(self, tag: str) -> Param:
        return self.setting(self.element.required(tag))

    def param(self, tag: str, default: Number = ZERO) -> Param:
        child = self.element.child(tag)
        return self.setting(child) if child else default

    def number(self, tag: str, default: Number = ZERO) -> Param:
        """Read a setting that JSBSim accepts only as a number, and not as a property."""
        if child := self.element.child(tag):
            child.number()
        return self.param(tag, default)

    def optional_number(self, tag: str) -> Param | None:
        """Read the number that enables a stateful stage such as a lag, or None if it is absent."""
        return self.number(tag) if self.element.child(tag) else None

    def nested_number(self, child: Element, kind: str) -> Number:
        """Read a literal that is tuned only if a pattern selects it as ``fcs/name:kind``."""
        return self.reader.tunable(child.number(), kind, child.site)

    def value(self, element: Element, kind: str) -> Param:
        """Read the element's ``value="..."`` attribute as a number or a property."""
        site = replace(element.site, in_attribute=True)
        return self.reader.tunable_if_literal(element.param(element.get("value", "0")), kind, site)

    def delay(self) -> Delay | None:
        if not (delay := self.element.child("delay")):
            return None
        if (unit := delay.get("type", "time")) not in ("time", "frames"):
            delay.drop(f"a <delay> of type {unit!r} is ignored, as in JSBSim; use time or frames")
        elif not delay.text:
            delay.drop("an empty <delay> is ignored, as in JSBSim; put its length between the tags")
        else:
            return Delay(delay.param(), unit == "frames", delay.source)
        return None
