"""Equations of motion, and trim."""
