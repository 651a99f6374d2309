"""Controller tuning, parameter estimation and trajectory optimisation."""

from jaxsim.optimize.costs import Term, mean_squares, tuning_costs
from jaxsim.optimize.goals.at_event import AtEvent
from jaxsim.optimize.goals.goal import DelayMargin, DiskMargin, GainMargin, Goal, PhaseMargin
from jaxsim.optimize.goals.limit import Limit
from jaxsim.optimize.goals.norms import Effort, Rate, Rejection, Tracking
from jaxsim.optimize.goals.oscillation import Oscillation
from jaxsim.optimize.goals.step_response import Overshoot, Settling
from jaxsim.optimize.gradient_check import GradientCheck, GradientFinding, check_gradient
from jaxsim.optimize.identification.fitting import Fit, fit
from jaxsim.optimize.parameter_space import Bounds
from jaxsim.optimize.trajectory.nlp.iterate import Verdict
from jaxsim.optimize.trajectory.problem import Flown, Problem, Variable
from jaxsim.optimize.trajectory.solution import Solution
from jaxsim.optimize.trajectory.solver import solve
from jaxsim.optimize.trusted_gradient import trusted_value_and_grad
from jaxsim.optimize.tuning.first_order import default_optimizer
from jaxsim.optimize.tuning.scoring import Score
from jaxsim.optimize.tuning.tune import Tuning, TuningInterrupted, tune

__all__ = [
    "AtEvent",
    "Bounds",
    "DelayMargin",
    "DiskMargin",
    "Effort",
    "Fit",
    "Flown",
    "GainMargin",
    "Goal",
    "GradientCheck",
    "GradientFinding",
    "Limit",
    "Oscillation",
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
    "check_gradient",
    "default_optimizer",
    "fit",
    "mean_squares",
    "solve",
    "trusted_value_and_grad",
    "tune",
    "tuning_costs",
]
