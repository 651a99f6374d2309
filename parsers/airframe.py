"""Parser for the airframe, which is everything in an ``<fdm_config>`` except the controls."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from jaxsim.parsers.aerodynamics import Aerodynamics, read_aerodynamics
from jaxsim.parsers.document import Element
from jaxsim.parsers.equipment import Equipment
from jaxsim.parsers.expressions import Function
from jaxsim.parsers.external import ExternalLoad, read_external_load
from jaxsim.parsers.mass import MassBalance, Triplet, named_locations, read_mass_balance
from jaxsim.parsers.parts import Part, PartFunctions
from jaxsim.parsers.propulsion import Engine, read_engine
from jaxsim.parsers.reader import Reader
from jaxsim.parsers.unread import report_unread


@dataclass(frozen=True)
class Metrics:
    wing_area: float  # ft²
    span: float  # ft
    chord: float
    incidence: float  # rad
    horizontal_tail_area: float
    horizontal_tail_arm: float
    vertical_tail_area: float
    vertical_tail_arm: float
    reference_point: Triplet
    eye_point: Triplet
    visual_point: Triplet


@dataclass(frozen=True)
class Airframe:
    metrics: Metrics
    mass: MassBalance
    equipment: Equipment
    engines: tuple[Engine, ...]
    refuel_rate: float  # lb/s
    dump_rate: float
    aerodynamics: Aerodynamics
    external_loads: tuple[ExternalLoad, ...]
    functions: dict[str, PartFunctions]  # by the tag of each part that the aircraft has

    @property
    def all_functions(self) -> list[Function]:
        groups = (*self.functions.values(), *(engine.functions for engine in self.engines))
        return [*chain(*((*each.pre, *each.post) for each in groups), *self.aerodynamics.axes)]


def read_airframe(
    root: Element, parts: Mapping[str, Part], folder: Path, equipment: Equipment, reader: Reader
) -> Airframe:
    """Read the airframe, and raise every obstacle that has been found in the model so far."""
    obstacles = reader.obstacles

    def within(tag: str, *children: str) -> list[Element]:
        return parts[tag].children(*children) if tag in parts else []

    def rate(tag: str, default: float) -> float:
        part = parts.get("propulsion")
        return (part.quantity(tag, default, "LBS/MIN") if part else default) / 60

    for unsupported in (*root.children("planet", "child"), *within("buoyant_forces", "gas_cell")):
        obstacles.add(unsupported.error(f"<{unsupported.tag}> is not supported"))
    obstacles.each(root.required, ("metrics", "mass_balance", "aerodynamics"))
    functions = {tag: part.functions(reader) for tag, part in parts.items() if tag[:4] != "aero"}
    metrics = obstacles.each(_metrics, filter(None, [parts.get("metrics")]))
    mass = obstacles.each(read_mass_balance, filter(None, [parts.get("mass_balance")]))
    tank_count = len(within("propulsion", "tank"))
    engines = obstacles.each(
        lambda item: read_engine(item[1], item[0], tank_count, folder, reader),
        enumerate(within("propulsion", "engine")),
    )
    if part := parts.get("aerodynamics"):
        functions["aerodynamics"] = part.functions(reader)
    aerodynamics = obstacles.each(
        lambda part: read_aerodynamics(part, functions["aerodynamics"].pre, reader),
        filter(None, [part]),
    )
    loads = obstacles.each(
        lambda load: read_external_load(load, reader),
        within("external_reactions", "force", "moment"),
    )
    obstacles.raise_any()
    airframe = Airframe(
        metrics=metrics[0],
        mass=mass[0],
        equipment=equipment,
        engines=engines,
        refuel_rate=rate("refuel-rate", 6000.0),
        dump_rate=rate("dump-rate", 0.0),
        aerodynamics=aerodynamics[0],
        external_loads=loads,
        functions=functions,
    )
    root.accept("input", "output")  # they open sockets and write logs
    for document in (root.document, *reader.airframe_documents):
        report_unread(document.root, is_airframe=True)
    return airframe


def _metrics(e: Element) -> Metrics:
    def size(tag: str, unit: str) -> float:
        if (value := e.quantity(tag, 0.0, unit)) < 0:
            raise e.required(tag).error(f"<{tag}> can't be negative")
        if not e.child(tag):
            e.warn(f"<metrics> has no <{tag}>, so it is 0, as in JSBSim")
        return value

    reference_point, eye_point, visual_point = named_locations(e, "AERORP", "EYEPOINT", "VRP")
    return Metrics(
        wing_area=size("wingarea", "FT2"),
        span=size("wingspan", "FT"),
        chord=size("chord", "FT"),
        incidence=e.quantity("wing_incidence", 0.0, "RAD"),
        horizontal_tail_area=e.quantity("htailarea", 0.0, "FT2"),
        horizontal_tail_arm=e.quantity("htailarm", 0.0, "FT"),
        vertical_tail_area=e.quantity("vtailarea", 0.0, "FT2"),
        vertical_tail_arm=e.quantity("vtailarm", 0.0, "FT"),
        reference_point=reference_point,
        eye_point=eye_point,
        visual_point=visual_point,
    )
