"""From a jaxpr to straight-line scalar code. It knows primitives, and nothing of aircraft."""
