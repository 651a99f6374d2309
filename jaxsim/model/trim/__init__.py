"""Finds steady flight: the equations, and the Newton solver for them."""
