"""Tuning by gradient, with optax."""

from jaxsim.optimize.costs import Term, mean_squares, tuning_costs
from jaxsim.optimize.gains import Score, Tuning, default_optimizer, tune

__all__ = ["Score", "Term", "Tuning", "default_optimizer", "mean_squares", "tune", "tuning_costs"]
