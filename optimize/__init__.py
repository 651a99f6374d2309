"""Tuning by gradient, with optax."""

from jaxsim.optimize.costs import Term, mean_squares, tuning_costs
from jaxsim.optimize.descent import default_optimizer
from jaxsim.optimize.fitting import Fit, fit
from jaxsim.optimize.gains import Tuning, TuningInterrupted, tune
from jaxsim.optimize.goals import (
    DelayMargin,
    Effort,
    GainMargin,
    Goal,
    Limit,
    Overshoot,
    PhaseMargin,
    Rate,
    Rejection,
    Settling,
    Tracking,
)
from jaxsim.optimize.scoring import Score
from jaxsim.optimize.space import Bounds

__all__ = [
    "Bounds",
    "DelayMargin",
    "Effort",
    "Fit",
    "GainMargin",
    "Goal",
    "Limit",
    "Overshoot",
    "PhaseMargin",
    "Rate",
    "Rejection",
    "Score",
    "Settling",
    "Term",
    "Tracking",
    "Tuning",
    "TuningInterrupted",
    "default_optimizer",
    "fit",
    "mean_squares",
    "tune",
    "tuning_costs",
]
