"""Cuts a long kernel into short functions: a C compiler's time grows as the square of one's length.

What one piece declares and another uses becomes a field of a struct that they share.
"""

import re
from collections import defaultdict
from itertools import groupby

_LINES = 150  # in a piece
_VARIABLE = re.compile(r"\b(?:[var]|next|total)\d[\d_]*\b")
_DECLARATION = re.compile(rf"(?:const )?(\w+) ({_VARIABLE.pattern}) = ")
_RECALL = re.compile(rf"recall\(.*, (\w+), ({_VARIABLE.pattern})\);")
_COUNTERS = ("k", "first", "b", "sample")


def in_pieces(body: list[str]) -> tuple[list[str], list[str]]:
    """The functions, and the body that calls them."""
    parts: list[tuple[bool, list[str]]] = []
    for is_simple, group in groupby((line.strip() for line in body), _is_simple):
        lines = list(group)
        parts += [(is_simple, lines[i : i + _LINES]) for i in range(0, len(lines), _LINES)]
    users, types = defaultdict(set), {}
    for place, (_, lines) in enumerate(parts):
        for line in lines:
            for name in _VARIABLE.findall(line):
                users[name].add(place)
            if declared := _DECLARATION.match(line) or _RECALL.match(line):
                types[declared[2]] = declared[1]
    shared = {name: types[name] for name, places in users.items() if len(places) > 1}

    def rewritten(line: str) -> str:
        if (declared := _DECLARATION.match(line)) and declared[2] in shared:
            line = line[declared.start(2) :]
        elif (declared := _RECALL.match(line)) and declared[2] in shared:
            line = f"{{ {line.replace(declared[2], 'x')} {declared[2]} = x; }}"
        return _VARIABLE.sub(lambda name: "s->" * (name[0] in shared) + name[0], line)

    fields = (f"  {type} {name};" for name, type in shared.items())
    functions = ["typedef struct {", *fields, "} shared_t;"]
    calls = ["SHARED(shared_t) shared;", "shared_t *const s = &shared;"]
    for place, (is_simple, lines) in enumerate(parts):
        text = "\n  ".join(map(rewritten, lines))
        if not is_simple:
            calls.append(text)
            continue
        counters = [name for name in _COUNTERS if re.search(rf"\b{name}\b", text)]
        parameters = "".join(f", const int64_t {name}" for name in counters)
        functions.append(
            f"PIECE void piece{place}(shared_t *__restrict__ s, const job_t *job, "
            f"const int64_t lane, const tape_t tape{parameters}) {{\n  {text}\n}}"
        )
        calls.append(f"piece{place}({', '.join(['s', 'job', 'lane', 'tape', *counters])});")
    return functions, calls


def _is_simple(line: str) -> bool:
    """It works on values, and leaves the loops and their counters alone."""
    return line.endswith(";") and bool(_VARIABLE.search(line) or line.startswith("store("))
