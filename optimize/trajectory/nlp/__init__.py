"""A general solver for nonlinear programs, independent of trajectories."""
