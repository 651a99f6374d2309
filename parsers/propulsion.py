"""Parser for ``<engine>``: an engine, the thruster that it drives and the tanks that feed it."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from jaxsim.parsers.document import Element, Ref
from jaxsim.parsers.engines import CORES, Core
from jaxsim.parsers.functions import read_latched
from jaxsim.parsers.grids import Grid
from jaxsim.parsers.lookup_tables import named_grid
from jaxsim.parsers.mass import Triplet, own_location
from jaxsim.parsers.names import indexed
from jaxsim.parsers.parts import PartFunctions
from jaxsim.parsers.reader import Reader
from jaxsim.parsers.sections import Declaration, read_declarations


@dataclass(frozen=True)
class Blades:
    """A propeller's pitch range and governor."""

    pitch: tuple[float, float]  # minimum and maximum, in degrees
    reverse_pitch: float
    rpm_range: tuple[float, float]  # of the governor, from an advance lever of 0 to one of 1
    is_governed: bool

    @property
    def is_variable(self) -> bool:
        return self.pitch[0] != self.pitch[1]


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
    thrust_rpm: Grid | None  # indexed by the propeller's rpm
    power_rpm: Grid | None
    blades: Blades


@dataclass(frozen=True)
class Engine:
    name: str  # prefix of the engine's property names
    titles: tuple[str, str]  # the names that the engine's and the thruster's files give them
    core: Core
    functions: PartFunctions
    declarations: tuple[Declaration, ...]
    feeds: tuple[int, ...]  # indices of the tanks that feed the engine
    location: Triplet  # the thruster's location
    roll: float  # the thruster's roll, pitch and yaw, in radians
    pitch: float
    yaw: float
    pointing: Triplet | None  # the thrust's direction in body axes, which replaces those angles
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
    orient, pointing = mount.child("orient"), mount.child("pointing")
    roll, pitch, yaw = orient.triplet("RAD") if orient else (0.0, 0.0, 0.0)
    for ignored in element.children("location", "orient"):
        cause = f"an engine's <{ignored.tag}> is ignored, as in JSBSim; only its thruster's counts"
        ignored.drop(cause, is_harmless=True)
    with core.document.for_engine(index):
        functions = [
            (function, read_latched(function, reader, prefix=name))
            for function in core.children("function")
        ]
        pre = {e.get("name"): f for e, f in functions if e.get("type") != "post"}
        named = {key: Ref(f.name, f.source) for key, f in pre.items() if f.name}
        engine = Engine(
            name=name,
            titles=(core.get("name"), thruster.get("name")),
            core=CORES[core.tag](core, dict(named), reader),
            functions=PartFunctions(
                tuple(f for e, f in functions if e.get("type") != "post"),
                tuple(f for e, f in functions if e.get("type") == "post"),
            ),
            declarations=read_declarations(core),
            feeds=feeds,
            location=own_location(mount),
            roll=roll,
            pitch=pitch,
            yaw=yaw,
            pointing=pointing.triplet("RAD") if pointing else None,
            propeller=_propeller(thruster, mount, reader) if thruster.tag == "propeller" else None,
            nozzle_area=thruster.positive("area", unit="FT2") if thruster.tag == "nozzle" else None,
        )
    for table in (*core.children("table"), *thruster.children("table")):
        if not table.document.requested[table.node] & {"tableData", "independentVar"}:
            table.drop(f"the table {table.get('name')!r} is unknown here, so it is ignored")
    return engine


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
    e.accept("numblades")
    blades = Blades(
        pitch=(e.quantity("minpitch", 0.0), e.quantity("maxpitch", 0.0)),
        reverse_pitch=e.quantity("reversepitch", 0.0),
        rpm_range=(e.quantity("minrpm", 0.0), e.quantity("maxrpm", 0.0)),
        is_governed=bool(int(e.quantity("constspeed", 1 if e.child("maxrpm") else 0))),
    )
    thrust, power = (
        named_grid(e, name, 1 + blades.is_variable, reader) for name in ("C_THRUST", "C_POWER")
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
        thrust_rpm=named_grid(e, "CT_RPM_FACTOR", 1, reader),
        power_rpm=named_grid(e, "CP_RPM_FACTOR", 1, reader),
        blades=blades,
    )
