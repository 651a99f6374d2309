"""A solver for batches of sparse nonlinear programs, independent of trajectories.

Every array has the batch as its last axis, and each program of a batch is called a member.
"""
