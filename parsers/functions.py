"""``<function>``: a tree of operators over properties, values and tables."""

import math
import re
from dataclasses import dataclass

from jaxsim.parsers.document import PROSE, Element, Number, Ref, Site
from jaxsim.parsers.errors import ModelError, Source, closest, suggest
from jaxsim.parsers.lookup_tables import Table, read_table
from jaxsim.parsers.reader import Reader

_UNARY = (
    "abs acos asin atan ceil cos exp floor fraction integer ln log10 log2 not sign sin sqrt tan "
    "todegrees toradians"
)
_CHAINS = ("avg", "difference", "max", "min", "product", "sum")
# Operator: the fewest and the most operands.
OPERATORS: dict[str, tuple[int, float]] = {
    **dict.fromkeys(_UNARY.split(), (1, 1)),
    **dict.fromkeys(["atan2", "fmod", "mod", "pow", "quotient"], (2, 2)),
    **dict.fromkeys(["eq", "ge", "gt", "le", "lt", "nq"], (2, 2)),
    **dict.fromkeys(_CHAINS, (1, math.inf)),
    **dict.fromkeys(["and", "or", "switch"], (2, math.inf)),
    **dict.fromkeys(["rotation_bf_to_wf", "rotation_wf_to_bf"], (7, 7)),
    **{f"rotation_{angle}_local": (6, 6) for angle in ("alpha", "beta", "gamma")},
    "ifthen": (3, 3),
    "interpolate1d": (5, math.inf),
    "roundmultiple": (1, 2),
}
_LEAVES = ("property", "value", "table", "pi", "random", "urandom")
_MISNAMED = {"ne": "nq", "log": "ln", "add": "sum", "subtract": "difference", "divide": "quotient"}


@dataclass(frozen=True)
class Operation:
    operator: str
    operands: tuple["Expression", ...]


@dataclass(frozen=True)
class Random:
    """``offset + scale·r``, with r standard normal, or uniform from −1 to 1."""

    stream: str
    gaussian: bool
    offset: float
    scale: float


@dataclass(frozen=True)
class Unsupported:
    """Something that jaxsim can't compute. It is an error once a result depends on it."""

    what: str
    source: Source


@dataclass(frozen=True)
class Argument:
    """The ``#`` of a template."""


@dataclass(frozen=True)
class Template:
    body: "Expression"
    size: int  # in operands


@dataclass(frozen=True)
class Applied:
    template: Template
    argument: Ref


@dataclass(frozen=True, eq=False)
class Copied:
    """``copyto``: each evaluation also writes its value to ``target``."""

    expression: "Expression"
    target: str
    source: Source


Expression = Number | Ref | Table | Operation | Random | Argument | Applied | Copied | Unsupported


@dataclass(frozen=True)
class Function:
    """A function that is evaluated once a frame, and whose property keeps that value."""

    name: str | None
    expression: Expression
    source: Source
    site: Site  # of its one operand


def read_leading_functions(parent: Element, reader: Reader) -> tuple[Function, ...]:
    """Those that run ahead of a section. Templates among them serve whatever is read later."""
    found = []
    for function in parent.children("function"):
        if (kind := function.get("type", "pre")) == "pre":
            found.append(read_latched(function, reader))
        elif kind == "template":
            before = reader.sizes["operands"]
            body = _Parser(reader, in_template=True).body(function)
            size = reader.sizes["operands"] - before
            reader.templates[function.get("name")] = Template(body, size)
        elif kind != "post":
            function.drop(f"a <function> of type {kind!r} is dropped; use pre, post or template")
    return tuple(found)


def read_latched(function: Element, reader: Reader, folder: str = "") -> Function:
    """A name that is no path goes in the ``folder``."""
    parser = _Parser(reader)
    with reader.owning(name := parser.name(function, folder)):
        body = parser.copying_body(function)
    dropped = function.document.dropped
    (operand,) = (c for c in function.children() if c.tag not in PROSE and c.node not in dropped)
    return Function(name, body, function.source, operand.site)


def read_function(function: Element, reader: Reader) -> Expression:
    parser = _Parser(reader)
    return parser.defined(function, parser.copying_body(function))


def read_named_table(table: Element, reader: Reader) -> Expression:
    return _Parser(reader).defined(table, read_table(table, reader))


