"""Trajectory optimisation by shooting, solved with an augmented Lagrangian."""
