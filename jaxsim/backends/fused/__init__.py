"""The ``fused`` back end, which runs a whole flight, or its gradient, as one compiled kernel."""
