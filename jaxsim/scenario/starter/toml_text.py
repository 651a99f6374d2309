"""Writes TOML, in which no name or path can break out of its string or its comment."""

import re
import textwrap
from collections.abc import Mapping
from typing import Any

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_WIDTH = 100


def value(item: Any) -> str:
    """Return a string, a flag, a number, a list or a table as a TOML value on one line."""
    if isinstance(item, str):
        return '"' + _escaped(item.replace("\\", "\\\\").replace('"', '\\"')) + '"'
    if isinstance(item, bool):
        return str(item).lower()
    if isinstance(item, Mapping):
        return "{ " + ", ".join(entry(key, each) for key, each in item.items()) + " }"
    if isinstance(item, list | tuple):
        return "[" + ", ".join(map(value, item)) + "]"
    return f"{item + 0.0:.6g}"


def entry(key: str, item: Any, note: str = "") -> str:
    """Return ``key = item``, with the note as a comment after it."""
    shown = key if re.fullmatch(r"[a-z_]+", key) else value(key)
    return noted(f"{shown} = {value(item)}", note)


def noted(line: str, note: str) -> str:
    return f"{line}  # {_escaped(note)}" if note else line


def comment(text: str) -> list[str]:
    """Return the text as comment lines. Names are never split, so they can be copied."""
    wrapper = textwrap.TextWrapper(_WIDTH - 2, break_long_words=False, break_on_hyphens=False)
    return [f"# {line}" for part in text.split("\n") for line in wrapper.wrap(_escaped(part))]


def _escaped(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
