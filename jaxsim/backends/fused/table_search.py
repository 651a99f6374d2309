"""Table look-ups that remember their interval.

From one frame to the next, a key seldom leaves its interval. So a kernel keeps the interval's ends
and all that it looked up there, and searches again only for an aircraft whose key is outside.
"""

import math
from collections import defaultdict

from jaxsim.backends.fused.buffers import Area
from jaxsim.backends.fused.statements import Writer
from jaxsim.compiler.spelling import SYMBOLS


class Searches:
    """``keys_of`` gives, for each scalar that is remembered, the scalars that were searched for."""

    def __init__(self, writer: Writer, varying: set[int], fixed: Area, is_used: bool) -> None:
        self._writer, self._code, self._fixed = writer, writer.code, fixed
        self.kept = Area("kept")
        self.keys_of: dict[int, frozenset[int]] = {}
        self._read: set[int] = set()
        for number in sorted(varying) if is_used else ():
            op, type, operands, _ = self._code[number]
            moving = [operand for operand in operands if operand in varying]
            is_index_work = op == "pick" or (type == "i32" and op in ("add", "mul"))
            if number in self._code.intervals:
                self.keys_of[number] = frozenset({self._code.intervals[number][0]})
            elif is_index_work and all(operand in self.keys_of for operand in moving):
                self.keys_of[number] = frozenset().union(*(self.keys_of[o] for o in moving))

    def read(self, number: int) -> str:
        self._read.add(number)
        return self.kept.at(number, self._code[number].type)

    def check(self, key: int, value: str) -> str:
        """The statement that must come before any look-up by ``key`` is read."""
        low, high = self._ends(key)
        is_inside = f"in_every_lane(between({value}, {low}, {high}))"
        return f"if (!{is_inside}) search{key}(fixed, kept, {value});"

    def functions(self) -> tuple[list[str], list[str]]:
        """Returns the functions that ``check`` calls, and the statements that start them afresh."""
        by_key = defaultdict(list)
        for number in self._remembered():
            for key in self.keys_of[number]:
                by_key[key].append(number)
        lines, resets = [], []
        for key, numbers in by_key.items():
            low, high = self._ends(key)
            lines += [
                f"RARE void search{key}(const slot *fixed, slot *kept, const real x) {{",
                f"  EACH_LANE if (!({low}[i] <= x[i] && x[i] < {high}[i])) {{",
                f"    {low}[i] = -INFINITY, {high}[i] = INFINITY;",
                *(f"    {self._statement(n, low, high)}" for n in numbers),
                "  }",
                "}",
            ]
            resets.append(f"{low} = splat_real(INFINITY);")
            # Until its own key is searched for, an index must still lie within its table.
            resets += [
                f"{self.read(n)} = splat_i32(0);" for n in numbers if self._code[n].type == "i32"
            ]
        return lines, resets

    def _remembered(self) -> list[int]:
        found, pending = set(), list(self._read)
        while pending:
            if (number := pending.pop()) in self.keys_of and number not in found:
                found.add(number)
                pending += () if number in self._code.intervals else self._code[number].operands
        return sorted(found)

    def _ends(self, key: int) -> tuple[str, str]:
        return self.kept.at((key, "low")), self.kept.at((key, "high"))

    def _statement(self, number: int, low: str, high: str) -> str:
        op, type, operands, table = self._code[number]
        if number in self._code.intervals:
            keys = self._code.intervals[number][1]
            edges = self._writer.table("scalar", (-math.inf, *keys, math.inf))
            value = f"interval_of(x[i], {edges}, {len(keys)}, &{low}, &{high}, i)"
        elif op == "pick":
            name = self._writer.table("scalar" if type == "real" else "int32_t", table)
            value = f"{name}[held_within({self._lane(operands[0])}, {len(table)})]"
        else:
            value = f" {SYMBOLS[op]} ".join(map(self._lane, operands))
        return f"{self._lane(number)} = {value};"

    def _lane(self, number: int) -> str:
        if (value := self._code.value(number)) is not None:
            return str(value)
        area = self.kept if number in self.keys_of else self._fixed
        return f"{area.at(number, self._code[number].type)}[i]"
