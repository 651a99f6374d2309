"""Linear models, their modes, and the stability margins of feedback loops."""
