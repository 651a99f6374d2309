"""FlightGear's layout: an aircraft's root folder, and the ``-set.xml`` file that describes it."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from jaxsim.parsers.document import Element
from jaxsim.parsers.equipment import Equipment
from jaxsim.parsers.errors import ModelError
from jaxsim.parsers.names import canonical, indexed, tank_name, to_number
from jaxsim.parsers.reader import Reader
from jaxsim.parsers.syntax import read_bytes

_MAX_DEPTH = 3  # of the main file below the root folder
_OTHER_MODEL = re.compile(rb"<flight-model[^<>]*>\s*(?!jsb\s*<)\w")
_FLAGS = {"true": 1.0, "false": 0.0}


@dataclass(frozen=True)
class SetFile:
    """What a ``-set.xml`` and the files that it includes say about the flight model."""

    model: Path  # the <fdm_config>
    values: dict[str, float]  # the numbers and flags of the host's property tree


def main_file(folder: Path) -> Path:
    """Return a folder's only JSBSim ``-set.xml`` or, if it has none, its only ``<fdm_config>``."""
    files = sorted(path for path in folder.glob("*.xml") if path.is_file())
    sets = [path for path in files if path.stem.endswith("-set")]
    found = [path for path in sets if not _OTHER_MODEL.search(_uncommented(path))]
    found = found or [path for path in files if b"<fdm_config" in read_bytes(path)]
    found = found or sets[:1]  # reading it says which flight model it has
    if len(found) == 1:
        return found[0]
    choices = f"; name one of {', '.join(path.name for path in found)}" if found else ""
    raise ModelError(f"the folder {folder} holds no {folder.resolve().name}.xml{choices}")


def _uncommented(path: Path) -> bytes:
    return re.sub(rb"(?s)<!--.*?(-->|$)", b"", read_bytes(path))


def root_folder(main: Element, reader: Reader) -> Path:
    """Return the folder that includes are relative to: the nearest one that has most of them."""
    folder = main.document.path.parent
    includes = [Element(node, main.document) for node in main.node.iterfind(".//*[@file]")]
    includes = [element for element in includes if element.tag not in ("input", "output")]
    folders = [folder, *Path(os.path.abspath(folder)).parents[:_MAX_DEPTH]]
    return max(folders, key=lambda root: sum(bool(reader.find(e, root)) for e in includes))


def read_set_file(root: Element, reader: Reader) -> SetFile:
    """Read a ``<PropertyList>``. As in FlightGear, a later value replaces an earlier one."""
    tree = _PropertyList(root.document.path.parent, reader)
    tree.read(root, "", (root.document.path,))
    kind, aero = (tree.leaves.get(f"/sim/{name}") for name in ("flight-model", "aero"))
    if kind and kind.text != "jsb":
        raise kind.error(f"the flight model is {kind.text!r}; jaxsim reads only JSBSim's, 'jsb'")
    if not aero:
        raise root.error("the file has no <sim><aero> to name its JSBSim model")
    model = tree.folder / f"{aero.text.removesuffix('.xml')}.xml"
    if not os.path.isfile(model):
        raise aero.error(f"can't find the model {model}")
    return SetFile(model, tree.values())


def copied_by_host(values: dict[str, float], equipment: Equipment) -> dict[str, float]:
    """Return the propeller levers and the fuel that FlightGear copies into JSBSim's properties."""
    copied = {}
    for index in range(equipment.engine_count):
        lever = f"{indexed('/controls/engines/engine', index)}/propeller-pitch"
        copied[indexed("fcs/advance-cmd-norm", index)] = values.get(lever, 1.0)
    for index, tank in enumerate(equipment.tanks):
        level = f"{indexed('/consumables/fuel/tank', index)}/level-"
        pounds = values.get(f"{level}lbs") or values.get(f"{level}gal_us", 0.0) * tank.density
        if pounds > 0:
            copied[f"{tank_name(index)}/contents-lbs"] = min(pounds, tank.capacity)
    return copied


class _PropertyList:
    """The leaves of a property tree, by their paths."""

    def __init__(self, folder: Path, reader: Reader) -> None:
        self.folder, self.reader = folder, reader
        self.leaves: dict[str, Element] = {}

    def read(self, element: Element, path: str, including: tuple[Path, ...]) -> None:
        if file := element.get("include"):
            self._include(element, file, path, including)
        counts: Counter[str] = Counter()
        children = [Element(node, element.document) for node in element.node]
        self.reader.count("host properties", 1 + len(children), element)
        for child in children:
            index = int(child.number(child.get("n"))) if child.get("n") else counts[child.tag]
            counts[child.tag] = max(counts[child.tag], index + 1)
            own = path if child.get("omit-node") == "y" else f"{path}/{indexed(child.tag, index)}"
            self.read(child, own, including)
        if not children and not file:
            self.leaves[path] = element

    def values(self) -> dict[str, float]:
        found = {}
        for path, leaf in self.leaves.items():
            if alias := leaf.get("alias"):
                leaf = self.leaves.get(_aliased(path, alias), leaf)
            value = _FLAGS.get(leaf.text, to_number(leaf.text))
            if value is not None and (name := canonical(path)):
                kind = leaf.get("type")
                found[name] = float(bool(value)) if kind == "bool" else value
                found[name] = float(int(value)) if kind in ("int", "long") else found[name]
        return found

    def _include(self, element: Element, file: str, path: str, including: tuple[Path, ...]) -> None:
        # A path such as Aircraft/NAME/FILE starts from FlightGear's own data folder.
        within = Path(*Path(file).parts[2:]) if file.startswith("Aircraft/") else file
        candidates = (element.document.path.parent / file, self.folder / within)
        found = next((Path(os.path.normpath(c)) for c in candidates if os.path.isfile(c)), None)
        if not found:
            cause = f"can't find {file}, so it gives no values; it may be one of FlightGear's own"
            return element.warn(cause, is_harmless=True)
        if found in including:
            raise element.error(f"{file} includes itself")
        root = self.reader.open(found, Path(os.path.relpath(found, self.folder)))
        self.read(root, path, (*including, found))


def _aliased(path: str, alias: str) -> str:
    """Return the path that an alias points to. A relative one starts from the leaf itself."""
    return os.path.normpath(os.path.join(path, alias.replace("[0]", ""))).replace(os.sep, "/")
