"""Monte Carlo studies of a scenario: how often each goal is missed, why, and in which cases."""

from jaxsim.study.results import GoalRisk, Study
from jaxsim.study.running import run_study

__all__ = ["GoalRisk", "Study", "run_study"]
