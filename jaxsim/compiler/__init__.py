"""A compiler from jaxprs to straight-line scalar code. It knows nothing about aircraft."""
