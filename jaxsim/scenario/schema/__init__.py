"""The tables and keys of a scenario file, as pydantic models."""
