"""A solver for nonlinear programs. It knows nothing of trajectories."""
