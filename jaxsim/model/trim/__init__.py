"""Trim: the equations of steady flight, and the Newton solver for them."""
