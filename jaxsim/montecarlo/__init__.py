"""Random draws of the dispersed values in a batch of cases."""
