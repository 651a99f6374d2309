"""Runs a model over time: ``Case``, ``simulate`` and ``replay``."""
