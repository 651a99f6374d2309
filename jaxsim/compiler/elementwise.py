"""Translation of JAX's elementwise primitives into scalar operations."""

from collections.abc import Callable
from typing import Any

from jaxsim.compiler.code import MASK, REAL, Code, UnsupportedError

# Maps each primitive that C's maths library implements to its name in that library.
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
    """Return a function that writes one element of a primitive's result, or None if unsupported.

    ``type`` is the type of the result. The function takes and returns value ids.
    """

    def write(op: str, *operands: int) -> int:
        return code.write(op, type, *operands)

    def constant(value: float) -> int:
        return code.constant(type, value)

    def less_than(x: int, y: int) -> int:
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
    rules: dict[str, Rule] = {
        "convert_element_type": lambda x: convert(code, x, type),
        "select_n": lambda selector, *cases: _select(code, type, selector, cases),
        "max": lambda x, y: _extremum(code, less_than(x, y), x, y),
        "min": lambda x, y: _extremum(code, less_than(y, x), x, y),
        "clamp": lambda low, x, high: (
            write("at_most", write("at_least", x, low), high)
            if type == REAL
            else clamp(code, x, low, high)
        ),
        "square": lambda x: write("mul", x, x),
        "one_minus_square": lambda x: write(
            "mul", write("sub", constant(1), x), write("add", constant(1), x)
        ),
        "integer_pow": lambda x: _integer_power(code, x, params["y"]),
        "is_finite": lambda x: less_than(
            code.write("fabs", REAL, x), code.constant(REAL, float("inf"))
        ),
        "sign": lambda x: write(
            "select",
            less_than(constant(0), x),
            constant(1),
            write("select", less_than(x, constant(0)), constant(-1), x),
        ),
    }
    if type == REAL:
        rules |= {
            "div": lambda x, y: write("div", x, y),
            "rsqrt": lambda x: write("div", constant(1), write("sqrt", x)),
            "round": lambda x: write("rint" if params["rounding_method"] else "round", x),
            "logistic": lambda x: write(
                "div", constant(1), write("add", constant(1), write("exp", write("neg", x)))
            ),
        }
    else:
        rules |= {
            "abs": lambda x: write("select", less_than(x, constant(0)), write("neg", x), x),
            "div": lambda x, y: _divide_by_constant(code, "div", x, y),
            "rem": lambda x, y: _divide_by_constant(code, "mod", x, y),
        }
    return rules.get(name)


def convert(code: Code, x: int, type: str) -> int:
    source = code[x].type
    if source == MASK != type:
        return code.write("select", type, x, code.constant(type, 1), code.constant(type, 0))
    if type == MASK != source:
        return code.write("ne", MASK, x, code.constant(source, 0))
    return code.write("convert", type, x)


def _extremum(code: Code, takes_y: int, x: int, y: int) -> int:
    """Select ``y`` where ``takes_y`` is true and ``x`` elsewhere, propagating NaN from either.

    A NaN in ``x`` needs no test of its own, because it makes the comparison ``takes_y`` false.
    """
    if code[y].type == REAL:
        takes_y = code.write("or", MASK, takes_y, code.write("ne", MASK, y, y))
    return code.write("select", code[x].type, takes_y, y, x)


def clamp(code: Code, x: int, low: int, high: int) -> int:
    x = _extremum(code, code.write("lt", MASK, x, low), x, low)
    return _extremum(code, code.write("lt", MASK, high, x), x, high)


def _compare(code: Code, relation: str, x: int, y: int) -> int:
    if code[x].type == MASK:
        x, y = convert(code, x, "i32"), convert(code, y, "i32")
    return code.write(relation, MASK, x, y)


def _select(code: Code, type: str, selector: int, cases: tuple[int, ...]) -> int:
    if code[selector].type == MASK:
        return code.write("select", type, selector, cases[1], cases[0])
    chosen = cases[0]
    for index, case in enumerate(cases[1:], start=1):
        is_reached = code.write("le", MASK, code.constant(code[selector].type, index), selector)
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


def _shift(code: Code, name: str, x: int, amount: int) -> int:
    """Write a shift by a small constant.

    C leaves other shifts undefined, and its right shift is logical or arithmetic according to the
    operand's type.
    """
    type, bits = code[x].type, code.value(amount)
    right_shift = "shift_right_logical" if type == "u32" else "shift_right_arithmetic"
    if bits is None or not 0 <= bits < 32 or name not in ("shift_left", right_shift):
        raise UnsupportedError(f"the primitive {name} with a shift that is not a small constant")
    return code.write("shl" if name == "shift_left" else "shr", type, x, amount)


def _divide_by_constant(code: Code, op: str, x: int, y: int) -> int:
    """Write an integer division or remainder by a positive constant.

    Other divisors could trap in C, where XLA defines a result.
    """
    if not (code.value(y) or 0) > 0:
        raise UnsupportedError("an integer division by anything but a positive constant")
    return code.write(op, code[x].type, x, y)
