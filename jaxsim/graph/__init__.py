"""Deferred scalar JAX.

Equations run once on ``Node``s, which record each JAX operation without running it. Constants are
folded at once, and a ``Program`` then runs only the operations that its outputs need.
"""
