"""JAX's elementwise primitives, as scalar operations."""

from collections.abc import Callable
from typing import Any

from jaxsim.compiler.code import MASK, REAL, Code, UnsupportedError

# Those that C's maths library has, by their names there.
LIBRARY = {
    **{
        name: name
        for name in [
            "acos",
            "acosh",
            "asin",
            "asinh",
            "atan",
            "atan2",
            "atanh",
            "cbrt",
            "ceil",
            "cos",
            "cosh",
            "erf",
            "erfc",
            "exp",
            "exp2",
            "expm1",
            "floor",
            "log",
            "log1p",
            "pow",
            "sin",
            "sinh",
            "sqrt",
            "tan",
            "tanh",
        ]
    },
    "rem": "fmod",
    "abs": "fabs",
}
_OPERATORS = {
    **{name: name for name in ("add", "sub", "mul", "neg", "and", "or", "xor", "not")},
    "add_any": "add",
}
_COMPARISONS = {"lt": "lt", "le": "le", "eq": "eq", "ne": "ne", "lt_to": "lt", "le_to": "le"}
_SWAPPED = {"gt": "lt", "ge": "le"}
_IDENTITIES = ("copy", "stop_gradient", "optimization_barrier", "pvary", "reshard")

Rule = Callable[..., int]


def elementwise(code: Code, name: str, type: str, params: dict[str, Any]) -> Rule | None:
    """What writes one element of the primitive's result, which is of ``type``."""

    def write(op: str, *operands: int) -> int:
        return code.write(op, type, *operands)

    def number(value: float) -> int:
        return code.constant(type, value)

    def below(x: int, y: int) -> int:
        return _compare(code, "lt", x, y)

    if type == MASK:
        name = {"add": "or", "mul": "and"}.get(name, name)
    if name.startswith("shift_"):
        return lambda x, y: _shift(code, name, x, y)
    if name in _IDENTITIES:
        return lambda x: x
    if name in _OPERATORS:
        return lambda *xs: write(_OPERATORS[name], *xs)
    if name in _COMPARISONS:
        return lambda x, y: _compare(code, _COMPARISONS[name], x, y)
    if name in _SWAPPED:
        return lambda x, y: _compare(code, _SWAPPED[name], y, x)
    if type == REAL and name in LIBRARY:
        return lambda *xs: write(LIBRARY[name], *(write("convert", x) for x in xs))
    one_of_a_kind: dict[str, Rule] = {
        "convert_element_type": lambda x: convert(code, x, type),
        "select_n": lambda which, *cases: _select(code, type, which, cases),
        "max": lambda x, y: extreme(code, below(x, y), x, y),
        "min": lambda x, y: extreme(code, below(y, x), x, y),
        "clamp": lambda low, x, high: clamp(code, x, low, high),
        "square": lambda x: write("mul", x, x),
        "one_minus_square": lambda x: write(
            "mul", write("sub", number(1), x), write("add", number(1), x)
        ),
        "integer_pow": lambda x: _integer_power(code, x, params["y"]),
        "is_finite": lambda x: below(
            code.write("fabs", REAL, x), code.constant(REAL, float("inf"))
        ),
        "sign": lambda x: write(
            "select",
            below(number(0), x),
            number(1),
            write("select", below(x, number(0)), number(-1), x),
        ),
    }
    if type == REAL:
        one_of_a_kind |= {
            "div": lambda x, y: write("div", x, y),
            "rsqrt": lambda x: write("div", number(1), write("sqrt", x)),
            "round": lambda x: write("rint" if params["rounding_method"] else "round", x),
            "logistic": lambda x: write(
                "div", number(1), write("add", number(1), write("exp", write("neg", x)))
            ),
        }
    else:
        one_of_a_kind |= {
            "abs": lambda x: write("select", below(x, number(0)), write("neg", x), x),
            "div": lambda x, y: _by_constant(code, "div", x, y),
            "rem": lambda x, y: _by_constant(code, "mod", x, y),
        }
    return one_of_a_kind.get(name)


def convert(code: Code, x: int, type: str) -> int:
    source = code[x].type
    if source == MASK != type:
        return code.write("select", type, x, code.constant(type, 1), code.constant(type, 0))
    if type == MASK != source:
        return code.write("ne", MASK, x, code.constant(source, 0))
    return code.write("convert", type, x)


def extreme(code: Code, second_wins: int, x: int, y: int) -> int:
    """NaN wins from either side. If x is NaN it stays, as every comparison with it is false."""
    if code[y].type == REAL:
        second_wins = code.write("or", MASK, second_wins, code.write("ne", MASK, y, y))
    return code.write("select", code[x].type, second_wins, y, x)


def clamp(code: Code, x: int, low: int, high: int) -> int:
    x = extreme(code, code.write("lt", MASK, x, low), x, low)
    return extreme(code, code.write("lt", MASK, high, x), x, high)


def _compare(code: Code, relation: str, x: int, y: int) -> int:
    if code[x].type == MASK:
        x, y = convert(code, x, "i32"), convert(code, y, "i32")
    return code.write(relation, MASK, x, y)


def _select(code: Code, type: str, which: int, cases: tuple[int, ...]) -> int:
    if code[which].type == MASK:
        return code.write("select", type, which, cases[1], cases[0])
    chosen = cases[0]
    for place, case in enumerate(cases[1:], start=1):
        is_reached = code.write("le", MASK, code.constant(code[which].type, place), which)
        chosen = code.write("select", type, is_reached, case, chosen)
    return chosen


def _integer_power(code: Code, x: int, exponent: int) -> int:
    type = code[x].type
    if exponent < 0:
        return code.write("div", type, code.constant(type, 1), _integer_power(code, x, -exponent))
    if exponent == 0:
        return code.constant(type, 1)
    half = _integer_power(code, x, exponent // 2)
    square = code.write("mul", type, half, half)
    return code.write("mul", type, square, x) if exponent % 2 else square


def _shift(code: Code, name: str, x: int, count: int) -> int:
    """C leaves some shifts undefined, and has only the right shift that suits the type."""
    type, bits = code[x].type, code.value(count)
    right = "shift_right_logical" if type == "u32" else "shift_right_arithmetic"
    if bits is None or not 0 <= bits < 32 or name not in ("shift_left", right):
        raise UnsupportedError(f"the primitive {name}, by other than a small constant")
    return code.write("shl" if name == "shift_left" else "shr", type, x, count)


def _by_constant(code: Code, op: str, x: int, y: int) -> int:
    """C traps on divisors that XLA defines a result for."""
    if not (code.value(y) or 0) > 0:
        raise UnsupportedError("an integer division by anything but a positive constant")
    return code.write(op, code[x].type, x, y)
