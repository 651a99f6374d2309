"""Parser for ``<function>``, an expression tree over properties, values and tables."""

import math
import re
from dataclasses import dataclass

from jaxsim.parsers.document import DOCUMENTATION_TAGS, Element, Number, Ref
from jaxsim.parsers.errors import ModelError, closest, suggest
from jaxsim.parsers.expressions import (
    Applied,
    Argument,
    Copied,
    Expression,
    Function,
    Operation,
    Random,
    Template,
    Unsupported,
)
from jaxsim.parsers.lookup_tables import read_table
from jaxsim.parsers.reader import Reader

_UNARY = (
    "abs acos asin atan ceil cos exp floor fraction integer ln log10 log2 not sign sin sqrt tan "
    "todegrees toradians"
)
_VARIADIC = ("avg", "difference", "max", "min", "product", "sum")
# The minimum and maximum number of operands of each operator.
OPERATORS: dict[str, tuple[int, float]] = {
    **dict.fromkeys(_UNARY.split(), (1, 1)),
    **dict.fromkeys(["atan2", "fmod", "mod", "pow", "quotient"], (2, 2)),
    **dict.fromkeys(["eq", "ge", "gt", "le", "lt", "nq"], (2, 2)),
    **dict.fromkeys(_VARIADIC, (1, math.inf)),
    **dict.fromkeys(["and", "or", "switch"], (2, math.inf)),
    **dict.fromkeys(["rotation_bf_to_wf", "rotation_wf_to_bf"], (7, 7)),
    **{f"rotation_{angle}_local": (6, 6) for angle in ("alpha", "beta", "gamma")},
    "ifthen": (3, 3),
    "interpolate1d": (5, math.inf),
    "roundmultiple": (1, 2),
}
_LEAVES = ("property", "value", "table", "pi", "random", "urandom")
_COMMON_MISTAKES = {
    "ne": "nq",
    "log": "ln",
    "add": "sum",
    "subtract": "difference",
    "divide": "quotient",
}


def read_leading_functions(parent: Element, reader: Reader) -> tuple[Function, ...]:
    """Return the functions that run before their parent section.

    Templates are registered with the reader instead, for use by anything that is read later.
    """
    functions = []
    for function in parent.children("function"):
        if (kind := function.get("type", "pre")) == "pre":
            with reader.obstacles.noted():
                functions.append(read_latched(function, reader))
        elif kind == "template":
            before = reader.sizes["operands"]
            body = _Parser(reader, in_template=True).body(function)
            size = reader.sizes["operands"] - before
            reader.templates[function.get("name")] = Template(body, size)
        elif kind != "post":
            function.drop(f"a <function> of type {kind!r} is dropped; use pre, post or template")
    return tuple(functions)


def read_latched(function: Element, reader: Reader, prefix: str = "") -> Function:
    """Read a function that is evaluated once per frame.

    If its name has no ``/``, the name is placed under the property path ``prefix``.
    """
    parser = _Parser(reader)
    with reader.owning(name := parser.name(function, prefix)):
        body = parser.body_with_copyto(function)
    dropped = function.document.dropped
    (operand,) = (
        c for c in function.children() if c.tag not in DOCUMENTATION_TAGS and c.node not in dropped
    )
    return Function(name, body, function.source, operand.site)


def read_function(function: Element, reader: Reader) -> Expression:
    parser = _Parser(reader)
    return parser.define(function, parser.body_with_copyto(function))


def read_property(element: Element, reader: Reader) -> Ref | Applied:
    """Read a ``<property>`` that stands alone, with the template that it may ``apply``."""
    ref, name = element.ref(), element.get("apply")
    if name and name not in reader.templates:
        raise element.error(f"there is no template {name}{suggest(name, reader.templates)}")
    return Applied(reader.templates[name], ref) if name else ref


def read_named_table(table: Element, reader: Reader) -> Expression:
    return _Parser(reader).define(table, read_table(table, reader))


