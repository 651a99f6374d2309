"""Changes numbers in a file's own text, so that everything else keeps its bytes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from jaxsim.parsers.document import Document, Site

_TOKEN = re.compile(
    r"""<!--.*?--> | <\?.*?\?> | <!\[CDATA\[(?P<cdata>.*?)]]> | <!(?:[^>\["']|"[^"]*"|'[^']*')*[>\[]
    | (?P<end></[^>]*>) | (?P<start><(?:[^>"']|"[^"]*"|'[^']*')*>) | (?P<text>[^<]+)""",
    re.DOTALL | re.VERBOSE,
)
_ATTRIBUTE = re.compile(r"""\s([^\s=]+)\s*=\s*(?:"([^"]*)"|'([^']*)')""")

# Markup and numbers are ASCII, so Latin-1 carries every narrow encoding through byte for byte.
_WIDE_CODECS = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}

_Splice = tuple[int, int, str]


@dataclass(frozen=True)
class Edit:
    site: Site
    value: float
    is_as_written: bool = False  # the file has this value already, in its own spelling


class SetText(Edit):
    pass


class SetValueAttribute(Edit):
    pass


@dataclass(frozen=True, kw_only=True)
class AddChild(Edit):
    tag: str


def apply_edits(document: Document, edits: Sequence[Edit]) -> bytes:
    if not edits:
        return document.content
    codec = _WIDE_CODECS.get(document.content[:2], "latin-1")
    text = document.content.decode(codec)
    tokens = list(_TOKEN.finditer(text))
    starts = [index for index, token in enumerate(tokens) if token["start"]]
    splices: list[_Splice] = []
    for edit in edits:
        index, number = starts[edit.site.ordinal], repr(edit.value)
        tag = tokens[index]
        match edit:
            case SetText():
                splices += _set_text(tokens, index, number)
            case SetValueAttribute():
                splices.append(_set_value_attribute(tag, number))
            case AddChild():
                splices.append((tag.end(), tag.end(), f"<{edit.tag}>{number}</{edit.tag}>"))
    for start, end, new in sorted(splices, reverse=True):
        text = text[:start] + new + text[end:]
    return text.encode(codec)


def _set_text(tokens: list[re.Match[str]], index: int, number: str) -> list[_Splice]:
    """The number replaces the first word; comments may have cut the old one in several."""
    splices: list[_Splice] = []
    depth = 1
    while depth:
        index += 1
        token = tokens[index]
        depth += bool(token["start"] and not token[0].endswith("/>")) - bool(token["end"])
        if depth == 1 and token.lastgroup in ("text", "cdata"):
            for word in re.compile(r"\S+").finditer(token.string, *token.span(token.lastgroup)):
                splices.append((*word.span(), "" if splices else number))
    return splices


def _set_value_attribute(tag: re.Match[str], number: str) -> _Splice:
    for attribute in _ATTRIBUTE.finditer(tag.string, *tag.span()):
        if attribute[1] == "value":
            start, end = attribute.span(2 if attribute[2] is not None else 3)
            old = tag.string[start:end]
            return start, end, old.replace(old.strip(), number, 1)
    return tag.end() - 1, tag.end() - 1, f' value="{number}"'
