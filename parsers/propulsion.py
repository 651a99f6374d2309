"""``<engine>``: a piston engine and its fixed-pitch propeller."""

from dataclasses import dataclass
from pathlib import Path

from jaxsim.parsers.document import Element
from jaxsim.parsers.mass import Triplet
from jaxsim.parsers.reader import Reader
from jaxsim.parsers.tables import Grid, read_grid


@dataclass(frozen=True)
class Piston:
    displacement: float  # in³
    max_hp: float
    cycles: float
    idle_rpm: float
    max_rpm: float
    min_map: float  # inHg
    max_map: float
    stroke: float  # in
    compression_ratio: float
    volumetric_efficiency: float
    map_lag: float  # s
    ram_air_factor: float
    peak_piston_speed: float  # ft/s
    static_friction: float  # hp
    dynamic_fmep: float  # Pa per m/s
    static_fmep: float  # Pa
    spark_fail_drop: float
    bsfc: float | None  # lb/(hp·h)
    intake_impedance: float | None
    mixture_efficiency: Grid | None


@dataclass(frozen=True)
class Propeller:
    location: Triplet
    pitch: float  # of the shaft, rad
    yaw: float
    sense: float
    p_factor: float
    diameter: float  # ft
    inertia: float  # slug·ft²
    gear_ratio: float
    gyroscopic_sign: float
    thrust_factor: float
    power_factor: float
    thrust: Grid  # by advance ratio
    power: Grid
    thrust_mach: Grid | None  # by the tips' Mach number
    power_mach: Grid | None


@dataclass(frozen=True)
class Engine:
    piston: Piston
    propeller: Propeller
    feeds: tuple[int, ...]


def read_engine(element: Element, tank_count: int, folder: Path, reader: Reader) -> Engine:
    piston = _piston(_definition(element, "piston_engine", folder, reader), reader)
    mount = element.required("thruster")
    propeller = _propeller(_definition(mount, "propeller", folder, reader), mount, reader)
    feeds = tuple(int(feed.number()) for feed in element.children("feed"))
    if any(not 0 <= feed < tank_count for feed in feeds):
        raise element.error(f"a <feed> names a tank that isn't among the {tank_count} there are")
    return Engine(piston, propeller, feeds)


def _definition(element: Element, tag: str, folder: Path, reader: Reader) -> Element:
    root = reader.include(element, folder) or element.required(tag)
    if root.tag != tag:
        raise root.error(f"<{root.tag}> is not supported; the only {element.tag} is <{tag}>")
    return root


def _grid(parent: Element, name: str, reader: Reader) -> Grid | None:
    found = [table for table in parent.children("table") if table.get("name") == name]
    return read_grid(found[-1], 1, reader) if found else None


def _piston(e: Element, reader: Reader) -> Piston:
    if e.quantity("numboostspeeds", 0) > 0:
        raise e.required("numboostspeeds").error(
            "a supercharger (<numboostspeeds>) is not supported"
        )
    return Piston(
        displacement=e.positive("displacement", 360, "IN3"),
        max_hp=e.positive("maxhp", 200, "HP"),
        cycles=e.positive("cycles", 4),
        idle_rpm=e.positive("idlerpm", 600),
        max_rpm=e.positive("maxrpm", 2800),
        min_map=e.positive("minmp", 6.5, "INHG"),
        max_map=min(e.positive("maxmp", 28.5, "INHG"), 29.9),
        stroke=e.positive("stroke", 4.375, "IN"),
        compression_ratio=e.positive("compression-ratio", 8.5),
        volumetric_efficiency=e.positive("volumetric-efficiency", 0.85),
        map_lag=e.quantity("man-press-lag", 1.0),
        ram_air_factor=e.quantity("ram-air-factor", 1.0),
        peak_piston_speed=e.positive("peak-piston-speed", 100),
        static_friction=e.quantity("static-friction", 1.5, "HP"),
        dynamic_fmep=e.quantity("dynamic-fmep", 18400, "PA"),
        static_fmep=e.quantity("static-fmep", 46500, "PA"),
        spark_fail_drop=e.quantity("sparkfaildrop", 0.0),
        bsfc=e.positive("bsfc", unit="LBS/HP*HR") if e.child("bsfc") else None,
        intake_impedance=e.quantity("air-intake-impedance-factor", 0.0)
        if e.child("air-intake-impedance-factor")
        else None,
        mixture_efficiency=_grid(e, "MIXTURE", reader),
    )


def _propeller(e: Element, mount: Element, reader: Reader) -> Propeller:
    if e.quantity("minpitch", 0.0) != e.quantity("maxpitch", 0.0):
        raise e.error("a variable-pitch <propeller> is not supported")
    thrust, power = _grid(e, "C_THRUST", reader), _grid(e, "C_POWER", reader)
    if thrust is None or power is None:
        raise e.error("<propeller> needs the tables C_THRUST and C_POWER")
    orient = mount.child("orient")
    _, pitch, yaw = orient.triplet("RAD") if orient else (0.0, 0.0, 0.0)
    return Propeller(
        location=mount.required("location").triplet("IN"),
        pitch=pitch,
        yaw=yaw,
        sense=1.0 if mount.quantity("sense", 1.0) >= 0 else -1.0,
        p_factor=mount.quantity("p_factor", 0.0),
        diameter=e.positive("diameter", unit="FT"),
        inertia=e.positive("ixx", unit="SLUG*FT2"),
        gear_ratio=e.positive("gearratio", 1.0),
        gyroscopic_sign=-1.0 if e.number(e.get("version") or "1") > 1 else 1.0,
        thrust_factor=e.quantity("ct_factor", 1.0),
        power_factor=e.quantity("cp_factor", 1.0),
        thrust=thrust,
        power=power,
        thrust_mach=_grid(e, "CT_MACH", reader),
        power_mach=_grid(e, "CP_MACH", reader),
    )
