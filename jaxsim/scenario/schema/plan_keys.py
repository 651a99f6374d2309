"""The keys of ``[plan]``."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from jaxsim.scenario.schema.common import (
    Names,
    Positive,
    Span,
    TomlTable,
    as_list,
    as_word,
)


class Waypoint(TomlTable):
    """In feet from the start."""

    north: float
    east: float
    altitude: float | None = None
    within: Annotated[float, Field(ge=0)] = 0.0


class Zone(TomlTable):
    north: float
    east: float
    radius: Positive


class Control(Span):
    at_least: float
    at_most: float
    rate: Positive | None = None


class PlanTable(TomlTable):
    waypoints: Annotated[
        list[Waypoint], BeforeValidator(as_list), Field(min_length=1, max_length=12)
    ]
    avoid: Annotated[list[Zone], BeforeValidator(as_list), Field(max_length=50)] = []
    minimize: Annotated[Literal["time", "fuel"], BeforeValidator(as_word)] = "time"
    margin: Annotated[float, Field(ge=0)] = 100.0
    heading: str | None = None
    turn_rate: Positive | None = None
    controls: dict[str, Control] = {}
    limits: dict[str, Span] = {}
    params: Names = []
    cases: Annotated[int, Field(ge=1, le=64)] = 1
    intervals: Annotated[int, Field(ge=2, le=100)] | None = None
