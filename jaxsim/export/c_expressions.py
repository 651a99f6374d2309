"""Translation of scalar code to plain C99. A value that is used once is inlined."""

from collections import Counter
from collections.abc import Mapping, Sequence

from jaxsim.compiler.c_syntax import RELATIONS, SYMBOLS, c_number
from jaxsim.compiler.code import MASK, REAL, Code
from jaxsim.export.c_text import folded

C_TYPES = {REAL: "double", MASK: "int", "i32": "int32_t", "u32": "uint32_t", "i64": "int64_t"}
_HELPERS = (  # NaN passes through the first two
    "static double at_least(double x, double low) { return x < low ? low : x; }",
    "static double at_most(double x, double high) { return x > high ? high : x; }",
    "static int32_t whole(double x) { return x > -2e9 && x < 2e9 ? (int32_t)x : 0; }",
    "static int32_t within(int32_t i, int32_t last) { return i < 0 ? 0 : i > last ? last : i; }",
    """static void multiply(int rows, int columns, int inner, const double *a, const double *b,
                     double *product) { /* a times the transpose of b */
  for (int row = 0; row < rows; row++)
    for (int column = 0; column < columns; column++) {
      double sum = 0.0;
      for (int i = 0; i < inner; i++) sum += a[row * inner + i] * b[column * inner + i];
      product[row * columns + column] = sum;
    }
}""",
)

_MAX_INLINE_LENGTH = 60  # characters
_LOGIC = {"and": "&&", "or": "||", "xor": "!="}


def c_statements(
    code: Code, input_expressions: Mapping[int, str], assignments: Sequence[tuple[str, int]]
) -> tuple[list[str], list[str]]:
    """Return the table declarations and the statements that make ``assignments``.

    ``input_expressions`` gives the C expression of each input. An assignment is made as soon as its
    value is known, and later statements refer to that value by the assignment's target.
    """
    needed = code.needed(value_id for _, value_id in assignments)
    uses = Counter(operand for value_id in needed for operand in code[value_id].operands)
    targets: dict[int, list[str]] = {}
    for target, value_id in assignments:
        targets.setdefault(value_id, []).append(target)
    text: dict[int, str] = {}
    tables: dict[tuple[str, tuple[float, ...]], str] = {}
    lines: list[str] = []
    for value_id in needed:
        op, type, operands, detail = code[value_id]
        if op == "input":
            text[value_id] = input_expressions[value_id]
        elif op == "constant":
            literal = c_literal(type, detail)
            text[value_id] = f"({literal})" if literal.startswith("-") else literal
        elif op == "pick":
            table = tables.setdefault((type, detail), f"table{len(tables)}")
            index, (low, high) = _without_parentheses(text[operands[0]]), code.bounds(operands[0])
            is_inside = low >= 0 and high < len(detail)
            index = index if is_inside else f"within({index}, {len(detail) - 1})"
            text[value_id] = f"{table}[{index}]"
        elif op == "array" and not operands:
            text[value_id] = tables.setdefault((type, detail), f"weights{len(tables)}")
        elif op in ("array", "product"):
            text[value_id] = f"t{len(lines)}"
            lines += _array_statements(text[value_id], [text[o] for o in operands], detail)
            continue
        elif op == "element":
            text[value_id] = f"{text[operands[0]]}[{detail}]"
        else:
            text[value_id] = _expression(
                op, type, code[operands[0]].type, [text[o] for o in operands]
            )
        for number, target in enumerate(targets.get(value_id, ())):
            lines.append(f"{target} = {_without_parentheses(text[value_id])};")
            text[value_id] = target if operands and number == 0 else text[value_id]
        is_short = op == "element" or (
            uses[value_id] == 1 and len(text[value_id]) < _MAX_INLINE_LENGTH
        )
        if operands and value_id not in targets and not is_short:
            lines.append(
                f"const {C_TYPES[type]} t{len(lines)} = {_without_parentheses(text[value_id])};"
            )
            text[value_id] = f"t{len(lines) - 1}"
    declarations = [
        f"static const {C_TYPES[type]} {name}[] = "
        f"{{{', '.join(c_number(x) if type == REAL else str(x) for x in values)}}};"
        for (type, values), name in tables.items()
    ]
    return declarations, lines


def c_literal(type: str, value: float) -> str:
    """Return a constant of one of the code's types."""
    return c_number(value) if type == REAL else f"{int(value)}{'u' * (type == 'u32')}"


def definitions(tables: Sequence[str], statements: Sequence[str]) -> list[str]:
    """Return what must stand above ``statements``: their tables, and the helpers that they call."""
    text = "".join(statements)
    called = (x for x in _HELPERS if f"{x.partition('(')[0].split()[-1]}(" in text)
    return [f"{each}\n" for each in (*(folded(table, "") for table in tables), *called)]


def _array_statements(name: str, operands: list[str], sizes: tuple[int, ...] | None) -> list[str]:
    """Declare an array of the operands or, given its ``sizes``, of their matrix product."""
    if not sizes:
        return [f"const double {name}[] = {{{', '.join(map(_without_parentheses, operands))}}};"]
    arguments = ", ".join([*map(str, sizes), *operands, name])
    return [f"double {name}[{sizes[0] * sizes[1]}];", f"multiply({arguments});"]


def _expression(op: str, type: str, operand_type: str, operands: list[str]) -> str:
    symbols = SYMBOLS | RELATIONS | (_LOGIC if type == MASK else {})
    if op in symbols:
        return f"({operands[0]} {symbols[op]} {operands[1]})"
    match op:
        case "neg":
            return f"(-{operands[0]})"
        case "not":
            return f"({'!' if type == MASK else '~'}{operands[0]})"
        case "select":
            return "({} ? {} : {})".format(*operands)
        case "convert" if operand_type == REAL:
            return f"whole({_without_parentheses(operands[0])})"
        case "convert":
            return f"(({C_TYPES[type]}){operands[0]})"
    return f"{op}({', '.join(map(_without_parentheses, operands))})"


def _without_parentheses(expression: str) -> str:
    return expression[1:-1] if expression.startswith("(") else expression
