"""Parameter tuning by gradient descent over batches of dispersed flights."""
