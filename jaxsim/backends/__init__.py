"""Runs a step over time. An engine knows arrays and primitives, and nothing of aircraft."""
