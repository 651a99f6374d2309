"""Reports as HTML pages that need no other file and run no script, and the tuning report."""

import base64
import difflib
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

from jaxsim.parsers.description import Description
from jaxsim.report.findings import FAILS, MISSES, PASSES, ReportTable

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2530; background: #fff;
  max-width: 1100px; margin: 2em auto; padding: 0 1em }
h1 { margin-bottom: 0 } h2 { margin: 1.6em 0 .4em; font-size: 1.2em }
.note { color: #566270; margin: .4em 0 }
.banner { padding: .7em 1em; border-left: 5px solid; margin: .8em 0 }
.good { background: #e7f4ea; border-color: #26793b }
.bad { background: #fbe9e7; border-color: #b3261e }
.caution { background: #fff6df; border-color: #9a6700 }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .7em; text-align: left; border-bottom: 1px solid #dde2e8;
  white-space: nowrap }
td:first-child { white-space: normal; overflow-wrap: anywhere; min-width: 14em }
.number { text-align: right }
.passes { color: #26793b } .misses { color: #9a6700 } .fails { color: #b3261e; font-weight: 700 }
img { max-width: 100% }
pre { background: #f5f7f9; padding: .8em; overflow-x: auto; font-size: 13px }
ins, del { text-decoration: none } ins { background: #d5f0db } del { background: #fad9d5 }
"""
_BANNERS = {True: "bad", False: "good", None: "caution"}  # None is for nothing to pass
_PICTURE_NOTE = (
    "The light band spans all validation cases, and the dark band their 5th to 95th percentiles. "
    "The thin lines are five of the cases, and a black line is a goal's worst case. "
    "The extension of the flights begins at the dotted line. "
    "A histogram shows a value at an event, with its mean and its standard deviation."
)
_LOOPS_NOTE = (
    "Each loop is broken at its component's output, with the others closed. "
    "There is a line for each trim at which margins were measured, over the whole envelope. "
    "The cross on a Nichols chart marks 6 dB and 45° around the critical point."
)


def tuning_page(
    title: str,
    setup: str,
    verdict: str,
    has_failed: bool,
    cautions: Sequence[str],
    tables: Sequence[ReportTable],
    picture: bytes,
    loops: bytes | None,
    diff: Sequence[str],
    scenario: str,
) -> str:
    """Return the report as HTML. The pictures are PNGs, and ``scenario`` is the file's text."""
    sections = [
        *map(html_table, tables),
        html_figure("Responses and convergence", _PICTURE_NOTE, picture),
        html_figure("Frequency responses", _LOOPS_NOTE, loops) if loops else "",
        f"<h2>Changes to the XML</h2><pre>{''.join(map(_diff_line, diff)) or 'None.'}</pre>",
    ]
    return html_page(title, setup, verdict, has_failed, cautions, sections, scenario)


def html_page(
    title: str,
    setup: str,
    verdict: str,
    has_failed: bool | None,
    cautions: Sequence[str],
    sections: Sequence[str],
    scenario: str,
) -> str:
    """Return a whole page. The ``sections`` are HTML, and all else is plain text."""
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>",
        f'<p class="note">{escape(setup)}</p>',
        f'<p class="banner {_BANNERS[has_failed]}">{escape(verdict)}</p>',
        *(f'<p class="banner caution">Note: {escape(text)}.</p>' for text in cautions),
        *sections,
        f"<details><summary>The scenario</summary><pre>{escape(scenario)}</pre></details></html>",
    ]
    return "\n".join(parts)


def html_figure(title: str, note: str, png: bytes) -> str:
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    title, note = escape(title), escape(note)
    return f'<h2>{title}</h2><p class="note">{note}</p><img alt="{title}" src="{source}">'


def html_table(table: ReportTable) -> str:
    def row(tag: str, cells: Sequence[str | float]) -> Iterator[str]:
        for cell, first in zip(cells, table.rows[0], strict=True):
            text = cell if isinstance(cell, str) else f"{cell:.5g}".replace("nan", "")
            kind = text.lower() if text in (PASSES, MISSES, FAILS) else ""
            yield f'<{tag} class="{kind if isinstance(first, str) else "number"}">'
            yield f"{escape(text)}</{tag}>"

    rows = [row("th", table.header), *(row("td", cells) for cells in table.rows)]
    body = "\n".join(f"<tr>{''.join(cells)}</tr>" for cells in rows)
    note = f'<p class="note">{escape(table.note)}</p>' if table.note else ""
    title = f"<h2>{escape(table.title)}</h2>" if table.title else ""
    return f'{title}<div class="wide"><table>{body}</table></div>{note}'


def _diff_line(line: str) -> str:
    tag = {"+": "ins", "-": "del"}.get(line[:1], "span")
    return f"<{tag}>{escape(line)}</{tag}>\n"


def xml_diff(model: Description, folder: Path) -> Iterator[str]:
    """Yield a unified diff from the model's files as loaded to the copies saved in ``folder``."""
    for path, document in model.documents.items():
        relative = model.relative_paths[path]
        if (folder / relative).is_file():
            codec = document.root.node.getroottree().docinfo.encoding or "utf-8"
            contents = document.content, (folder / relative).read_bytes()
            old, new = (content.decode(codec, "replace").splitlines() for content in contents)
            yield from difflib.unified_diff(
                old, new, str(relative), str(relative), n=2, lineterm=""
            )
