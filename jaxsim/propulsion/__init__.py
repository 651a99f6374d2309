"""Engines, the thrusters that they drive, and the tanks that they draw from."""
