"""Scalar code as C statements, in the words that every target's runtime header defines."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from jaxsim.compiler.code import MASK, REAL, Code
from jaxsim.compiler.spelling import RELATIONS, SYMBOLS, c_number

_TABLE_BYTES = 64  # tables are padded to this, so that a vector load never runs past one
_ROW = 4  # tables that one load can serve
_SHORT_TABLE = 8

Namer = Callable[[int], str]


class Writer:
    """Only numbers and our own names reach the text: nothing that a model's files hold.

    With ``interleaves``, tables that share an index are stored row by row, for a target that loads
    a row faster than it gathers a value.
    """

    def __init__(self, code: Code, interleaves: bool) -> None:
        self.code, self.interleaves = code, interleaves
        self._tables: dict[tuple[str, tuple[float, ...]], str] = {}

    def constant(self, number: int) -> str:
        _, type, _, value = self.code[number]
        word = "K" if type == REAL and value else f"splat_{type}"
        return f"{word}({self._literal(type, value)})"

    def statements(
        self, numbers: Sequence[int], name: Namer, inputs: Mapping[int, str]
    ) -> Iterator[list[str]]:
        """For each scalar, the lines that declare it. ``name`` spells an operand."""
        angles, rows = set(), self._rows(numbers)
        for number in numbers:
            lines, (op, type, operands, _) = [], self.code[number]
            if op in ("sin", "cos") and operands not in angles:
                angles.add(operands)
                lines.append(f"const angle a{operands[0]} = angle_of({name(operands[0])});")
            if row := rows.get(number):
                if number == row[0]:
                    lines.append(f"const row r{number} = {self._pick_row(row, name)};")
                value = f"r{row[0]}.at[{row.index(number)}]"
            else:
                value = inputs[number] if op == "input" else self._expression(number, name)
            yield [*lines, f"const {type} v{number} = {value};"]

    def table(self, element: str, values: tuple[float, ...]) -> str:
        return self._tables.setdefault((element, values), f"table{len(self._tables)}")

    def tables(self) -> list[str]:
        """Those that the statements so far have used."""
        lines = []
        for (element, values), name in self._tables.items():
            size = {"byte": 1, "int32_t": 4, "scalar": self.code.real.itemsize}[element]
            padded = -(-len(values) * size // _TABLE_BYTES) * _TABLE_BYTES // size
            type = REAL if element == "scalar" else "i32"
            items = ", ".join(self._literal(type, value) for value in values)
            lines.append(f"TABLE {element} {name}[{padded}] = {{{items}}};")
        return lines

    def _rows(self, numbers: Sequence[int]) -> dict[int, list[int]]:
        """For each look-up that is part of a row, the look-ups of that row."""
        by_index = defaultdict(list)
        for number in numbers if self.interleaves else ():
            op, type, operands, table = self.code[number]
            if op == "pick" and type == REAL and len(table) > _SHORT_TABLE:
                by_index[operands].append(number)
        rows = (
            picks[i : i + _ROW] for picks in by_index.values() for i in range(0, len(picks), _ROW)
        )
        return {
            number: row for row in rows if len(row) > 1 or self._is_long(row[0]) for number in row
        }

    def _is_long(self, pick: int) -> bool:
        return len(self.code[pick].detail) > 2 * _SHORT_TABLE

    def _pick_row(self, picks: list[int], name: Namer) -> str:
        columns = [self.code[pick].detail for pick in picks] + [(0.0,)] * (_ROW - len(picks))
        rows = range(max(map(len, columns)))  # a shorter table is held at its end
        values = tuple(column[min(row, len(column) - 1)] for row in rows for column in columns)
        index = self._index(self.code[picks[0]].operands[0], len(rows), name)
        return f"pick_row({self.table('scalar', values)}, {index})"

    def _index(self, number: int, size: int, name: Namer) -> str:
        """Held within its table, unless it is sure to be there."""
        low, high = self.code.bounds(number)
        return name(number) if 0 <= low <= high < size else f"within({name(number)}, {size})"

    def _expression(self, number: int, name: Namer) -> str:
        op, type, operands, detail = self.code[number]
        names = [name(operand) for operand in operands]
        if op in SYMBOLS and (op, type) != ("div", REAL):
            return f"{names[0]} {SYMBOLS[op]} {names[1]}"
        if op in RELATIONS:
            return f"to_mask({names[0]} {RELATIONS[op]} {names[1]})"
        match op:
            case "neg":
                return f"-{names[0]}"
            case "not":
                return f"negated({names[0]})" if type == MASK else f"~{names[0]}"
            case "select" if type == "i32" and list(map(self.code.value, operands[1:])) == [1, 0]:
                return f"counted({names[0]})"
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
