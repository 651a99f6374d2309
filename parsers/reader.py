"""The state shared while one model is read: its files, named functions and problems."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from jaxsim.parsers.document import Document, Element, Number, Param, Site
from jaxsim.parsers.errors import Diagnostic
from jaxsim.parsers.expressions import Expression, Template
from jaxsim.parsers.grids import Table
from jaxsim.parsers.obstacles import LimitError, Obstacles

MAX_COMPONENTS = 50_000
MAX_OPERANDS = 1_000_000  # total over all functions; a template counts each time it is applied
MAX_CELLS = 2_000_000  # total over all tables

_LIMITS = {"components": MAX_COMPONENTS, "operands": MAX_OPERANDS, "table cells": MAX_CELLS}
_LIMITS["host properties"] = 1_000_000  # a file counts each time it is included

# JSBSim looks for an included file in these subfolders of the aircraft's folder, and then in one
# shared folder under JSBSim's root. A copy of a shared file is saved in the capitalised subfolder.
_ENGINE_FOLDERS = (("Engines", "engines", "Engine", "engine"), "engine")
_FOLDERS = {
    "system": (("", "Systems", "systems"), "systems"),
    "engine": _ENGINE_FOLDERS,
    "thruster": _ENGINE_FOLDERS,
}


def stock_root() -> Path | None:
    """Return the ``jsbsim`` package's data folder without importing it, or None if it is absent."""
    spec = find_spec("jsbsim")
    return Path(spec.origin).parent if spec and spec.origin else None


class Reader:
    def __init__(self, systems: Sequence[Path] = ()) -> None:
        self.systems = systems  # extra folders to search for a <system>
        self.documents: dict[Path, Document] = {}
        self.relative_paths: dict[Path, Path] = {}  # of each file, in an aircraft's folder
        self.obstacles = Obstacles()
        self.definitions: dict[str, Expression] = {}  # evaluated again at every read
        self.function_names: set[str] = set()
        self.templates: dict[str, Template] = {}
        self.sizes: Counter[str] = Counter()
        self.numbers: list[Number] = []  # tunable literals, with keys such as fcs/pid:max
        self.tables: list[Table] = []  # the tables whose cells can be tuned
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

    @property
    def airframe_documents(self) -> list[Document]:
        """The included files that hold a part of the airframe, an engine or a thruster."""
        others = ("fdm_config", "PropertyList", "system", "autopilot", "flight_control")
        return [d for d in self.documents.values() if d.root.tag not in others]

    def open(self, path: Path, relative_path: Path) -> Element:
        if path not in self.documents:
            self.documents[path], self.relative_paths[path] = Document(path), relative_path
        return self.documents[path].root

    def count(self, what: str, amount: int, element: Element) -> None:
        """Add to a running total, and raise if that exceeds its limit.

        Call this before the work whose cost the limit bounds.
        """
        self.sizes[what] += amount
        if self.sizes[what] > _LIMITS[what]:
            cause = f"the model exceeds the limit of {_LIMITS[what]:,} {what}"
            raise LimitError(cause, element.source)

    def unique(self, name: str) -> str:
        """Return ``name``, then ``name#2`` and so on, as JSBSim lets components share a name."""
        self._uses[name] += 1
        return name if self._uses[name] == 1 else f"{name}#{self._uses[name]}"

    @contextmanager
    def owning(self, owner: str | None) -> Iterator[None]:
        """Name the parameters that are read inside the block after this component or function."""
        self._owner = owner
        try:
            yield
        finally:
            self._owner = None

    def key(self, kind: str, site: Site) -> str | None:
        """Return the parameter key for the value at ``site``, or None if it has no owner.

        A value keeps its first key if its file is read twice, as when two engines share a file.
        """
        if self._owner and site not in self._keys:
            self._keys[site] = self.unique(f"{self._owner}:{kind}")
        return self._keys.get(site)

    def tunable(self, number: float, kind: str, site: Site) -> Number:
        """Return a literal, and register it as a tunable parameter if it has a key."""
        if not (key := self.key(kind, site)):
            return Number(number)
        self.numbers.append(Number(number, key, site))
        return self.numbers[-1]

    def tunable_if_literal(self, param: Param, kind: str, site: Site) -> Param:
        return self.tunable(param.value, kind, site) if isinstance(param, Number) else param

    def include(self, element: Element, folder: Path) -> Element | None:
        """Return the root of the file that the element's ``file=`` names, or None without one."""
        if not element.get("file"):
            return None
        if found := self.find(element, folder):
            return self.open(*found)
        candidates = self._candidates(element, folder)
        tried = ", ".join(str(path) for path, _ in candidates)
        if element.tag == "system":
            tried += "; name its folder with --systems, or systems= in Python"
        raise element.error(f"can't find {candidates[0][1]}; tried {tried}")

    def find(self, element: Element, folder: Path) -> tuple[Path, Path] | None:
        """Return an included file's path, and its relative path in an aircraft's folder."""
        # Unlike Path.is_file, os.path.isfile never raises on an invalid name.
        return next((c for c in self._candidates(element, folder) if os.path.isfile(c[0])), None)

    def _candidates(self, element: Element, folder: Path) -> list[tuple[Path, Path]]:
        file = f"{element.get('file').removesuffix('.xml')}.xml"
        local, shared = _FOLDERS.get(element.tag, (("",), None))
        candidates = [(folder / name / file, Path(name, file)) for name in local]
        if shared:
            roots = [folder.absolute().parent.parent, stock_root()]
            # An engine may lie beside the main file, if its users set JSBSim's engine path.
            is_system = element.tag == "system"
            extra, saved_in = (self.systems, "Systems") if is_system else ([folder], "Engines")
            others = [*extra, *(root / shared for root in roots if root)]
            candidates += [(other / file, Path(saved_in, file)) for other in others]
        return candidates

    def resolve(self, element: Element, folder: Path) -> Element:
        """Return the included file's root, which must have the same tag, or else the element."""
        root = self.include(element, folder) or element
        if root.tag != element.tag:
            raise element.error(
                f"<{element.tag}> includes {root.document.path}, whose root is a <{root.tag}>"
            )
        return root
