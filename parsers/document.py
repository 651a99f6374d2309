"""XML files and their elements, read by JSBSim's rules for text, numbers and property names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lxml import etree

from jaxsim.parsers.errors import Diagnostic, ModelError, Source, closest
from jaxsim.parsers.names import ROOT, canonical, to_number
from jaxsim.parsers.syntax import parse, read_bytes
from jaxsim.parsers.units import factors_to

DOCUMENTATION_TAGS = ("description", "documentation")
TEXT = "#text"
WHITESPACE = " \t\r"  # JSBSim doesn't treat a non-breaking space as whitespace


@dataclass(frozen=True)
class Site:
    """The location of a value in a file, which lets saving find the value again and edit it."""

    path: Path
    ordinal: int  # the element's index in the file, in document order
    word: int | None = None  # the value's index among the text's words, if there are several
    in_attribute: bool = False  # whether the value is in the element's value="..."


@dataclass(frozen=True)
class Number:
    """A numeric literal. If it has a ``key``, it can be tuned under that name."""

    value: float
    key: str | None = None
    site: Site | None = None


@dataclass(frozen=True)
class Ref:
    """A reference to a property, which may be negated."""

    name: str
    source: Source
    negated: bool = False


Param = Number | Ref


class Document:
    """One XML file: its bytes as they were read, and a record of what the parsers used."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self.path, self.content = path, read_bytes(path) if content is None else content
        root = parse(self.content, path)
        self.ordinals = {node: ordinal for ordinal, node in enumerate(root.iter())}
        self.root = Element(root, self)
        self.problems: list[Diagnostic] = []
        # The tags, @attributes and TEXT that parsers looked up in each element. JSBSim ignores
        # whatever no parser requested or used.
        self.requested: dict[etree._Element, set[str]] = defaultdict(set)
        self.used: set[etree._Element] = set()
        self.dropped: set[etree._Element] = set()
        self.engine_index = "#"

    def __reduce__(self) -> tuple:
        return Document, (self.path, self.content)

    @contextmanager
    def for_engine(self, index: int) -> Iterator[None]:
        """Replace ``#`` in property names with an engine's index, until the block ends."""
        self.engine_index = str(index)
        try:
            yield
        finally:
            self.engine_index = "#"


