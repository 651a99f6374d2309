"""Draws the dispersed values of a batch of cases."""
