"""Bytes to an XML tree, and what to type where they aren't XML."""

import re
from pathlib import Path
from typing import Any

from lxml import etree

from jaxsim.parsers.errors import ModelError, Source

MAX_BYTES = 64_000_000
MAX_ELEMENTS = 1_000_000
MAX_DEPTH = 100

_TOO_DEEP = f"nesting is deeper than the limit of {MAX_DEPTH}"
# What a line holds, and the advice that it gets.
_MISTYPED = {
    r"=\s*[“”„‘’″]|[“”‘’″]\s*[/?]?>": 'it has typographic quotes; type plain ones (")',
    r"<[\s=\d.+-]|<$|<[\w-]+/[\w-]": (
        "a bare < starts a tag; type lt or &lt; for <, and le or &lt;= for <="
    ),
    r"&(?![#\w]+;)": "a bare & starts an entity; type &amp;, or put each condition on its own line",
}
_CUT_SHORT = ("ERR_TAG_NOT_FINISHED", "ERR_COMMENT_NOT_FINISHED", "ERR_CDATA_NOT_FINISHED")


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ModelError(f"can't be read: {error.strerror}", Source(path)) from None
    if len(content) > MAX_BYTES:
        raise ModelError(f"is larger than the limit of {MAX_BYTES:,} bytes", Source(path))
    return content


def parse(content: bytes, path: Path) -> etree._Element:
    if content.count(b"<") - content.count(b"</") > MAX_ELEMENTS:
        raise ModelError(f"has more than the limit of {MAX_ELEMENTS:,} elements", Source(path))
    root = _parse(content, path, resolve_entities=False)
    for entity in root.iter(etree.Entity):
        # Markup in an entity would have no place in the file, for messages or for saving.
        declared: Any = root.getroottree().docinfo.internalDTD
        if not declared or any(e.system_url or "<" in e.content for e in declared.iterentities()):
            cause = f"the entity {entity.text} is not supported: only those of plain text are"
            raise ModelError(cause, Source(path, entity.sourceline))  # type: ignore[arg-type]
        root = _parse(content, path, resolve_entities="internal")
        break
    for deep in root.iterfind("/".join("*" * MAX_DEPTH)):
        raise ModelError(_TOO_DEEP, Source(path, deep.sourceline))  # type: ignore[arg-type]
    return root


def _parse(content: bytes, path: Path, resolve_entities: Any) -> etree._Element:
    # JSBSim knows no namespaces, so files use `xsi:` undeclared. Recover from that alone.
    parser = etree.XMLParser(
        recover=True,
        remove_comments=True,
        remove_pis=True,
        resolve_entities=resolve_entities,
        no_network=True,
    )
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError:
        root = None
    for problem in parser.error_log.filter_from_errors():
        if problem.domain_name != "NAMESPACE":
            raise _explain(problem, content, path)
    if root is None:
        raise ModelError("not XML: the file is empty", Source(path, 1))
    return root


def _explain(problem: Any, content: bytes, path: Path) -> ModelError:
    message, line = " ".join(problem.message.split()), max(problem.line, 1)
    lines = content.decode(errors="replace").rstrip().split("\n")
    if problem.type_name == "ERR_DOCUMENT_EMPTY":
        why = "it doesn't start with <" if lines != [""] else "the file is empty"
        return ModelError(f"not XML: {why}", Source(path, line))
    if "depth" in message:
        return ModelError(_TOO_DEEP, Source(path, line))
    if problem.type_name in _CUT_SHORT or (line >= len(lines) and not lines[-1].endswith(">")):
        message = f"the file is cut short, or a tag isn't closed ({message})"
        return ModelError(f"not well-formed XML: {message}", Source(path, line))
    # A quote that is never closed shows only at the next tag.
    for place in (line, line - 1):
        typed = re.sub(r"<!--.*?(-->|$)", "", "".join(lines[place - 1 : place])).rstrip()
        for pattern, advice in _MISTYPED.items():
            if re.search(pattern, typed):
                return ModelError(f"not well-formed XML: {advice}", Source(path, place))
    return ModelError(f"not well-formed XML: {message}", Source(path, line))
