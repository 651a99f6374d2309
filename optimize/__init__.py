"""Tuning, fitting and optimal trajectories."""

from jaxsim.optimize.costs import Term, mean_squares, tuning_costs
from jaxsim.optimize.descent import default_optimizer
from jaxsim.optimize.fitting import Fit, fit
from jaxsim.optimize.gains import Tuning, TuningInterrupted, tune
from jaxsim.optimize.goals import DelayMargin, GainMargin, Goal, PhaseMargin
from jaxsim.optimize.responses import Effort, Limit, Overshoot, Rate, Rejection, Settling, Tracking
from jaxsim.optimize.scoring import Score
from jaxsim.optimize.space import Bounds
from jaxsim.optimize.trajectory.lagrangian import Verdict
from jaxsim.optimize.trajectory.problem import Flown, Problem, Variable
from jaxsim.optimize.trajectory.solving import Solution, solve

__all__ = [
    "Bounds",
    "DelayMargin",
    "Effort",
    "Fit",
    "Flown",
    "GainMargin",
    "Goal",
    "Limit",
    "Overshoot",
    "PhaseMargin",
    "Problem",
    "Rate",
    "Rejection",
    "Score",
    "Settling",
    "Solution",
    "Term",
    "Tracking",
    "Tuning",
    "TuningInterrupted",
    "Variable",
    "Verdict",
    "default_optimizer",
    "fit",
    "mean_squares",
    "solve",
    "tune",
    "tuning_costs",
]
