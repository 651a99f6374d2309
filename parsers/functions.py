"""``<function>``: a tree of operators over properties, values and tables."""

import math
import re
from dataclasses import dataclass

from jaxsim.parsers.document import PROSE, Element, Number, Ref
from jaxsim.parsers.errors import Source
from jaxsim.parsers.names import with_twin
from jaxsim.parsers.reader import Reader
from jaxsim.parsers.tables import Table, read_table

_UNARY = (
    "abs acos asin atan ceil cos exp floor fraction integer ln log10 log2 not sign sin sqrt tan "
    "todegrees toradians"
)
# Operator: the fewest and the most operands.
OPERATORS: dict[str, tuple[int, float]] = {
    **dict.fromkeys(_UNARY.split(), (1, 1)),
    **dict.fromkeys(["atan2", "fmod", "mod", "pow", "quotient"], (2, 2)),
    **dict.fromkeys(["eq", "ge", "gt", "le", "lt", "nq"], (2, 2)),
    **dict.fromkeys(["avg", "difference", "max", "min", "product", "sum"], (1, math.inf)),
    **dict.fromkeys(["and", "or", "switch"], (2, math.inf)),
    "ifthen": (3, 3),
    "interpolate1d": (5, math.inf),
    "roundmultiple": (1, 2),
}
_ROTATIONS = re.compile(r"rotation_(bf_to_wf|wf_to_bf|(alpha|beta|gamma)_local)")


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


Expression = Number | Ref | Table | Operation | Random | Unsupported


@dataclass(frozen=True)
class Function:
    """A function that is evaluated once a frame, and whose property keeps that value."""

    name: str | None
    expression: Expression


def read_latched(function: Element, reader: Reader) -> Function:
    return Function(_name(function), _body(function, reader))


def read_function(function: Element, reader: Reader) -> Expression:
    return _defined(function, _body(function, reader), reader)


def read_named_table(table: Element, reader: Reader) -> Expression:
    return _defined(table, read_table(table), reader)


def _body(function: Element, reader: Reader) -> Expression:
    if function.get("copyto"):
        copy = Unsupported("copyto on a <function>", function.source)
        reader.definitions |= dict.fromkeys(with_twin(function.name(function.get("copyto"))), copy)
    operands = _operands(function, reader)
    if len(operands) != 1:
        raise function.error(f"<function> takes one operand, found {len(operands)}")
    return operands[0]


def _name(element: Element) -> str | None:
    name = element.get("name")
    return element.name(re.sub(r"\s", "-", name)) if name else None


def _defined(element: Element, expression: Expression, reader: Reader) -> Expression:
    if name := _name(element):
        reader.definitions[name] = expression
    return expression


def _operands(parent: Element, reader: Reader) -> tuple[Expression, ...]:
    found = (_operand(child, reader) for child in parent.children() if child.tag not in PROSE)
    return tuple(operand for operand in found if operand is not None)


def _operand(element: Element, reader: Reader) -> Expression | None:
    match element.tag:
        case "property" | "p" if element.get("apply"):
            return Unsupported("a template function (apply=)", element.source)
        case "property" | "p":
            return element.ref()
        case "value" | "v":
            return Number(element.number())
        case "pi":
            return Number(math.pi)
        case "table" | "t":
            return read_named_table(element, reader)
        case "random" | "urandom":
            return _defined(element, _random(element, reader), reader)
        case tag if tag in OPERATORS:
            return _defined(element, _operation(element, reader), reader)
        case tag if _ROTATIONS.fullmatch(tag):
            return _defined(element, Unsupported(f"<{tag}>", element.source), reader)
    reader.warn(element, f"<{element.tag}> is no operator, and is left out as in JSBSim")
    return None


def _operation(element: Element, reader: Reader) -> Operation:
    operands = _operands(element, reader)
    fewest, most = OPERATORS[element.tag]
    if not fewest <= len(operands) <= most:
        expected = fewest if fewest == most else f"{fewest} or {'more' if most > 2 else most}"
        raise element.error(f"<{element.tag}> takes {expected} operands, found {len(operands)}")
    if element.tag == "interpolate1d" and len(operands) % 2 == 0:
        raise element.error("<interpolate1d> takes a key and then pairs of operands")
    return Operation(element.tag, operands)


def _random(element: Element, reader: Reader) -> Random:
    def attribute(name: str, default: str) -> float:
        return element.number(element.get(name, default))

    stream = reader.unique("<random>")
    if element.tag == "random":
        return Random(stream, True, attribute("mean", "0"), attribute("stddev", "1"))
    lower, upper = attribute("lower", "-1"), attribute("upper", "1")
    return Random(stream, False, (lower + upper) / 2, (upper - lower) / 2)
