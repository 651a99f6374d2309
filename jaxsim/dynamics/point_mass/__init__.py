"""Coordinated flight over a flat Earth, with or without an airframe."""
