"""What reading one model accumulates: its files, its named functions and its problems."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from jaxsim.parsers.document import Document, Element, Number, Param, Site
from jaxsim.parsers.errors import Diagnostic

if TYPE_CHECKING:
    from jaxsim.parsers.functions import Expression, Template
    from jaxsim.parsers.lookup_tables import Table

MAX_COMPONENTS = 50_000
MAX_OPERANDS = 1_000_000  # in all functions, with each template counted wherever it is applied
MAX_CELLS = 2_000_000  # in all tables

_LIMITS = {"components": MAX_COMPONENTS, "operands": MAX_OPERANDS, "table cells": MAX_CELLS}

# Where JSBSim looks for an included file: under the aircraft's folder, then under its root.
# A saved copy of a file from the root goes in the second of the local folders.
_ENGINE_FOLDERS = (("", "Engines", "engines", "Engine", "engine"), "engine")
_FOLDERS = {
    "system": (("", "Systems", "systems"), "systems"),
    "engine": _ENGINE_FOLDERS,
    "thruster": _ENGINE_FOLDERS,
}


def stock_root() -> Path | None:
    """The data folder of the ``jsbsim`` package, found without importing it."""
    spec = find_spec("jsbsim")
    return Path(spec.origin).parent if spec and spec.origin else None


class Reader:
    def __init__(self, systems: Sequence[Path] = ()) -> None:
        self.systems = systems  # more folders to look for a <system> in
        self.documents: dict[Path, Document] = {}
        self.places: dict[Path, Path] = {}  # where each file belongs in an aircraft's folder
        self.definitions: dict[str, Expression] = {}  # evaluated anew at every read
        self.function_names: set[str] = set()
        self.templates: dict[str, Template] = {}
        self.sizes: Counter[str] = Counter()
        self.numbers: list[Number] = []  # with keys such as fcs/pid:max
        self.tables: list[Table] = []  # whose cells can be tuned
        self._uses: Counter[str] = Counter()
        self._owner: str | None = None
        self._keys: dict[Site, str] = {}

    @property
    def problems(self) -> list[Diagnostic]:
        return [
            problem
            for document in self.documents.values()
            for problem in sorted(
                dict.fromkeys(document.problems), key=lambda p: p.source.line or 0
            )
        ]

    def open(self, path: Path, place: Path) -> Element:
        if path not in self.documents:
            self.documents[path], self.places[path] = Document(path), place
        return self.documents[path].root

    def count(self, what: str, more: int, element: Element) -> None:
        """Call it ahead of the work that the size would cost."""
        self.sizes[what] += more
        if self.sizes[what] > _LIMITS[what]:
            raise element.error(f"the model has more than the limit of {_LIMITS[what]:,} {what}")

    def unique(self, name: str) -> str:
        """``name``, then ``name#2`` and so on: JSBSim lets components share a name."""
        self._uses[name] += 1
        return name if self._uses[name] == 1 else f"{name}#{self._uses[name]}"

    @contextmanager
    def owning(self, owner: str | None) -> Iterator[None]:
        """The numbers that are read meanwhile are named after this component or function."""
        self._owner = owner
        yield
        self._owner = None

    def key(self, kind: str, site: Site) -> str | None:
        """A number in a file that is read twice, as two engines' is, keeps its first key."""
        if self._owner and site not in self._keys:
            self._keys[site] = self.unique(f"{self._owner}:{kind}")
        return self._keys.get(site)

    def tunable(self, number: float, kind: str, site: Site) -> Number:
        if not (key := self.key(kind, site)):
            return Number(number)
        self.numbers.append(Number(number, key, site))
        return self.numbers[-1]

    def keyed(self, param: Param, kind: str, site: Site) -> Param:
        return self.tunable(param.value, kind, site) if isinstance(param, Number) else param

    def include(self, element: Element, folder: Path) -> Element | None:
        """The root of the file that ``element`` names, if it names one."""
        if not (file := element.get("file")):
            return None
        file += "" if file.endswith(".xml") else ".xml"
        local, shared = _FOLDERS.get(element.tag, (("",), None))
        candidates = [(folder / name / file, Path(name, file)) for name in local]
        if shared:
            roots = [folder.absolute().parent.parent, stock_root()]
            extra = self.systems if element.tag == "system" else ()
            others = [*extra, *(root / shared for root in roots if root)]
            candidates += [(other / file, Path(local[1], file)) for other in others]
        for path, place in candidates:
            if os.path.isfile(path):  # unlike Path's, it takes any text
                return self.open(path, place)
        tried = ", ".join(str(path) for path, _ in candidates)
        if element.tag == "system":
            tried += "; name its folder with --systems, or systems= in Python"
        raise element.error(f"can't find {file}; tried {tried}")

    def resolve(self, element: Element, folder: Path) -> Element:
        """The included file's root, which must be of the same kind; else the element itself."""
        root = self.include(element, folder) or element
        if root.tag != element.tag:
            raise element.error(
                f"<{element.tag}> includes {root.document.path}, which holds a <{root.tag}>"
            )
        return root

    def within(self, root: Element, folder: Path, tag: str, *children: str) -> list[Element]:
        return [
            found for part in self.parts(root, tag, folder) for found in part.children(*children)
        ]

    def parts(self, root: Element, tag: str, folder: Path) -> list[Element]:
        """An aircraft's first ``tag``, if it has one, with its include resolved."""
        return [self.resolve(part, folder) for part in root.children(tag)[:1]]
