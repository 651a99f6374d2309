"""Parser for the airframe, which is everything in an ``<fdm_config>`` except the controls."""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from jaxsim.parsers.aerodynamics import Aerodynamics, read_aerodynamics
from jaxsim.parsers.document import Element
from jaxsim.parsers.equipment import Equipment
from jaxsim.parsers.expressions import Function
from jaxsim.parsers.external import ExternalLoad, read_external_load
from jaxsim.parsers.functions import read_leading_functions
from jaxsim.parsers.mass import (
    MassBalance,
    Triplet,
    named_location,
    read_mass_balance,
)
from jaxsim.parsers.propulsion import Engine, read_engine
from jaxsim.parsers.reader import Reader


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
    aerodynamics: Aerodynamics
    external_loads: tuple[ExternalLoad, ...]
    functions: dict[str, tuple[Function, ...]]  # functions that run before a part, by its tag

    @property
    def all_functions(self) -> list[Function]:
        engines = (engine.functions for engine in self.engines)
        aerodynamics = self.aerodynamics
        return [
            *chain(*self.functions.values(), *engines, aerodynamics.functions, *aerodynamics.axes)
        ]


def read_airframe(root: Element, folder: Path, equipment: Equipment, reader: Reader) -> Airframe:
    def parts(tag: str) -> list[Element]:
        return reader.parts(root, tag, folder)

    within = partial(reader.within, root, folder)
    for unsupported in (*root.children("planet", "child"), *within("buoyant_forces", "gas_cell")):
        raise unsupported.error(f"<{unsupported.tag}> is not supported")
    for tag in ("metrics", "mass_balance", "aerodynamics"):
        root.required(tag)
    return Airframe(
        functions={
            tag: tuple(f for part in parts(tag) for f in read_leading_functions(part, reader))
            for tag in ("mass_balance", "propulsion", "external_reactions")
        },
        metrics=_metrics(*parts("metrics")),
        mass=read_mass_balance(*parts("mass_balance")),
        equipment=equipment,
        engines=tuple(
            read_engine(engine, index, len(equipment.tanks), folder, reader)
            for index, engine in enumerate(within("propulsion", "engine"))
        ),
        aerodynamics=read_aerodynamics(parts("aerodynamics")[0], reader),
        external_loads=tuple(
            read_external_load(load, reader)
            for load in within("external_reactions", "force", "moment")
        ),
    )


def _metrics(e: Element) -> Metrics:
    return Metrics(
        wing_area=e.positive("wingarea", unit="FT2"),
        span=e.positive("wingspan", unit="FT"),
        chord=e.positive("chord", unit="FT"),
        incidence=e.quantity("wing_incidence", 0.0, "RAD"),
        horizontal_tail_area=e.quantity("htailarea", 0.0, "FT2"),
        horizontal_tail_arm=e.quantity("htailarm", 0.0, "FT"),
        vertical_tail_area=e.quantity("vtailarea", 0.0, "FT2"),
        vertical_tail_arm=e.quantity("vtailarm", 0.0, "FT"),
        reference_point=named_location(e, "AERORP"),
        eye_point=named_location(e, "EYEPOINT"),
        visual_point=named_location(e, "VRP"),
    )
