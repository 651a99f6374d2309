"""The fused engine: a whole flight, or its gradient, as one compiled kernel."""
