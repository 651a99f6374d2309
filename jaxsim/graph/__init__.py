"""Deferred scalar JAX.

Equations run once on ``Node``s, which only note the JAX operation that is due. Constants fold on
the spot, and a ``Program`` then plays into JAX just the operations that its outputs need.
"""
