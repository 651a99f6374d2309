"""Export of a model as stand-alone C99."""

from jaxsim.export.c_files import export_c

__all__ = ["export_c"]
