"""The C syntax for operators and floating-point literals."""

SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%"}
SYMBOLS |= {"and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>"}
RELATIONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}


def c_number(value: float) -> str:
    return repr(float(value)).replace("inf", "INFINITY").replace("nan", "NAN")
