"""Translation of scalar code into C statements, which use the runtime headers' functions."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from jaxsim.compiler.c_syntax import RELATIONS, SYMBOLS, c_number
from jaxsim.compiler.code import MASK, REAL, Code

_TABLE_BYTES = 64  # tables are padded to this, so that a vector load never runs past one
_ROW_WIDTH = 4  # tables that one load can read from
_SHORT_TABLE = 8  # entries; a table of this size or less is never interleaved

Namer = Callable[[int], str]  # returns the C expression for a value id


class StatementWriter:
    """A writer of C statements and of the tables that they use.

    Only numbers and generated names reach the source, never text from a model's files. With
    ``interleaves``, tables that share an index are stored row by row, for a target that loads a row
    faster than it gathers separate values.
    """

    def __init__(self, code: Code, interleaves: bool) -> None:
        self.code, self.interleaves = code, interleaves
        self._tables: dict[tuple[str, tuple[float, ...]], str] = {}

    def constant(self, value_id: int) -> str:
        _, type, _, value = self.code[value_id]
        macro = "K" if type == REAL and value else f"splat_{type}"
        return f"{macro}({self._literal(type, value)})"

    def statements(
        self, ids: Sequence[int], name: Namer, inputs: Mapping[int, str]
    ) -> Iterator[list[str]]:
        """Yield the lines that declare each scalar. ``name`` gives an operand's C expression."""
        angles, rows = set(), self._rows(ids)
        for value_id in ids:
            lines, (op, type, operands, _) = [], self.code[value_id]
            if op in ("sin", "cos") and operands not in angles:
                angles.add(operands)
                lines.append(f"const angle a{operands[0]} = angle_of({name(operands[0])});")
            if row := rows.get(value_id):
                if value_id == row[0]:
                    lines.append(f"const row r{value_id} = {self._pick_row(row, name)};")
                value = f"r{row[0]}.at[{row.index(value_id)}]"
            else:
                value = inputs[value_id] if op == "input" else self._expression(value_id, name)
            yield [*lines, f"const {type} v{value_id} = {value};"]

    def table(self, element: str, values: tuple[float, ...]) -> str:
        return self._tables.setdefault((element, values), f"table{len(self._tables)}")

    def tables(self) -> list[str]:
        """Return the C definitions of the tables that have been used so far."""
        lines = []
        for (element, values), name in self._tables.items():
            size = {"byte": 1, "int32_t": 4, "scalar": self.code.real.itemsize}[element]
            padded = -(-len(values) * size // _TABLE_BYTES) * _TABLE_BYTES // size
            type = REAL if element == "scalar" else "i32"
            items = ", ".join(self._literal(type, value) for value in values)
            lines.append(f"TABLE {element} {name}[{padded}] = {{{items}}};")
        return lines

    def _rows(self, ids: Sequence[int]) -> dict[int, list[int]]:
        """Map each interleaved look-up to all the look-ups that share its row."""
        by_index = defaultdict(list)
        for value_id in ids if self.interleaves else ():
            op, type, operands, table = self.code[value_id]
            if op == "pick" and type == REAL and len(table) > _SHORT_TABLE:
                by_index[operands].append(value_id)
        rows = (
            picks[i : i + _ROW_WIDTH]
            for picks in by_index.values()
            for i in range(0, len(picks), _ROW_WIDTH)
        )
        return {
            value_id: row
            for row in rows
            if len(row) > 1 or self._is_long(row[0])
            for value_id in row
        }

    def _is_long(self, pick: int) -> bool:
        return len(self.code[pick].detail) > 2 * _SHORT_TABLE

    def _pick_row(self, picks: list[int], name: Namer) -> str:
        columns = [self.code[pick].detail for pick in picks] + [(0.0,)] * (_ROW_WIDTH - len(picks))
        rows = range(max(map(len, columns)))  # a shorter table repeats its last entry
        values = tuple(column[min(row, len(column) - 1)] for row in rows for column in columns)
        index = self._index(self.code[picks[0]].operands[0], len(rows), name)
        return f"pick_row({self.table('scalar', values)}, {index})"

    def _index(self, value_id: int, size: int, name: Namer) -> str:
        """Return the C expression for an index, clamped unless it is provably within its table."""
        low, high = self.code.bounds(value_id)
        index = name(value_id)
        return index if 0 <= low <= high < size else f"clamp_index({index}, {size})"

    def _expression(self, value_id: int, name: Namer) -> str:
        op, type, operands, detail = self.code[value_id]
        names = [name(operand) for operand in operands]
        if op in SYMBOLS and (op, type) != ("div", REAL):
            return f"{names[0]} {SYMBOLS[op]} {names[1]}"
        if op in RELATIONS:
            return f"to_mask({names[0]} {RELATIONS[op]} {names[1]})"
        match op:
            case "neg":
                return f"-{names[0]}"
            case "not":
                return f"mask_not({names[0]})" if type == MASK else f"~{names[0]}"
            case "select" if type == "i32" and list(map(self.code.value, operands[1:])) == [1, 0]:
                return f"mask_to_i32({names[0]})"
            case "select":
                return f"select_{type}({', '.join(names)})"
            case "convert" if self.code[operands[0]].type == REAL:
                return f"truncated_{type}({names[0]})"
            case "convert":
                return f"convert({names[0]}, {type})"
            case "sin" | "cos":
                return f"a{operands[0]}.{op}"
            case "pick":
                fits_bytes = type != REAL and 0 <= min(detail) <= max(detail) < 256
                element = "scalar" if type == REAL else "byte" if fits_bytes else "int32_t"
                index = self._index(operands[0], len(detail), name)
                return f"pick_{element}({self.table(element, detail)}, {len(detail)}, {index})"
        return f"real_{op}({', '.join(names)})"

    def _literal(self, type: str, value: float) -> str:
        if type != REAL:
            return f"{int(value)}{'LL' if type == 'i64' else 'u' if type == 'u32' else ''}"
        return c_number(value) + (
            "f" if self.code.real.itemsize == 4 and math.isfinite(value) else ""
        )
