"""Edits to numbers in a file's original text, which leave every other byte unchanged."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jaxsim.parsers.document import Document, Site
from jaxsim.parsers.errors import ModelError, Source
from jaxsim.parsers.names import to_number

_TOKEN = re.compile(
    r"""<!--.*?--> | <\?.*?\?> | <!\[CDATA\[(?P<cdata>.*?)]]> | <!(?:[^>\["']|"[^"]*"|'[^']*')*[>\[]
    | (?P<end></[^>]*>) | (?P<start><(?:[^>"']|"[^"]*"|'[^']*')*>) | (?P<text>[^<]+)""",
    re.DOTALL | re.VERBOSE,
)
_PIECE = re.compile(r"(?P<word>\S+)|\s+")
_ATTRIBUTE = re.compile(r"""\s([^\s=]+)\s*=\s*(?:"([^"]*)"|'([^']*)')""")

# Only UTF-16 needs its own codec. Markup and numbers are ASCII, so decoding as Latin-1 preserves
# every ASCII-compatible encoding byte for byte.
_WIDE_CODECS = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}

_Splice = tuple[int, int, str]  # start offset, end offset and replacement text


@dataclass(frozen=True)
class Edit:
    site: Site
    value: float
    is_as_written: bool = False  # whether the file has this value already, so its text is kept


class SetNumber(Edit):
    pass


class Multiply(Edit):
    """An edit that wraps an operand in a ``<product>`` with the value."""


@dataclass(frozen=True, kw_only=True)
class AddChild(Edit):
    tag: str


def apply_edits(document: Document, edits: Sequence[Edit]) -> bytes:
    """Return the document's content with the edits applied."""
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
            case SetNumber() if edit.site.in_attribute:
                splices.append(_set_value_attribute(tag, number))
            case SetNumber():
                splices += _set_text(tokens, index, edit.site, number)
            case Multiply():
                end = [tag, *(token for token, _ in _tokens_within(tokens, index))][-1].end()
                splices.append((tag.start(), tag.start(), f"<product><value>{number}</value>"))
                splices.append((end, end, "</product>"))
            case AddChild():
                splices.append((tag.end(), tag.end(), f"<{edit.tag}>{number}</{edit.tag}>"))
    for start, end, new in sorted(splices, reverse=True):
        text = text[:start] + new + text[end:]
    return text.encode(codec)


def _tokens_within(tokens: list[re.Match[str]], index: int) -> Iterator[tuple[re.Match[str], int]]:
    """Yield each token after the start tag at ``index``, through its end tag, with its depth."""
    depth = int(not tokens[index][0].endswith("/>"))
    while depth:
        index += 1
        token = tokens[index]
        depth += bool(token["start"] and not token[0].endswith("/>")) - bool(token["end"])
        yield token, depth


def _set_text(tokens: list[re.Match[str]], index: int, site: Site, number: str) -> list[_Splice]:
    """Return the splices that replace a number in an element's text.

    XML comments may split the old number into pieces. The new number replaces the first piece, and
    the other pieces are deleted.
    """
    words: list[list[re.Match[str]]] = []
    in_word = False  # whether the text so far ends inside a word
    for token, depth in _tokens_within(tokens, index):
        if depth == 1 and token.lastgroup in ("text", "cdata"):
            for piece in _PIECE.finditer(token.string, *token.span(token.lastgroup)):
                if piece["word"]:
                    words += [] if in_word else [[]]
                    words[-1].append(piece)
                in_word = bool(piece["word"])
        elif token["start"] or token["end"]:
            in_word = False
    if site.word is None:
        pieces = [piece for word in words for piece in word]
    else:
        pieces = words[site.word] if site.word < len(words) else []
        has_character_refs = any("&#" in piece[0] for word in words for piece in word)
        if has_character_refs or to_number("".join(piece[0] for piece in pieces)) is None:
            line = tokens[index].string.count("\n", 0, tokens[index].start()) + 1
            cause = "a number here can't be saved; separate the words with plain spaces"
            raise ModelError(cause, Source(site.path, line))
    return [(*piece.span(), "" if i else number) for i, piece in enumerate(pieces)]


def _set_value_attribute(tag: re.Match[str], number: str) -> _Splice:
    for attribute in _ATTRIBUTE.finditer(tag.string, *tag.span()):
        if attribute[1] == "value":
            start, end = attribute.span(2 if attribute[2] is not None else 3)
            old = tag.string[start:end]
            return start, end, old.replace(old.strip(), number, 1)
    return tag.end() - 1, tag.end() - 1, f' value="{number}"'
