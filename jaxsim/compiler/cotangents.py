"""Algebraic simplification of a step's transpose, whose values are linear in the cotangents.

A gradient need not round exactly as JAX's does, so constant factors are merged and divisions share
their reciprocals.
"""

from collections.abc import Iterable

from jaxsim.compiler.code import REAL, Code


def simplify_transpose(code: Code, cotangents: Iterable[int]) -> dict[int, int]:
    """Map each scalar that depends on the cotangents to an equivalent that costs no more."""
    linear, rewriter = code.dependents(cotangents), _Rewriter(code)
    simplified: dict[int, int] = {}
    for value_id in sorted(linear):
        op, type, old_operands, detail = code[value_id]
        operands = [simplified.get(operand, operand) for operand in old_operands]
        match op if type == REAL else None, [operand in linear for operand in old_operands]:
            case _, []:
                simplified[value_id] = value_id
            case "neg", _:
                simplified[value_id] = rewriter.scale(operands[0], -1.0)
            case "mul", [True, False] | [False, True] as is_linear:
                simplified[value_id] = rewriter.multiply(*operands[:: 1 if is_linear[0] else -1])
            case "div", [True, False]:
                reciprocal = rewriter.reciprocal(operands[1])
                simplified[value_id] = rewriter.multiply(operands[0], reciprocal)
            case "add", _:
                simplified[value_id] = rewriter.add(*operands)
            case _:
                simplified[value_id] = code.write(op, type, *operands, detail=detail)
    return simplified


class _Rewriter:
    def __init__(self, code: Code) -> None:
        self.code = code
        self._reciprocals = {
            scalar.operands[1]: value_id
            for value_id, scalar in enumerate(code.scalars)
            if scalar.op == "div" and code.value(scalar.operands[0]) == 1
        }

    def split(self, x: int) -> tuple[float, int]:
        """Return a constant and a value id whose product is ``x``."""
        op, _, operands, _ = self.code[x]
        if op == "neg":
            return -1.0, operands[0]
        if op == "mul" and (constant := self.code.value(operands[1])) is not None:
            return constant, operands[0]
        return 1.0, x

    def scale(self, x: int, factor: float) -> int:
        constant, rest = self.split(x)
        if constant * factor == -1:
            return self.code.write("neg", REAL, rest)
        return self.code.write("mul", REAL, rest, self.code.constant(REAL, constant * factor))

    def multiply(self, x: int, factor: int) -> int:
        """Multiply, and move any negation outwards, where a subtraction can absorb it for free."""
        if (constant := self.code.value(factor)) is not None:
            return self.scale(x, constant)
        factor, sign = self._split_sign(self._using_reciprocal(factor))
        x, other_sign = self._split_sign(x)
        return self.scale(self.code.write("mul", REAL, x, factor), sign * other_sign)

    def reciprocal(self, x: int) -> int:
        op, _, operands, value = self.code[x]
        if op == "constant" and value:
            return self.code.constant(REAL, 1 / value)
        if op == "mul" and operands[0] == operands[1]:
            return self.code.write("mul", REAL, *[self.reciprocal(operands[0])] * 2)
        return self._reciprocals.get(x) or self.code.write("reciprocal", REAL, x)

    def add(self, x: int, y: int) -> int:
        code, ((a, first), (b, second)) = self.code, map(self.split, (x, y))
        if first == second:
            return self.scale(first, a + b)
        if code[first].op == code[second].op == "select":
            # A select's transpose sends a cotangent to one of two branches, which meet again here.
            (mask, *branches), (other_mask, *others) = code[first].operands, code[second].operands
            if mask == other_mask and branches == others[::-1] and 0 in map(code.value, branches):
                is_first = code.value(branches[1]) == 0
                factors = (code.constant(REAL, c) for c in ((a, b) if is_first else (b, a)))
                factor = code.write("select", REAL, mask, *factors)
                return self.multiply(branches[not is_first], factor)
        if b == -1 or a == -1:
            return code.write("sub", REAL, *((x, second) if b == -1 else (y, first)))
        return code.write("add", REAL, x, y)

    def _split_sign(self, x: int) -> tuple[int, float]:
        return (self.code[x].operands[0], -1.0) if self.code[x].op == "neg" else (x, 1.0)

    def _using_reciprocal(self, factor: int) -> int:
        """Rewrite ``constant / x`` as a product with the shared reciprocal of ``x``.

        The derivatives of roots, quotients and powers have this form.
        """
        op, _, operands, _ = self.code[factor]
        if op != "div" or (constant := self.code.value(operands[0])) is None:
            return factor
        return self.scale(self.reciprocal(operands[1]), constant)
