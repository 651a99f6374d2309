"""A model as stand-alone C99."""

from jaxsim.export.files import Export, export_c

__all__ = ["Export", "export_c"]
