"""The stages of one frame, in JSBSim's order."""

from jaxsim.airframe.aerodynamics import AerodynamicsStage
from jaxsim.airframe.air_data import AirDataStage
from jaxsim.airframe.atmosphere import AtmosphereStage
from jaxsim.airframe.contacts import ContactsStage
from jaxsim.airframe.external import ExternalLoadsStage
from jaxsim.airframe.mass import MassStage
from jaxsim.controls.channels import ControlsStage
from jaxsim.core.clock import ClockStage
from jaxsim.core.stage import Stages
from jaxsim.dynamics.interface import Dynamics
from jaxsim.dynamics.motion_stages import (
    AccelerationsStage,
    KinematicsStage,
    PropagationStage,
    TotalLoadStage,
)
from jaxsim.parsers.airframe import Airframe
from jaxsim.parsers.description import Description
from jaxsim.propulsion.powerplant import PropulsionStage


def aircraft_stages(description: Description, airframe: Airframe, dynamics: Dynamics) -> Stages:
    """Return the stages of a whole aircraft."""
    return Stages(
        ClockStage(),
        PropagationStage(dynamics),
        KinematicsStage(dynamics),
        AtmosphereStage(),
        ControlsStage(description),
        MassStage(airframe),
        TotalLoadStage(
            dynamics,
            AirDataStage(airframe.metrics),
            PropulsionStage(airframe),
            AerodynamicsStage(airframe.aerodynamics, airframe.metrics),
            ContactsStage(airframe.equipment.contacts),
            ExternalLoadsStage(airframe),
        ),
        AccelerationsStage(dynamics),
    )


def controls_stages(description: Description) -> Stages:
    """Return the stages of a control system that runs without an airframe."""
    return Stages(ClockStage(yields_to_inputs=True), ControlsStage(description))
