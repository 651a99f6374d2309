"""Dispersed cases, statistics of each flight, small probabilities, and what drives a result."""

from jaxsim.montecarlo.dispersions import Dispersions, Sample
from jaxsim.montecarlo.distributions import (
    Choice,
    Distribution,
    GridAxis,
    LogNormal,
    Normal,
    Uniform,
    Weibull,
    table_rows,
)
from jaxsim.montecarlo.estimates import Probability, counted_probability
from jaxsim.montecarlo.rare_events import rare_probability
from jaxsim.montecarlo.sensitivity import SobolIndex, rank_correlations, sobol_indices
from jaxsim.montecarlo.subset_simulation import RareProbability
from jaxsim.montecarlo.worst_cases import worst_cases
from jaxsim.simulation.reducers import (
    Final,
    Maximum,
    Mean,
    Minimum,
    Reducer,
    Rms,
    TimeBeyond,
    TimeOfMaximum,
    TimeOfMinimum,
)

__all__ = [
    "Choice",
    "Dispersions",
    "Distribution",
    "Final",
    "GridAxis",
    "LogNormal",
    "Maximum",
    "Mean",
    "Minimum",
    "Normal",
    "Probability",
    "RareProbability",
    "Reducer",
    "Rms",
    "Sample",
    "SobolIndex",
    "TimeBeyond",
    "TimeOfMaximum",
    "TimeOfMinimum",
    "Uniform",
    "Weibull",
    "counted_probability",
    "rank_correlations",
    "rare_probability",
    "sobol_indices",
    "table_rows",
    "worst_cases",
]
