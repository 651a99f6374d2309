"""Tunes parameters by gradient descent over batches of dispersed flights."""
