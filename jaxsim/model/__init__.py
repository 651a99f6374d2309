"""Builds a model from its description: its stages, its parameters and its trim."""
