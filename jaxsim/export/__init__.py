"""Export of a model as stand-alone C99, or as an FMI co-simulation unit."""

from jaxsim.export.c_files import export_c
from jaxsim.export.fmu_archive import export_fmu

__all__ = ["export_c", "export_fmu"]
