"""Flies a scenario's cases in jaxsim and in the ``jsbsim`` package, and compares them."""

from jaxsim.verify.comparison import Comparison, compare

__all__ = ["Comparison", "compare"]
