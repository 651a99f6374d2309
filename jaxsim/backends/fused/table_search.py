"""Table look-ups that cache their interval between frames.

A table's key seldom leaves its interval from one frame to the next. A kernel therefore caches the
interval's ends and every value that it looked up there. It searches again only for an aircraft
whose key has left the interval.
"""

import math
from collections import defaultdict

from jaxsim.backends.fused.buffers import SlotArray
from jaxsim.backends.fused.statements import StatementWriter
from jaxsim.compiler.c_syntax import SYMBOLS


class IntervalCache:
    """The cached look-ups of one kernel, and the C functions that refresh them.

    ``keys_of`` maps the id of each cached scalar to the ids of the table keys that it depends on.
    """

    def __init__(
        self, writer: StatementWriter, varying: set[int], invariants: SlotArray, is_enabled: bool
    ) -> None:
        self._writer, self._code, self._invariants = writer, writer.code, invariants
        self.cached = SlotArray("cached")
        self.keys_of: dict[int, frozenset[int]] = {}
        self._read: set[int] = set()
        for value_id in sorted(varying) if is_enabled else ():
            op, type, operands, _ = self._code[value_id]
            varying_operands = [operand for operand in operands if operand in varying]
            is_lookup = op == "pick" or (type == "i32" and op in ("add", "mul"))
            if value_id in self._code.intervals:
                self.keys_of[value_id] = frozenset({self._code.intervals[value_id][0]})
            elif is_lookup and all(operand in self.keys_of for operand in varying_operands):
                self.keys_of[value_id] = frozenset().union(
                    *(self.keys_of[o] for o in varying_operands)
                )

    def read(self, value_id: int) -> str:
        """Return the C expression for a cached scalar, and note that it is used."""
        self._read.add(value_id)
        return self.cached.at(value_id, self._code[value_id].type)

    def check(self, key: int, value: str) -> str:
        """Return the statement that must run before any look-up that depends on ``key`` is read."""
        low, high = self._ends(key)
        is_inside = f"in_every_lane(between({value}, {low}, {high}))"
        return f"if (!{is_inside}) search{key}(invariants, cached, {value});"

    def functions(self) -> tuple[list[str], list[str]]:
        """Return the functions that ``check`` calls, and the statements that reset the cache."""
        by_key = defaultdict(list)
        for value_id in self._cached_ids():
            for key in self.keys_of[value_id]:
                by_key[key].append(value_id)
        lines, resets = [], []
        for key, ids in by_key.items():
            low, high = self._ends(key)
            lines += [
                f"SLOW_PATH void search{key}"
                "(const slot *invariants, slot *cached, const real x) {",
                f"  EACH_LANE if (!({low}[i] <= x[i] && x[i] < {high}[i])) {{",
                f"    {low}[i] = -INFINITY, {high}[i] = INFINITY;",
                *(f"    {self._statement(n, low, high)}" for n in ids),
                "  }",
                "}",
            ]
            resets.append(f"{low} = splat_real(INFINITY);")
            # An index must lie within its table even before the first search for its own key.
            resets += [
                f"{self.read(n)} = splat_i32(0);" for n in ids if self._code[n].type == "i32"
            ]
        return lines, resets

    def _cached_ids(self) -> list[int]:
        """Return the cached scalars that are read, and those that they are computed from."""
        ids, pending = set(), list(self._read)
        while pending:
            if (value_id := pending.pop()) in self.keys_of and value_id not in ids:
                ids.add(value_id)
                pending += () if value_id in self._code.intervals else self._code[value_id].operands
        return sorted(ids)

    def _ends(self, key: int) -> tuple[str, str]:
        return self.cached.at((key, "low")), self.cached.at((key, "high"))

    def _statement(self, value_id: int, low: str, high: str) -> str:
        op, type, operands, table = self._code[value_id]
        if value_id in self._code.intervals:
            breakpoints = self._code.intervals[value_id][1]
            edges = self._writer.table("scalar", (-math.inf, *breakpoints, math.inf))
            value = f"interval_of(x[i], {edges}, {len(breakpoints)}, &{low}, &{high}, i)"
        elif op == "pick":
            name = self._writer.table("scalar" if type == "real" else "int32_t", table)
            value = f"{name}[clamp_lane_index({self._lane(operands[0])}, {len(table)})]"
        else:
            value = f" {SYMBOLS[op]} ".join(map(self._lane, operands))
        return f"{self._lane(value_id)} = {value};"

    def _lane(self, value_id: int) -> str:
        """Return the C expression for a scalar in the vector lane ``i``."""
        if (value := self._code.value(value_id)) is not None:
            return str(value)
        slots = self.cached if value_id in self.keys_of else self._invariants
        return f"{slots.at(value_id, self._code[value_id].type)}[i]"
