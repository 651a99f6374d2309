"""Shortens a step's transpose, whose values are linear in the cotangents.

A gradient needn't round as JAX's does, so constants merge and divisions share their reciprocals.
"""

from collections.abc import Iterable

from jaxsim.compiler.code import REAL, Code


def simplify_transpose(code: Code, cotangents: Iterable[int]) -> dict[int, int]:
    """For each scalar that depends on the cotangents, returns one that is equal and no dearer."""
    linear, rewriter = code.dependents(cotangents), _Rewriter(code)
    new: dict[int, int] = {}
    for number in sorted(linear):
        op, type, old, detail = code[number]
        operands = [new.get(operand, operand) for operand in old]
        match op if type == REAL else None, [operand in linear for operand in old]:
            case _, []:
                new[number] = number
            case "neg", _:
                new[number] = rewriter.scale(operands[0], -1.0)
            case "mul", [True, False] | [False, True] as which:
                new[number] = rewriter.multiply(*operands[:: 1 if which[0] else -1])
            case "div", [True, False]:
                new[number] = rewriter.multiply(operands[0], rewriter.reciprocal(operands[1]))
            case "add", _:
                new[number] = rewriter.add(*operands)
            case _:
                new[number] = code.write(op, type, *operands, detail=detail)
    return new


class _Rewriter:
    def __init__(self, code: Code) -> None:
        self.code = code
        self._reciprocals = {
            scalar.operands[1]: number
            for number, scalar in enumerate(code.scalars)
            if scalar.op == "div" and code.value(scalar.operands[0]) == 1
        }

    def split(self, x: int) -> tuple[float, int]:
        """x as a constant times another scalar."""
        op, _, operands, _ = self.code[x]
        if op == "neg":
            return -1.0, operands[0]
        if op == "mul" and (constant := self.code.value(operands[1])) is not None:
            return constant, operands[0]
        return 1.0, x

    def scale(self, x: int, by: float) -> int:
        constant, rest = self.split(x)
        if constant * by == -1:
            return self.code.write("neg", REAL, rest)
        return self.code.write("mul", REAL, rest, self.code.constant(REAL, constant * by))

    def multiply(self, x: int, factor: int) -> int:
        """Signs move outwards, where a subtraction takes them for nothing."""
        if (constant := self.code.value(factor)) is not None:
            return self.scale(x, constant)
        factor, sign = self._unsigned(self._by_reciprocals(factor))
        x, other_sign = self._unsigned(x)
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
            (mask, *arms), (other_mask, *other_arms) = code[first].operands, code[second].operands
            if mask == other_mask and arms == other_arms[::-1] and 0 in map(code.value, arms):
                is_first = code.value(arms[1]) == 0
                factors = (code.constant(REAL, c) for c in ((a, b) if is_first else (b, a)))
                return self.multiply(arms[not is_first], code.write("select", REAL, mask, *factors))
        if b == -1 or a == -1:
            return code.write("sub", REAL, *((x, second) if b == -1 else (y, first)))
        return code.write("add", REAL, x, y)

    def _unsigned(self, x: int) -> tuple[int, float]:
        return (self.code[x].operands[0], -1.0) if self.code[x].op == "neg" else (x, 1.0)

    def _by_reciprocals(self, factor: int) -> int:
        """The derivatives of roots, quotients and powers are constants over something."""
        op, _, operands, _ = self.code[factor]
        if op != "div" or (constant := self.code.value(operands[0])) is None:
            return factor
        return self.scale(self.reciprocal(operands[1]), constant)