@dataclass(frozen=True)
class _Parser:
    reader: Reader
    in_template: bool = False

    def body_with_copyto(self, function: Element) -> Expression:
        body, target = self.body(function), function.get("copyto")
        return Copied(body, function.name(target), function.source) if target else body

    def body(self, function: Element) -> Expression:
        operands = self._operands(function)
        if len(operands) != 1:
            raise _operand_count_error(function, "one operand", len(operands))
        return operands[0]

    def name(self, element: Element, prefix: str = "") -> str | None:
        if not (given := element.get("name")):
            return None
        given = f"{prefix}/{given}" if prefix and "/" not in given else given
        name = element.name(re.sub(r"\s", "-", given))
        if name in self.reader.function_names:
            raise element.error(f"another function or table is already named {name}")
        self.reader.function_names.add(name)
        return name

    def define(self, element: Element, expression: Expression) -> Expression:
        """Register the expression under the element's name, if it has one, and return it."""
        if name := self.name(element):
            self.reader.definitions[name] = (
                Unsupported("a name within a template", element.source)
                if self.in_template
                else expression
            )
        return expression

    def _operands(self, parent: Element) -> tuple[Expression, ...]:
        children = [child for child in parent.children() if child.tag not in DOCUMENTATION_TAGS]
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
                return self.define(element, read_table(element, self.reader))
            case "random" | "urandom":
                return self.define(element, self._random(element))
            case tag if tag in OPERATORS:
                return self._operation(element)
        suggestion = _COMMON_MISTAKES.get(element.tag) or closest(
            element.tag, (*OPERATORS, *_LEAVES)
        )
        advice = f"; did you mean <{suggestion}>?" if suggestion else ""
        element.drop(f"<{element.tag}> is not an operator, so it is skipped as in JSBSim{advice}")
        return None

    def _property(self, element: Element) -> Expression | None:
        if self.in_template and element.text == "#":
            return Argument()
        ref, templates = element.ref(), self.reader.templates
        if not (name := element.get("apply")):
            return ref
        if name not in templates:
            cause = (
                f"no template {name} is defined before this operand, so it is skipped as in JSBSim"
            )
            element.drop(cause + suggest(name, templates))
            return None
        if ref.negated:
            element.warn(
                "apply= ignores the minus sign, as in JSBSim; negate the value in the template"
            )
        self.reader.count("operands", templates[name].size, element)
        return Applied(templates[name], Ref(ref.name, ref.source))

    def _operation(self, element: Element) -> Expression:
        operands = self._operands(element)
        min_count, max_count = OPERATORS[element.tag]
        if not min_count <= len(operands) <= max_count:
            upper = "more" if max_count > 2 else max_count
            expected = min_count if min_count == max_count else f"{min_count} or {upper}"
            raise _operand_count_error(element, f"{expected} operands", len(operands))
        if element.tag == "interpolate1d" and len(operands) % 2 == 0:
            raise element.error("<interpolate1d> takes a key and then pairs of operands")
        operation = Operation(element.tag, operands)
        if element.tag in _VARIADIC and len(operands) == 1 and element.get("name"):
            element.warn(
                f"JSBSim drops a <{element.tag}> with one operand, so its named property reads as 0"
            )
            self.define(element, Number(0.0))
            return operation
        return self.define(element, operation)

    def _random(self, element: Element) -> Random:
        def attribute(name: str, default: str) -> float:
            return element.number(element.get(name, default))

        stream = self.reader.unique("<random>")
        # The seed is accepted but unused: each element gets its own stream from the flight's key.
        element.get("seed")
        if element.tag == "random":
            return Random(stream, True, attribute("mean", "0"), attribute("stddev", "1"))
        lower, upper = attribute("lower", "-1"), attribute("upper", "1")
        return Random(stream, False, (lower + upper) / 2, (upper - lower) / 2)


def _operand_count_error(element: Element, expected: str, count: int) -> ModelError:
    """Return the error for a wrong operand count. It cites any dropped operand as the cause."""
    dropped = [c.source for c in element.children() if c.node in element.document.dropped]
    reason = "".join(f": {p.cause}" for p in element.document.problems if p.source in dropped[:1])
    return element.error(f"<{element.tag}> takes {expected}, found {count}{reason}")
