"""Pieces of C text. A user's text reaches the C only through ``identifier`` or ``sanitised``."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from string import Template

from jaxsim.core.slots import display_name

# Names that C may reserve: any with no underscore, as most keywords are; any that doesn't begin
# with a lower-case letter, as most macros don't; and the few exceptions.
_RESERVED = re.compile(r"[^_]*|[^a-z].*|math_errhandling|static_assert|thread_local|typeof_unqual")


def field_names(names: Iterable[str]) -> dict[str, str]:
    """Return a unique, unreserved C field name for each property."""
    fields: dict[str, str] = {}
    taken = set()
    for name in names:
        field = identifier(display_name(name))
        field = f"p_{field}" if _RESERVED.fullmatch(field) else field
        while field in taken:
            field += "_"
        fields[name] = field
        taken.add(field)
    return fields


def identifier(text: str) -> str:
    """Reduce text to letters, digits and single underscores."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")


def sanitised(text: str) -> str:
    """Replace each character that is unsafe in a C comment or string with an underscore."""
    return re.sub(r"[^A-Za-z0-9_./\[\]# -]", "_", text)


def struct_lines(name: str, members: Iterable[tuple[str, str]]) -> list[str]:
    """Declare a struct. Each member is a declaration, and the user's name for it."""
    lines = [f"  {member}; /* {sanitised(display_name(label))} */" for member, label in members]
    return ["typedef struct {", *(lines or ["  char none;"]), f"}} {name};", ""]


def function_lines(signature: str, body: Sequence[str]) -> list[str]:
    """Define a function, with one statement of ``body`` on each line."""
    return [f"{signature} {{", *map(folded, body), "}\n"]


def folded(line: str, indent: str = "  ") -> str:
    """Indent a statement, and break it into lines of at most 100 characters."""
    return textwrap.fill(
        line,
        100,
        initial_indent=indent,
        subsequent_indent=indent + "    ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def from_template(name: str, **texts: object) -> str:
    """Fill in the template ``name.in``, which lies beside this file."""
    path = Path(__file__).with_name(f"{name}.in")
    return Template(path.read_text(encoding="utf-8")).substitute(texts)
