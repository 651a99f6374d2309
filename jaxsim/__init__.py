"""A batched, differentiable flight simulator that runs JSBSim XML in JAX."""

from jaxsim.analysis.frequency import FrequencyResponse, frequency_response
from jaxsim.analysis.linear import linearize
from jaxsim.analysis.margins import Margins, margins
from jaxsim.analysis.modes import LinearModel, Mode
from jaxsim.backends.devices import shard
from jaxsim.backends.loop import EngineError
from jaxsim.core.state import State
from jaxsim.core.status import Status, TrimError
from jaxsim.dynamics.point_mass.block import PointMass
from jaxsim.events.event import Event
from jaxsim.loading import load, load_controls
from jaxsim.model.aircraft import Aircraft
from jaxsim.parsers.errors import ModelError, ModelWarning
from jaxsim.scripts.notices import Notice
from jaxsim.scripts.script import Script, ScriptRun, load_script
from jaxsim.simulation.case import Case, simulate
from jaxsim.simulation.flight import Flight
from jaxsim.simulation.policy import Policy
from jaxsim.simulation.replay import Controls
from jaxsim.simulation.user_functions import Properties

__version__ = "0.1.0"

__all__ = [
    "Aircraft",
    "Case",
    "Controls",
    "EngineError",
    "Event",
    "Flight",
    "FrequencyResponse",
    "LinearModel",
    "Margins",
    "Mode",
    "ModelError",
    "ModelWarning",
    "Notice",
    "PointMass",
    "Policy",
    "Properties",
    "Script",
    "ScriptRun",
    "State",
    "Status",
    "TrimError",
    "frequency_response",
    "linearize",
    "load",
    "load_controls",
    "load_script",
    "margins",
    "shard",
    "simulate",
]