@dataclass(frozen=True)
class Element:
    """An XML element. Its methods record what is read, so that ignored content can be reported."""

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
        """Return the element's own text as stripped lines, without the blank ones."""
        self.document.requested[self.node].add(TEXT)
        pieces = [self.node.text, *(child.tail for child in self.node)]
        lines = "\n".join(piece for piece in pieces if piece).split("\n")
        return [trimmed for line in lines if (trimmed := line.strip(WHITESPACE))]

    @property
    def text(self) -> str:
        return " ".join(self.lines)

    def error(self, cause: str) -> ModelError:
        return ModelError(cause, self.source)

    def warn(self, cause: str, is_harmless: bool = False) -> None:
        self.document.problems.append(Diagnostic(self.source, cause, is_harmless))

    def drop(self, cause: str, is_harmless: bool = False) -> None:
        """Record a warning, and mark the whole element as ignored."""
        self.warn(cause, is_harmless)
        self.document.dropped.add(self.node)

    def accept(self, *tags: str) -> None:
        """Pass over these children in silence. They are valid, but don't affect the flight."""
        for child in self.children(*tags):
            child.document.dropped.add(child.node)

    def get(self, attribute: str, default: str = "") -> str:
        self.document.requested[self.node].add(f"@{attribute}")
        return self.node.get(attribute) or default

    def choice(self, attribute: str, known: tuple[str, ...], otherwise: str | None = None) -> str:
        """Return an attribute's value, which should be one of ``known``.

        The first of ``known`` is the default. As in JSBSim, an unknown value is read as
        ``otherwise``, or as the default if that is None; it also gives a warning.
        """
        if (given := self.get(attribute, known[0])) in known:
            return given
        fallback = otherwise or known[0]
        self.warn(
            f"{attribute}={given!r} is unknown and is read as {fallback}; use {', '.join(known)}"
        )
        return fallback

    def children(self, *tags: str) -> list[Element]:
        self.document.requested[self.node].update(tags)
        elements = [Element(node, self.document) for node in self._nodes(tags)]
        self.document.used.update(child.node for child in elements)
        return elements

    def child(self, tag: str) -> Element | None:
        self.document.requested[self.node].add(tag)
        for node in self._nodes((tag,)):
            self.document.used.add(node)
            return Element(node, self.document)
        return None

    def _nodes(self, tags: tuple[str, ...]) -> Iterator[etree._Element]:
        return self.node.iterchildren(*(f"{{*}}{tag}" for tag in tags))

    def required(self, tag: str) -> Element:
        if child := self.child(tag):
            return child
        child_tags = [Element(node, self.document).tag for node in self.node]
        typo = closest(tag, child_tags, cutoff=0.75)
        raise self.error(f"<{self.tag}> needs a <{tag}>" + (f"; it has a <{typo}>" if typo else ""))

    def number(self, text: str | None = None) -> float:
        """Parse ``text``, or by default the element's own text, as a number."""
        text = self.text if text is None else text
        if (value := to_number(text)) is None:
            raise self.error(f"expected a number in <{self.tag}>, found {text!r}")
        return value

    def name(self, text: str | None = None) -> str:
        """Parse ``text``, or by default the element's first line, as a property's name."""
        text = self._first_line() if text is None else text
        if not text:
            self.warn(
                f"<{self.tag}> names no property, so it reads as 0 and sets nothing, as in JSBSim"
            )
            return ROOT
        if (name := canonical(text.replace("#", self.document.engine_index))) is None:
            raise self.error(f"expected a property's name in <{self.tag}>, found {text[:99]!r}")
        return name

    def ref(self, text: str | None = None) -> Ref:
        """Parse ``text``, or by default the first line, as a property with an optional minus."""
        text = self._first_line() if text is None else text
        if to_number(text) is not None:
            raise self.error(f"expected a property's name in <{self.tag}>, found {text!r}")
        return Ref(self.name(text.removeprefix("-")), self.source, text.startswith("-"))

    def _first_line(self) -> str:
        first, *rest = self.lines or [""]
        if rest:
            self.warn(
                f"only the first line of <{self.tag}> is used; put {rest[0]} in its own element"
            )
        return first

    def param(self, text: str | None = None) -> Param:
        """Parse ``text``, or by default the element's own text, as a number or a property."""
        if text is None and not self.text and len(self.node) == 1:
            inner = Element(self.node[0], self.document)
            if inner.tag in ("property", "value"):
                advice = f"remove the <{inner.tag}> tags: <{self.tag}> {inner.text} </{self.tag}>"
                raise self.error(f"<{self.tag}> takes a number or a property as text; {advice}")
        text = self.text if text is None else text
        if (value := to_number(text)) is not None:
            return Number(value)
        if canonical(text.removeprefix("-")) is None:
            raise self.error(f"expected a number or a property in <{self.tag}>, found {text!r}")
        return self.ref(text)

    def factor(self, unit: str | None) -> float:
        """Return the factor that converts from the element's ``unit=`` to ``unit``."""
        if unit is None:
            return 1.0
        factors, given = factors_to(unit), self.get("unit", unit)
        if given not in factors:
            raise self.error(f"the unit of <{self.tag}> is {given!r}; use {', '.join(factors)}")
        return factors[given]

    def quantity(self, tag: str, default: float, unit: str | None = None) -> float:
        """Return the value of the child ``tag`` in ``unit``, or ``default`` if there is none."""
        child = self.child(tag)
        return child.number() * child.factor(unit) if child else default

    def positive(self, tag: str, default: float | None = None, unit: str | None = None) -> float:
        """Return a ``quantity`` that must be above zero, because equations divide by it."""
        value = self.quantity(tag, default or 0.0, unit)
        if value <= 0:
            raise self.required(tag).error(f"<{tag}> must be above zero, found {value:g}")
        return value

    def triplet(self, unit: str) -> tuple[float, float, float]:
        """Return the three components of a ``<location>`` or an ``<orient>``, in ``unit``."""
        x, y, z = (
            self.quantity(axis, self.quantity(angle, 0.0)) * self.factor(unit)
            for axis, angle in (("x", "roll"), ("y", "pitch"), ("z", "yaw"))
        )
        return x, y, z
