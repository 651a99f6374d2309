"""An XML file, and its elements read by JSBSim's rules for text, numbers and names."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from lxml import etree

from jaxsim.parsers.errors import ModelError, Source
from jaxsim.parsers.names import canonical, to_number
from jaxsim.parsers.units import factors_to

MAX_BYTES = 16_000_000
MAX_DEPTH = 100
PROSE = ("description", "documentation")


@dataclass(frozen=True)
class Site:
    """An element that can be found again for editing: the ``ordinal``-th of its file."""

    path: Path
    ordinal: int


@dataclass(frozen=True)
class Number:
    """A literal. One with a ``key`` can be tuned under that name."""

    value: float
    key: str | None = None
    site: Site | None = None


@dataclass(frozen=True)
class Ref:
    """A read of a property."""

    name: str
    source: Source
    negated: bool = False


Param = Number | Ref


class Document:
    """One file, with the bytes that it had when it was read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file:
                self.content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise ModelError(f"can't be read: {error.strerror}", Source(path)) from None
        if len(self.content) > MAX_BYTES:
            raise ModelError(f"is larger than the limit of {MAX_BYTES:,} bytes", Source(path))
        root = self._parse()
        self.ordinals = {node: ordinal for ordinal, node in enumerate(root.iter())}
        self.root = Element(root, self)
        for entity in root.iter(etree.Entity):
            raise Element(entity, self).error(f"the entity {entity.text} is not supported")
        for deep in root.iterfind("/".join("*" * MAX_DEPTH)):
            raise Element(deep, self).error(f"nesting is deeper than the limit of {MAX_DEPTH}")

    def _parse(self) -> etree._Element:
        # JSBSim knows no namespaces, so files use `xsi:` undeclared. Recover from that alone.
        parser = etree.XMLParser(
            recover=True,
            remove_comments=True,
            remove_pis=True,
            resolve_entities=False,
            no_network=True,
        )
        try:
            root = etree.fromstring(self.content, parser)
        except etree.XMLSyntaxError:
            root = None
        for problem in parser.error_log.filter_from_errors():
            if problem.domain_name != "NAMESPACE":
                cause = f"not well-formed XML: {problem.message.strip()}"
                raise ModelError(cause, Source(self.path, problem.line))
        if root is None:
            raise ModelError("not well-formed XML: the file is empty", Source(self.path, 1))
        return root


@dataclass(frozen=True)
class Element:
    node: etree._Element
    document: Document

    @property
    def tag(self) -> str:
        return str(self.node.tag).rpartition("}")[2]

    @property
    def source(self) -> Source:
        return Source(self.document.path, self.node.sourceline)  # type: ignore[arg-type]

    @property
    def site(self) -> Site:
        return Site(self.document.path, self.document.ordinals[self.node])

    @property
    def lines(self) -> list[str]:
        """The element's own text: trimmed lines, without the blank ones."""
        pieces = [self.node.text, *(child.tail for child in self.node)]
        text = "\n".join(piece for piece in pieces if piece)
        return [line.strip() for line in text.split("\n") if line.strip()]

    @property
    def text(self) -> str:
        return " ".join(self.lines)

    def error(self, cause: str) -> ModelError:
        return ModelError(cause, self.source)

    def get(self, attribute: str, default: str = "") -> str:
        return self.node.get(attribute, default)

    def children(self, *tags: str) -> list[Element]:
        found = [Element(node, self.document) for node in self.node]
        return [child for child in found if child.tag in tags] if tags else found

    def child(self, tag: str) -> Element | None:
        return next(iter(self.children(tag)), None)

    def required(self, tag: str) -> Element:
        if child := self.child(tag):
            return child
        raise self.error(f"<{self.tag}> needs a <{tag}>")

    def number(self, text: str | None = None) -> float:
        """The element's text, or ``text`` found in it, as a number."""
        text = self.text if text is None else text
        if (value := to_number(text)) is None:
            raise self.error(f"expected a number in <{self.tag}>, found {text!r}")
        return value

    def name(self, text: str | None = None) -> str:
        text = self.text if text is None else text
        if (name := canonical(text)) is None:
            raise self.error(f"expected a property's name in <{self.tag}>, found {text!r}")
        return name

    def ref(self, text: str | None = None) -> Ref:
        text = self.text if text is None else text
        if to_number(text) is not None:
            raise self.error(f"expected a property's name in <{self.tag}>, found {text!r}")
        return Ref(self.name(text.removeprefix("-")), self.source, text.startswith("-"))

    def param(self, text: str | None = None) -> Param:
        text = self.text if text is None else text
        if (value := to_number(text)) is not None:
            return Number(value)
        if canonical(text.removeprefix("-")) is None:
            raise self.error(f"expected a number or a property in <{self.tag}>, found {text!r}")
        return self.ref(text)

    def factor(self, unit: str | None, assumed: str | None = None) -> float:
        """What turns the element's ``unit=`` into ``unit``."""
        if unit is None:
            return 1.0
        factors, given = factors_to(unit), self.get("unit") or assumed or unit
        if given not in factors:
            raise self.error(f"the unit of <{self.tag}> is {given!r}; use {', '.join(factors)}")
        return factors[given]

    def quantity(self, tag: str, default: float, unit: str | None = None) -> float:
        """A child's number, converted to ``unit``."""
        child = self.child(tag)
        return child.number() * child.factor(unit) if child else default

    def positive(self, tag: str, default: float | None = None, unit: str | None = None) -> float:
        """A ``quantity`` that equations divide by."""
        value = self.quantity(tag, default or 0.0, unit)
        if value <= 0:
            raise self.required(tag).error(f"<{tag}> must be above zero, found {value:g}")
        return value

    def triplet(self, unit: str) -> tuple[float, float, float]:
        """A ``<location>`` or an ``<orient>``."""
        x, y, z = (
            self.quantity(axis, self.quantity(angle, 0.0)) * self.factor(unit)
            for axis, angle in (("x", "roll"), ("y", "pitch"), ("z", "yaw"))
        )
        return x, y, z
