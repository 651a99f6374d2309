"""Scalar code as plain C99, with each value that is used once written where it is used."""

from collections import Counter
from collections.abc import Mapping, Sequence

from jaxsim.compiler.c_syntax import RELATIONS, SYMBOLS, c_number
from jaxsim.compiler.code import MASK, REAL, Code

C_TYPES = {REAL: "double", MASK: "int", "i32": "int32_t", "u32": "uint32_t", "i64": "int64_t"}
HELPERS = (  # NaN passes through the first two
    "static double at_least(double x, double low) { return x < low ? low : x; }",
    "static double at_most(double x, double high) { return x > high ? high : x; }",
    "static int32_t whole(double x) { return x > -2e9 && x < 2e9 ? (int32_t)x : 0; }",
)

_LONGEST_INLINE = 60  # characters
_LOGIC = {"and": "&&", "or": "||", "xor": "!="}


def c_statements(
    code: Code, places: Mapping[int, str], assignments: Sequence[tuple[str, int]]
) -> tuple[list[str], list[str]]:
    """Tables and statements. ``places`` says where each input is. An assignment is made as soon
    as its value is known, and that value then goes by its target's name."""
    needed = code.needed(number for _, number in assignments)
    uses = Counter(operand for number in needed for operand in code[number].operands)
    targets: dict[int, list[str]] = {}
    for target, number in assignments:
        targets.setdefault(number, []).append(target)
    text: dict[int, str] = {}
    tables: dict[tuple[str, tuple[float, ...]], str] = {}
    lines = []
    for number in needed:
        op, type, operands, detail = code[number]
        if op == "input":
            text[number] = places[number]
        elif op == "constant":
            literal = c_number(detail) if type == REAL else f"{int(detail)}{'u' * (type == 'u32')}"
            text[number] = f"({literal})" if literal.startswith("-") else literal
        elif op == "pick":
            table = tables.setdefault((type, detail), f"table{len(tables)}")
            text[number] = f"{table}[{_bare(text[operands[0]])}]"
        else:
            text[number] = _expression(
                op, type, code[operands[0]].type, [text[o] for o in operands]
            )
        for place, target in enumerate(targets.get(number, ())):
            lines.append(f"{target} = {_bare(text[number])};")
            text[number] = target if operands and place == 0 else text[number]
        is_short = uses[number] == 1 and len(text[number]) < _LONGEST_INLINE
        if operands and number not in targets and not is_short:
            lines.append(f"const {C_TYPES[type]} t{len(lines)} = {_bare(text[number])};")
            text[number] = f"t{len(lines) - 1}"
    declarations = [
        f"static const {C_TYPES[type]} {name}[] = "
        f"{{{', '.join(c_number(x) if type == REAL else str(x) for x in values)}}};"
        for (type, values), name in tables.items()
    ]
    return declarations, lines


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
            return f"whole({_bare(operands[0])})"
        case "convert":
            return f"(({C_TYPES[type]}){operands[0]})"
    return f"{op}({', '.join(map(_bare, operands))})"


def _bare(expression: str) -> str:
    return expression[1:-1] if expression.startswith("(") else expression
