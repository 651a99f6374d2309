"""Optimal trajectories: shooting, under an augmented Lagrangian."""
