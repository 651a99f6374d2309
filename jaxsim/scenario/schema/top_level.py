"""The keys of a scenario file."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, WrapValidator, model_validator

from jaxsim.dynamics.point_mass.attitude_commands import Command
from jaxsim.loading import BUILTIN, DEFAULT_DT
from jaxsim.model.aircraft_model import DynamicsName
from jaxsim.montecarlo.dispersions import MAX_CASES, Sampling
from jaxsim.scenario.schema.common import (
    ABSENT,
    BadKeyError,
    FileName,
    Names,
    Positive,
    TomlTable,
    as_list,
    as_word,
)
from jaxsim.scenario.schema.draw_keys import ZERO, Amount, CorrelationTable, MeasureTable, Signal
from jaxsim.scenario.schema.plan_keys import PlanTable
from jaxsim.scenario.schema.tuning_keys import CostTerm, GoalTable, Tune

MAX_FRAMES = 10_000_000


def _property_or_amount(given: Any, _: Any) -> str | Amount:
    return given if isinstance(given, str) else Amount.model_validate(given)


class EventTable(TomlTable):
    """One ``[[event]]`` table, which has the keys of ``jaxsim.Event``."""

    name: Annotated[str, Field(min_length=1)]
    when: Annotated[Names, Field(min_length=1)]
    set: dict[str, Annotated[Amount | str, WrapValidator(_property_or_amount)]] = {}
    delay: Amount = ZERO
    ramp: Amount = ZERO
    record: Names = []
    ends: bool = False
    repeat: bool = False

    @model_validator(mode="after")
    def _has_no_negative_time(self) -> Self:
        for key, time in (("delay", self.delay), ("ramp", self.ramp)):
            if time.value and time.value < 0 and not time.base:
                raise BadKeyError(key, f"expected 0 or more seconds, found {time.value:g}")
        return self

    @property
    def amounts(self) -> dict[tuple[str, ...], Amount]:
        """The event's numbers, by their keys within the table."""
        found: dict[tuple[str, ...], Amount] = {("delay",): self.delay, ("ramp",): self.ramp}
        found.update((("set", name), x) for name, x in self.set.items() if isinstance(x, Amount))
        return found


class ScenarioFile(TomlTable):
    """The top-level keys of a scenario file."""

    aircraft: FileName = BUILTIN
    airframe: FileName | None = None
    dynamics: DynamicsName | None = None
    command: Command | None = None
    systems: Annotated[list[FileName], BeforeValidator(as_list)] = []
    zero_missing: bool = False
    ground: bool = False
    levers: dict[str, str | list[str] | dict[str, float]] = {}
    dt: Positive = DEFAULT_DT
    seconds: Positive
    sample_seconds: Positive = 0.1
    cases: Annotated[int, Field(ge=1, le=MAX_CASES)] = 1024
    seed: Annotated[int, Field(ge=0, le=MAX_CASES)] = 0
    sampling: Annotated[Sampling, BeforeValidator(as_word)] = "random"
    record: Names = []
    initialize: FileName | None = None
    trim: bool = True
    start: dict[str, Amount] = {}
    params: dict[str, Amount] = {}
    inputs: dict[str, Signal] = {}
    correlation: Annotated[list[CorrelationTable], BeforeValidator(as_list)] = []
    event: Annotated[list[EventTable], BeforeValidator(as_list)] = []
    cost: Annotated[list[CostTerm], BeforeValidator(as_list)] = []
    goal: Annotated[list[GoalTable], BeforeValidator(as_list)] = []
    measure: Annotated[list[MeasureTable], BeforeValidator(as_list)] = []
    tune: Tune | None = None
    plan: PlanTable | None = None

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if not (self.start or self.initialize or self.ground):
            raise BadKeyError("start", ABSENT)
        if self.ground and self.dynamics == "point-mass":
            raise BadKeyError("ground", 'it needs a rigid body; remove dynamics = "point-mass"')
        if not 1 <= self.seconds / self.dt <= MAX_FRAMES:
            raise BadKeyError("seconds", f"a flight has 1 to {MAX_FRAMES:,} frames of dt")
        return self
