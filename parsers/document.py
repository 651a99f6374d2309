"""An XML file, and its elements read by JSBSim's rules for text, numbers and names."""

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

PROSE = ("description", "documentation")
TEXT = "#text"
BLANKS = " \t\r"  # a non-breaking space is none to JSBSim


@dataclass(frozen=True)
class Site:
    """An element that can be found again for editing: the ``ordinal``-th of its file."""

    path: Path
    ordinal: int
    word: int | None = None  # which of its text's words, where it holds more than the number
    in_attribute: bool = False  # the number is its value="..."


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
    """One file, with the bytes that it had when it was read, and what readers made of it."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self.path, self.content = path, read_bytes(path) if content is None else content
        root = parse(self.content, path)
        self.ordinals = {node: ordinal for ordinal, node in enumerate(root.iter())}
        self.root = Element(root, self)
        self.problems: list[Diagnostic] = []
        # What is left over after reading is what JSBSim ignores.
        self.asked: dict[etree._Element, set[str]] = defaultdict(set)  # tags, @attributes and TEXT
        self.used: set[etree._Element] = set()
        self.dropped: set[etree._Element] = set()
        self.number = "#"

    def __reduce__(self) -> tuple:
        return Document, (self.path, self.content)

    @contextmanager
    def numbered(self, number: int) -> Iterator[None]:
        """An engine's file writes ``#`` for the engine's number."""
        self.number = str(number)
        yield
        self.number = "#"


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
        self.document.asked[self.node].add(TEXT)
        pieces = [self.node.text, *(child.tail for child in self.node)]
        lines = "\n".join(piece for piece in pieces if piece).split("\n")
        return [trimmed for line in lines if (trimmed := line.strip(BLANKS))]

    @property
    def text(self) -> str:
        return " ".join(self.lines)

    def error(self, cause: str) -> ModelError:
        return ModelError(cause, self.source)

    def warn(self, cause: str, is_harmless: bool = False) -> None:
        self.document.problems.append(Diagnostic(self.source, cause, is_harmless))

    def drop(self, cause: str) -> None:
        """Warns of an element that is left out whole."""
        self.warn(cause)
        self.document.dropped.add(self.node)

    def get(self, attribute: str, default: str = "") -> str:
        self.document.asked[self.node].add(f"@{attribute}")
        return self.node.get(attribute) or default

    def choice(self, attribute: str, known: tuple[str, ...], otherwise: str | None = None) -> str:
        """The first of ``known`` is the default. JSBSim takes an unknown one as ``otherwise``."""
        if (given := self.get(attribute, known[0])) in known:
            return given
        taken = otherwise or known[0]
        self.warn(f"{attribute}={given!r} is unknown, so it is {taken}; use {', '.join(known)}")
        return taken

    def children(self, *tags: str) -> list[Element]:
        self.document.asked[self.node].update(tags)
        found = [Element(node, self.document) for node in self._nodes(tags)]
        self.document.used.update(child.node for child in found)
        return found

    def child(self, tag: str) -> Element | None:
        self.document.asked[self.node].add(tag)
        for node in self._nodes((tag,)):
            self.document.used.add(node)
            return Element(node, self.document)
        return None

    def _nodes(self, tags: tuple[str, ...]) -> Iterator[etree._Element]:
        return self.node.iterchildren(*(f"{{*}}{tag}" for tag in tags))

    def required(self, tag: str) -> Element:
        if child := self.child(tag):
            return child
        found = [Element(node, self.document).tag for node in self.node]
        typo = closest(tag, found, cutoff=0.75)
        raise self.error(f"<{self.tag}> needs a <{tag}>" + (f"; it has a <{typo}>" if typo else ""))

    def number(self, text: str | None = None) -> float:
        """The element's text, or ``text`` found in it, as a number."""
        text = self.text if text is None else text
        if (value := to_number(text)) is None:
            raise self.error(f"expected a number in <{self.tag}>, found {text!r}")
        return value

    def name(self, text: str | None = None) -> str:
        text = self._first_line() if text is None else text
        if not text:
            self.warn(f"<{self.tag}> names no property: as in JSBSim it reads 0, and sets nothing")
            return ROOT
        if (name := canonical(text.replace("#", self.document.number))) is None:
            raise self.error(f"expected a property's name in <{self.tag}>, found {text[:99]!r}")
        return name

    def ref(self, text: str | None = None) -> Ref:
        text = self._first_line() if text is None else text
        if to_number(text) is not None:
            raise self.error(f"expected a property's name in <{self.tag}>, found {text!r}")
        return Ref(self.name(text.removeprefix("-")), self.source, text.startswith("-"))

    def _first_line(self) -> str:
        first, *rest = self.lines or [""]
        if rest:
            self.warn(f"only the first line of <{self.tag}> counts; give {rest[0]} its own")
        return first

    def param(self, text: str | None = None) -> Param:
        text = self.text if text is None else text
        if (value := to_number(text)) is not None:
            return Number(value)
        if canonical(text.removeprefix("-")) is None:
            raise self.error(f"expected a number or a property in <{self.tag}>, found {text!r}")
        return self.ref(text)

    def factor(self, unit: str | None) -> float:
        """What turns the element's ``unit=`` into ``unit``."""
        if unit is None:
            return 1.0
        factors, given = factors_to(unit), self.get("unit", unit)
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
