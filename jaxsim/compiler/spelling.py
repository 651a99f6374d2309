"""How C writes the scalar operations that are operators, and numbers."""

SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%"}
SYMBOLS |= {"and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>"}
RELATIONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}


def c_number(value: float) -> str:
    return repr(float(value)).replace("inf", "INFINITY").replace("nan", "NAN")
