"""The stages of one frame, in JSBSim's order."""

from jaxsim.airframe.aerodynamics import AerodynamicsStage
from jaxsim.airframe.air_data import AirDataStage
from jaxsim.airframe.ambient import AtmosphereStage
from jaxsim.airframe.contacts import ContactsStage
from jaxsim.airframe.external import ExternalLoadsStage
from jaxsim.airframe.mass import MassStage
from jaxsim.airframe.part_functions import FunctionsStage
from jaxsim.controls.channels import ControlsStage
from jaxsim.core.clock import ClockStage
from jaxsim.core.stage import Stage, Stages
from jaxsim.dynamics.interface import Dynamics
from jaxsim.dynamics.motion_stages import (
    AccelerationsStage,
    KinematicsStage,
    PropagationStage,
    TotalLoadStage,
)
from jaxsim.dynamics.rigid_body import RigidBody
from jaxsim.ground.friction import FrictionStage
from jaxsim.ground.reactions import GroundStage
from jaxsim.parsers.airframe import Airframe
from jaxsim.parsers.description import Description
from jaxsim.parsers.parts import PartFunctions
from jaxsim.propulsion.powerplant import PropulsionStage


def aircraft_stages(description: Description, airframe: Airframe, dynamics: Dynamics) -> Stages:
    def functions(part: str) -> PartFunctions:
        return airframe.functions.get(part, PartFunctions())

    def with_functions(part: str, stage: Stage) -> Stage:
        own = functions(part)
        return Stages(FunctionsStage(own.pre), stage, FunctionsStage(own.post))

    contacts, friction = ContactsStage(airframe.equipment.contacts), Stage()
    if isinstance(dynamics, RigidBody):
        contacts, friction = GroundStage(contacts.contacts, dynamics), FrictionStage(dynamics)
    external: Stage = ExternalLoadsStage(airframe)
    return Stages(
        ClockStage(),
        PropagationStage(dynamics),
        KinematicsStage(dynamics),
        AtmosphereStage(),
        ControlsStage(description),
        with_functions("mass_balance", MassStage(airframe)),
        TotalLoadStage(
            dynamics,
            AirDataStage(airframe.metrics),
            with_functions("propulsion", PropulsionStage(airframe)),
            AerodynamicsStage(airframe.aerodynamics, airframe.metrics),
            FunctionsStage(functions("aerodynamics").post),
            with_functions("ground_reactions", contacts),
            # With no load to compute, JSBSim evaluates these functions only when they are read.
            with_functions("external_reactions", external) if airframe.external_loads else external,
            friction,
        ),
        with_functions("metrics", Stage()),
        AccelerationsStage(dynamics),
    )


def with_events(stages: Stages, events: Stage) -> Stages:
    """Return a flight's stages. Trim and linear analysis use ``stages``, which fire no event."""
    clock, *others = stages.stages
    return Stages(clock, events, *others)


def controls_stages(description: Description) -> Stages:
    """Return the stages of a control system that runs without an airframe."""
    return Stages(ClockStage(yields_to_inputs=True), ControlsStage(description))