@dataclass(frozen=True)
class _Parser:
    reader: Reader
    in_template: bool = False

    def copying_body(self, function: Element) -> Expression:
        body, target = self.body(function), function.get("copyto")
        return Copied(body, function.name(target), function.source) if target else body

    def body(self, function: Element) -> Expression:
        operands = self._operands(function)
        if len(operands) != 1:
            raise _miscounted(function, "one operand", len(operands))
        return operands[0]

    def name(self, element: Element, folder: str = "") -> str | None:
        if not (given := element.get("name")):
            return None
        given = f"{folder}/{given}" if folder and "/" not in given else given
        name = element.name(re.sub(r"\s", "-", given))
        if name in self.reader.function_names:
            raise element.error(f"another function or table is named {name} already")
        self.reader.function_names.add(name)
        return name

    def defined(self, element: Element, expression: Expression) -> Expression:
        if name := self.name(element):
            self.reader.definitions[name] = (
                Unsupported("a name within a template", element.source)
                if self.in_template
                else expression
            )
        return expression

    def _operands(self, parent: Element) -> tuple[Expression, ...]:
        children = [child for child in parent.children() if child.tag not in PROSE]
        self.reader.count("operands", len(children), parent)
        return tuple(operand for child in children if (operand := self._operand(child)))

    def _operand(self, element: Element) -> Expression | None:
        match element.tag:
            case "property" | "p":
                return self._property(element)
            case "value" | "v":
                return self.reader.tunable(element.number(), "value", element.site)
            case "pi":
                return Number(math.pi)
            case "table" | "t":
                return self.defined(element, read_table(element, self.reader))
            case "random" | "urandom":
                return self.defined(element, self._random(element))
            case tag if tag in OPERATORS:
                return self._operation(element)
        meant = _MISNAMED.get(element.tag) or closest(element.tag, (*OPERATORS, *_LEAVES))
        advice = f"; did you mean <{meant}>?" if meant else ""
        element.drop(f"<{element.tag}> is no operator, and is left out as in JSBSim{advice}")
        return None

    def _property(self, element: Element) -> Expression | None:
        if self.in_template and element.text == "#":
            return Argument()
        ref, templates = element.ref(), self.reader.templates
        if not (name := element.get("apply")):
            return ref
        if name not in templates:
            cause = f"no template {name} comes before this operand, so it is left out as in JSBSim"
            element.drop(cause + suggest(name, templates))
            return None
        if ref.negated:
            element.warn("the minus sign is lost with apply=, as in JSBSim; negate in the template")
        self.reader.count("operands", templates[name].size, element)
        return Applied(templates[name], Ref(ref.name, ref.source))

    def _operation(self, element: Element) -> Expression:
        operands = self._operands(element)
        fewest, most = OPERATORS[element.tag]
        if not fewest <= len(operands) <= most:
            expected = fewest if fewest == most else f"{fewest} or {'more' if most > 2 else most}"
            raise _miscounted(element, f"{expected} operands", len(operands))
        if element.tag == "interpolate1d" and len(operands) % 2 == 0:
            raise element.error("<interpolate1d> takes a key and then pairs of operands")
        operation = Operation(element.tag, operands)
        if element.tag in _CHAINS and len(operands) == 1 and element.get("name"):
            element.warn(f"JSBSim drops a <{element.tag}> of one operand, so its name reads 0")
            self.defined(element, Number(0.0))
            return operation
        return self.defined(element, operation)

    def _random(self, element: Element) -> Random:
        def attribute(name: str, default: str) -> float:
            return element.number(element.get(name, default))

        stream = self.reader.unique("<random>")
        element.get("seed")  # each has a stream of its own already, from the flight's key
        if element.tag == "random":
            return Random(stream, True, attribute("mean", "0"), attribute("stddev", "1"))
        lower, upper = attribute("lower", "-1"), attribute("upper", "1")
        return Random(stream, False, (lower + upper) / 2, (upper - lower) / 2)


def _miscounted(element: Element, expected: str, found: int) -> ModelError:
    """An operand that was left out is the likely cause."""
    dropped = [c.source for c in element.children() if c.node in element.document.dropped]
    why = "".join(f": {p.cause}" for p in element.document.problems if p.source in dropped[:1])
    return element.error(f"<{element.tag}> takes {expected}, found {found}{why}")
