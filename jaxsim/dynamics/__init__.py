"""The equations of motion, and their initial conditions."""
