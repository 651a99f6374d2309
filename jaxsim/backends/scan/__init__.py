"""The ``scan`` back end, which runs any JAX code on any device."""
