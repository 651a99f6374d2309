"""XML parsing, with size limits and advice on how to correct malformed files."""

import re
from pathlib import Path
from typing import Any

from lxml import etree

from jaxsim.parsers.errors import ModelError, Source

MAX_BYTES = 64_000_000
MAX_ELEMENTS = 1_000_000
MAX_DEPTH = 100

_TOO_DEEP = f"nesting is deeper than the limit of {MAX_DEPTH}"
# Patterns that match common typing mistakes in a line, and the advice for each.
_TYPO_ADVICE = {
    r"=\s*[“”„‘’″]|[“”‘’″]\s*[/?]?>": 'this line has typographic quotes; type plain ones (")',
    r"<[\s=\d.+-]|<$|<[\w-]+/[\w-]": (
        "a bare < starts a tag; type lt or &lt; for <, and le or &lt;= for <="
    ),
    r"&(?![#\w]+;)": "a bare & starts an entity; type &amp;, or put each condition on its own line",
}
_TRUNCATION_ERRORS = ("ERR_TAG_NOT_FINISHED", "ERR_COMMENT_NOT_FINISHED", "ERR_CDATA_NOT_FINISHED")


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ModelError(f"the file can't be read: {error.strerror}", Source(path)) from None
    if len(content) > MAX_BYTES:
        raise ModelError(f"the file exceeds the limit of {MAX_BYTES:,} bytes", Source(path))
    return content


def parse(content: bytes, path: Path) -> etree._Element:
    if content.count(b"<") - content.count(b"</") > MAX_ELEMENTS:
        raise ModelError(f"the file exceeds the limit of {MAX_ELEMENTS:,} elements", Source(path))
    root = _parse(content, path, resolve_entities=False)
    for entity in root.iter(etree.Entity):
        # Elements inside an entity would have no location in the file, to report or to edit.
        declared: Any = root.getroottree().docinfo.internalDTD
        if not declared or any(e.system_url or "<" in e.content for e in declared.iterentities()):
            cause = f"the entity {entity.text} is not supported; use only plain-text entities"
            raise ModelError(cause, Source(path, entity.sourceline))  # type: ignore[arg-type]
        root = _parse(content, path, resolve_entities="internal")
        break
    for deep in root.iterfind("/".join("*" * MAX_DEPTH)):
        raise ModelError(_TOO_DEEP, Source(path, deep.sourceline))  # type: ignore[arg-type]
    return root


def _parse(content: bytes, path: Path, resolve_entities: Any) -> etree._Element:
    # JSBSim ignores namespaces, so files use `xsi:` undeclared. Tolerate only namespace errors.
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
    """Convert an lxml syntax error to a ``ModelError``, with advice for common typing mistakes."""
    message, line = " ".join(problem.message.split()), max(problem.line, 1)
    lines = content.decode(errors="replace").rstrip().split("\n")
    if problem.type_name == "ERR_DOCUMENT_EMPTY":
        reason = "it doesn't start with <" if lines != [""] else "the file is empty"
        return ModelError(f"not XML: {reason}", Source(path, line))
    if "depth" in message:
        return ModelError(_TOO_DEEP, Source(path, line))
    if problem.type_name in _TRUNCATION_ERRORS or (
        line >= len(lines) and not lines[-1].endswith(">")
    ):
        message = f"the file is truncated, or a tag isn't closed ({message})"
        return ModelError(f"not well-formed XML: {message}", Source(path, line))
    # An unclosed quote is detected only at the next tag, so check the previous line too.
    for line_number in (line, line - 1):
        text = re.sub(r"<!--.*?(-->|$)", "", "".join(lines[line_number - 1 : line_number])).rstrip()
        for pattern, advice in _TYPO_ADVICE.items():
            if re.search(pattern, text):
                return ModelError(f"not well-formed XML: {advice}", Source(path, line_number))
    return ModelError(f"not well-formed XML: {message}", Source(path, line))
