"""Estimation of a model's parameters from a flight log."""
