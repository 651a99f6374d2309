"""Scenario files, which describe an aircraft, its random cases, a cost and what to tune."""

from jaxsim.scenario.building import BUILTIN_SCENARIO, load_scenario
from jaxsim.scenario.scenario import Scenario

__all__ = ["BUILTIN_SCENARIO", "Scenario", "load_scenario"]
