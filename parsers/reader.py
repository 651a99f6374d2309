"""What reading one model accumulates: its files, its named functions and its problems."""

from __future__ import annotations

from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from jaxsim.parsers.document import Document, Element
from jaxsim.parsers.errors import ModelError

if TYPE_CHECKING:
    from jaxsim.parsers.functions import Expression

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
    def __init__(self) -> None:
        self.documents: dict[Path, Document] = {}
        self.places: dict[Path, Path] = {}  # where each file belongs in an aircraft's folder
        self.definitions: dict[str, Expression] = {}  # evaluated anew at every read
        self.problems: list[ModelError] = []
        self._uses: Counter[str] = Counter()

    def open(self, path: Path, place: Path) -> Element:
        if path not in self.documents:
            self.documents[path], self.places[path] = Document(path), place
        return self.documents[path].root

    def warn(self, element: Element, cause: str) -> None:
        self.problems.append(element.error(cause))

    def unique(self, name: str) -> str:
        """``name``, then ``name#2`` and so on: JSBSim lets components share a name."""
        self._uses[name] += 1
        return name if self._uses[name] == 1 else f"{name}#{self._uses[name]}"

    def include(self, element: Element, folder: Path) -> Element | None:
        """The root of the file that ``element`` names, if it names one."""
        if not (file := element.get("file")):
            return None
        file += "" if file.endswith(".xml") else ".xml"
        local, shared = _FOLDERS.get(element.tag, (("",), None))
        candidates = [(folder / name / file, Path(name, file)) for name in local]
        if shared:
            roots = [folder.absolute().parent.parent, stock_root()]
            candidates += [(root / shared / file, Path(local[1], file)) for root in roots if root]
        for path, place in candidates:
            if path.is_file():
                return self.open(path, place)
        tried = ", ".join(str(path) for path, _ in candidates)
        raise element.error(f"can't find {file}; tried {tried}")

    def resolve(self, element: Element, folder: Path) -> Element:
        """The included file's root, which must be of the same kind; else the element itself."""
        root = self.include(element, folder) or element
        if root.tag != element.tag:
            raise element.error(
                f"<{element.tag}> includes {root.document.path}, which holds a <{root.tag}>"
            )
        return root
