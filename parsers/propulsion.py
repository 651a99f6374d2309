"""Parser for ``<engine>``: an engine, the thruster that it drives and the tanks that feed it."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from jaxsim.parsers.document import Element, Ref
from jaxsim.parsers.engines import CORES, Core
from jaxsim.parsers.expressions import Function
from jaxsim.parsers.functions import read_latched
from jaxsim.parsers.grids import Grid
from jaxsim.parsers.lookup_tables import named_grid
from jaxsim.parsers.mass import Triplet
from jaxsim.parsers.names import indexed
from jaxsim.parsers.reader import Reader


@dataclass(frozen=True)
class Blades:
    """The pitch range and governor of a variable-pitch propeller."""

    pitch: tuple[float, float]  # minimum and maximum, in degrees
    governed_rpm: tuple[float, float] | None


@dataclass(frozen=True)
class Propeller:
    sense: float
    p_factor: float
    diameter: float  # ft
    inertia: float  # slug·ft²
    gear_ratio: float
    gyroscopic_sign: float
    thrust_factor: float
    power_factor: float
    thrust: Grid  # indexed by advance ratio, and by blade angle if the pitch is variable
    power: Grid
    thrust_mach: Grid | None  # indexed by the blade tips' Mach number
    power_mach: Grid | None
    blades: Blades | None


@dataclass(frozen=True)
class Engine:
    name: str  # prefix of the engine's property names
    core: Core
    functions: tuple[Function, ...]  # evaluated before the engine
    feeds: tuple[int, ...]  # indices of the tanks that feed the engine
    location: Triplet  # the thruster's location
    roll: float  # the thruster's roll, pitch and yaw, in radians
    pitch: float
    yaw: float
    propeller: Propeller | None
    nozzle_area: float | None  # ft²


def read_engine(
    element: Element, index: int, tank_count: int, folder: Path, reader: Reader
) -> Engine:
    name, mount = indexed("propulsion/engine", index), element.required("thruster")
    core = _definition(element, CORES, folder, reader)
    thruster = _definition(mount, ("propeller", "direct", "nozzle"), folder, reader)
    feeds = tuple(int(feed.number()) for feed in element.children("feed"))
    if any(not 0 <= feed < tank_count for feed in feeds):
        if core.tag not in ("electric_engine", "brushless_dc_motor"):
            raise element.error(
                f"a <feed> names a tank that doesn't exist; the aircraft has {tank_count}, "
                "numbered from 0"
            )
        feeds = ()
    orient = mount.child("orient")
    roll, pitch, yaw = orient.triplet("RAD") if orient else (0.0, 0.0, 0.0)
    with core.document.for_engine(index):
        functions = {
            function.get("name"): read_latched(function, reader, prefix=name)
            for function in core.children("function")
        }
        named = {key: Ref(f.name, f.source) for key, f in functions.items() if f.name}
        return Engine(
            name=name,
            core=CORES[core.tag](core, dict(named), reader),
            functions=tuple(functions.values()),
            feeds=feeds,
            location=mount.required("location").triplet("IN"),
            roll=roll,
            pitch=pitch,
            yaw=yaw,
            propeller=_propeller(thruster, mount, reader) if thruster.tag == "propeller" else None,
            nozzle_area=thruster.positive("area", unit="FT2") if thruster.tag == "nozzle" else None,
        )


def _definition(element: Element, tags: Collection[str], folder: Path, reader: Reader) -> Element:
    """Return the element that defines an engine or a thruster, from its file or inline."""
    inline = element.children(*tags, "rotor")
    root = reader.include(element, folder) or (inline[0] if inline else None)
    if not root:
        raise element.error(f"<{element.tag}> needs a file= attribute")
    if root.tag not in tags:
        raise root.error(
            f"<{root.tag}> is not supported; a{'n' * (element.tag == 'engine')} "
            f"{element.tag} must be one of {', '.join(tags)}"
        )
    return root


def _propeller(e: Element, mount: Element, reader: Reader) -> Propeller:
    pitch, blades = (e.quantity("minpitch", 0.0), e.quantity("maxpitch", 0.0)), None
    if pitch[0] != pitch[1]:
        is_governed = e.quantity("constspeed", 1 if e.child("maxrpm") else 0)
        rpm = (e.quantity("minrpm", 0.0), e.quantity("maxrpm", 0.0))
        blades = Blades(pitch, rpm if is_governed else None)
    thrust, power = (
        named_grid(e, name, 1 + bool(blades), reader) for name in ("C_THRUST", "C_POWER")
    )
    if thrust is None or power is None:
        raise e.error("<propeller> needs the tables C_THRUST and C_POWER")
    return Propeller(
        sense=1.0 if mount.quantity("sense", 1.0) >= 0 else -1.0,
        p_factor=mount.quantity("p_factor", 0.0),
        diameter=e.positive("diameter", unit="FT"),
        inertia=e.positive("ixx", unit="SLUG*FT2"),
        gear_ratio=e.positive("gearratio", 1.0),
        gyroscopic_sign=-1.0 if e.number(e.get("version", "1")) > 1 else 1.0,
        thrust_factor=e.quantity("ct_factor", 1.0),
        power_factor=e.quantity("cp_factor", 1.0),
        thrust=thrust,
        power=power,
        thrust_mach=named_grid(e, "CT_MACH", 1, reader),
        power_mach=named_grid(e, "CP_MACH", 1, reader),
        blades=blades,
    )
