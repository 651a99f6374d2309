"""A batched, differentiable flight simulator that runs JSBSim XML in JAX."""

from jaxsim.aircraft import Aircraft
from jaxsim.case import Case
from jaxsim.cost import Properties
from jaxsim.devices import shard
from jaxsim.dynamics.modes import LinearModel, Mode
from jaxsim.dynamics.point_mass import PointMass
from jaxsim.engines.loop import EngineError
from jaxsim.flight import Flight, simulate
from jaxsim.linear import linearize
from jaxsim.loading import load, load_controls
from jaxsim.parsers.errors import ModelError, ModelWarning
from jaxsim.replay import Controls
from jaxsim.stability import Margins, margins
from jaxsim.state import State
from jaxsim.status import Status, TrimError

__version__ = "0.1.0"

__all__ = [
    "Aircraft",
    "Case",
    "Controls",
    "EngineError",
    "Flight",
    "LinearModel",
    "Margins",
    "Mode",
    "ModelError",
    "ModelWarning",
    "PointMass",
    "Properties",
    "State",
    "Status",
    "TrimError",
    "linearize",
    "load",
    "load_controls",
    "margins",
    "shard",
    "simulate",
]
