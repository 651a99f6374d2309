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
    """A point to fly through. ``north`` and ``east`` are in feet from the start."""

    north: float
    east: float
    altitude: float | None = None
    within: Annotated[float, Field(ge=0)] = 0.0


class Zone(TomlTable):
    """A circular no-fly zone. Its centre is in feet from the start, and its radius in feet."""

    north: float
    east: float
    radius: Positive


class Control(Span):
    """The limits of a planned control, and its maximum rate of change per second."""

    at_least: float
    at_most: float
    rate: Positive | None = None


class PlanTable(TomlTable):
    """The ``[plan]`` table."""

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
