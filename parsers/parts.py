"""The parts of an airframe, such as ``<propulsion>``, with their own functions and declarations."""

from dataclasses import dataclass
from pathlib import Path

from jaxsim.parsers.document import Element
from jaxsim.parsers.expressions import Function
from jaxsim.parsers.functions import read_latched, read_leading_functions
from jaxsim.parsers.reader import Reader
from jaxsim.parsers.sections import Declaration, read_declarations


@dataclass(frozen=True)
class PartFunctions:
    """The functions that run before a part in each frame, and those that run after it."""

    pre: tuple[Function, ...] = ()
    post: tuple[Function, ...] = ()


@dataclass(frozen=True)
class Part(Element):
    """A part's body, with the element that includes it. That element's own content comes first."""

    outer: Element | None = None

    @property
    def body(self) -> Element:
        return Element(self.node, self.document)

    @property
    def elements(self) -> list[Element]:
        return [self.outer, self.body] if self.outer else [self.body]

    def get(self, attribute: str, default: str = "") -> str:
        return next(filter(None, [e.get(attribute) for e in self.elements]), default)

    def children(self, *tags: str) -> list[Element]:
        return [child for element in self.elements for child in element.children(*tags)]

    def child(self, tag: str) -> Element | None:
        return next(filter(None, [element.child(tag) for element in self.elements]), None)

    def declarations(self) -> tuple[Declaration, ...]:
        overrides = read_declarations(self.outer, overrides=True) if self.outer else ()
        return read_declarations(self.body) + overrides

    def functions(self, reader: Reader) -> PartFunctions:
        for function in self.outer.children("function") if self.outer else ():
            if function.get("type") != "post":
                function.drop("a <function> beside file= is dropped, as in JSBSim; move it there")
        post = (f for f in self.children("function") if f.get("type") == "post")
        return PartFunctions(
            read_leading_functions(self.body, reader),
            reader.obstacles.each(lambda function: read_latched(function, reader), post),
        )


def find_parts(root: Element, folder: Path, reader: Reader) -> dict[str, Part]:
    """Return the aircraft's parts by tag, in the order that JSBSim loads them."""
    tags = ("metrics", "mass_balance", "ground_reactions", "external_reactions", "buoyant_forces")
    parts = {}
    for tag in (*tags, "propulsion", "aerodynamics"):
        if element := root.child(tag):
            with reader.obstacles.noted():
                body = reader.resolve(element, folder)
                parts[tag] = Part(body.node, body.document, None if body is element else element)
    return parts
