"""Scenario files: an aircraft, the cases to draw, their inputs, a cost, and what to tune."""

from jaxsim.scenario.scenario import BUILTIN_SCENARIO, Scenario, load_scenario

__all__ = ["BUILTIN_SCENARIO", "Scenario", "load_scenario"]
