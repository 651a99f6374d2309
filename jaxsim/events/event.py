"""``Event``, with which Python code and scenarios describe an event."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from pathlib import Path

from jaxsim.airframe.run_settings import TERMINATE
from jaxsim.parsers.conditions import RELATIONS, Condition, Relation
from jaxsim.parsers.document import Number, Param, Ref
from jaxsim.parsers.errors import ModelError, Source
from jaxsim.parsers.events import Assignment, EventRule, Recording, event_name
from jaxsim.parsers.names import canonical, to_number

_COMPARISON = re.compile(
    r"\s*(\S+?)(?:\s*([<>]=?|[=!]=)\s*|\s+(eq|ne|lt|le|gt|ge)\s+)(\S+)\s*", re.IGNORECASE
)


@dataclass(frozen=True)
class Event:
    """Something that happens during a flight, in the first frame after its condition holds.

    Events run inside the kernel, in the order given, before the controls. ``Flight.events``
    reports on each. So do the properties ``event/NAME/count``, ``event/NAME/time-sec`` and
    ``event/NAME/PROPERTY``, which are 0 until it fires. Gradients follow the moment of an event.

    Its numbers are parameters, which can be dispersed and tuned: ``NAME:threshold`` (and
    ``NAME:threshold#2`` for a second comparison), ``NAME:delay``, ``NAME:ramp``, and
    ``NAME:PROPERTY`` for each value that it sets.

    Attributes:
        name: the event's name. In keys it is in lower case, with hyphens for other characters.
        when: comparisons of a property with a number or another property, joined by ``and`` and
            ``or``. A list of such texts must all hold.
        set: the properties to set, each to a number or to another property's value.
        delay: the seconds from the condition to the firing.
        ramp: the seconds over which the properties move to their new values. The default is a step.
        record: the properties to note when it fires.
        ends: end the flight when it fires, with the status ``ENDED``.
        repeat: fire each time that the condition becomes true, and not only the first time.

    Raises:
        ModelError: if the condition or a property's name is malformed, or a time is negative.

    Example:
        >>> import jaxsim
        >>> aircraft = jaxsim.load("trainer")
        >>> start = aircraft.trim({"ic/h-agl-ft": 0.0, "fcs/throttle-cmd-norm": 1.0})
        >>> pull = {"fcs/elevator-cmd-norm": -0.3}
        >>> rotate = jaxsim.Event("rotate", when="velocities/vc-kts >= 60", set=pull)
        >>> north = "position/from-start-neu-n-ft"
        >>> airborne = jaxsim.Event("airborne", when="gear/wow == 0", record=[north], ends=True)
        >>> flight = jaxsim.simulate(aircraft, start, seconds=40.0, events=[rotate, airborne])
        >>> bool(flight.ended), 700 < float(flight.events["airborne"][north]) < 1500
        (True, True)
    """

    name: str
    when: str | Sequence[str]
    _: KW_ONLY
    set: Mapping[str, float | str] = field(default_factory=dict, hash=False)
    delay: float = 0.0
    ramp: float = 0.0
    record: Sequence[str] = ()
    ends: bool = False
    repeat: bool = False

    def __post_init__(self) -> None:
        for name in ("when", "record"):
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))
        object.__setattr__(self, "set", dict(self.set))
        self.rule()

    def rule(self) -> EventRule:
        """Return the internal description that a script's events share."""
        return _RuleBuilder(self).build()


class _RuleBuilder:
    def __init__(self, event: Event) -> None:
        self._event, self._name = event, event_name(event.name)
        self._source = Source(Path(f"event {event.name!r}"))
        self._numbers: list[Number] = []
        self._uses: Counter[str] = Counter()

    def build(self) -> EventRule:
        event = self._event
        if not (0 <= event.delay < math.inf and 0 <= event.ramp < math.inf):
            raise self._error("delay and ramp must be 0 or more seconds")
        if not event.when:
            raise self._error("it needs a condition, such as 'position/h-agl-ft < 50'")
        condition = Condition(True, tuple(map(self._alternatives, event.when)))
        ramp = self._number(event.ramp, "ramp") if event.ramp else None
        assignments = [self._assignment(name, value, ramp) for name, value in event.set.items()]
        assignments += [Assignment(TERMINATE, Number(1.0), self._source)] * event.ends
        recorded = map(self._ref, event.record)
        return EventRule(
            name=self._name,
            title=event.name,
            condition=condition,
            assignments=tuple(assignments),
            recordings=tuple(Recording(ref.name, ref, "") for ref in recorded),
            delay=self._number(event.delay, "delay"),
            source=self._source,
            repeats=event.repeat,
            numbers=tuple(self._numbers),
        )

    def _alternatives(self, text: str) -> Condition:
        def split(text: str, word: str) -> list[str]:
            return re.split(rf"\s+{word}\s+", text, flags=re.IGNORECASE)

        each = (tuple(map(self._relation, split(part, "and"))) for part in split(text, "or"))
        return Condition(False, tuple(Condition(True, terms) for terms in each))

    def _relation(self, text: str) -> Relation:
        if not (match := _COMPARISON.fullmatch(text)):
            raise self._error(
                f"{text!r} is not a comparison; write one as 'position/h-agl-ft < 50', with <, <=, "
                ">, >=, == or !=, and join several with 'and' or 'or'"
            )
        relation = RELATIONS[(match[2] or match[3]).lower()]
        return Relation(self._ref(match[1]), relation, self._param(match[4], "threshold"))

    def _assignment(self, name: str, value: float | str, ramp: Number | None) -> Assignment:
        name = self._ref(name).name
        if not isinstance(value, str | Real):
            raise self._error(
                f"the value of {name} must be a plain number or a property; to vary it, give "
                f"'{self._name}:{name}' in params"
            )
        step = Assignment(name, self._param(value, name), self._source)
        return Assignment(name, step.value, self._source, False, "ramp", ramp) if ramp else step

    def _param(self, given: float | str, kind: str) -> Param:
        number = to_number(given) if isinstance(given, str) else given
        return self._ref(str(given)) if number is None else self._number(number, kind)

    def _number(self, value: float, kind: str) -> Number:
        if not math.isfinite(value):
            raise self._error(f"{kind} is {value}; it must be finite")
        self._uses[kind] += 1
        suffix = f"#{self._uses[kind]}" * (self._uses[kind] > 1)
        self._numbers.append(Number(float(value), f"{self._name}:{kind}{suffix}"))
        return self._numbers[-1]

    def _ref(self, text: str) -> Ref:
        if not (name := canonical(text.strip().removeprefix("-"))):
            raise self._error(f"expected a property's name, found {text!r}")
        return Ref(name, self._source, text.strip().startswith("-"))

    def _error(self, cause: str) -> ModelError:
        return ModelError(cause, self._source)
