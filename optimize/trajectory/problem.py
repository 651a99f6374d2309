"""The statement of a trajectory problem. Any number in it may be a traced one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from jaxsim import Aircraft, ModelError, State
from jaxsim.parsers.errors import suggest
from jaxsim.simulation.case import Case

Span = Any  # a number, or a pair of ends of which either may be None
TIME = "t"


def ends(span: Span) -> tuple[Any, Any]:
    """A lone number is both ends: the very same object."""
    if span is None:
        return None, None
    if not isinstance(span, tuple | list):
        return span, span
    low, high = span
    if isinstance(low, int | float) and isinstance(high, int | float):
        if low > high:
            raise ValueError(f"the lower end must come first, found {span}")
        return (low, low) if low == high else (low, high)
    return low, high


class Point(dict[str, Any]):
    """What a problem's functions are given: ``"t"``, and each state, control and parameter.

    With a loaded aircraft, its properties take the place of states.
    """

    def __missing__(self, name: str) -> Any:
        raise ModelError(f"the problem has no {name}{suggest(name, self)}")


@dataclass(frozen=True)
class Variable:
    """A state, a control, a parameter or the duration.

    Attributes:
        bounds: a pair that holds all along the path, and at every iterate.
        guess: a number, or values at even times.
        initial, final: a number or a pair. Without one it is free.
        rate: a control's greatest change per second, or a pair.
        periodic: it ends where it began, plus this: 0, or 2π for a heading.
    """

    bounds: Span = None
    _: KW_ONLY
    guess: Any = None
    initial: Span = None
    final: Span = None
    rate: Span = None
    periodic: Any = None


@dataclass(frozen=True)
class Flown:
    """A loaded aircraft as the dynamics. Controls are its inputs, and parameters its numbers.

    Attributes:
        start: a state; or a batch of them, as in several winds, all flown by the same controls. A
            function of the parameters may give it, and takes those that begin with ``ic/``.
        inputs: more inputs: a number to hold, or the name of a control to copy.
        record: more properties for the solution to hold.
    """

    aircraft: Aircraft
    start: State | Callable[[Point], State]
    inputs: Mapping[str, Any] = field(default_factory=dict)
    record: Sequence[str] = ()
    engine: str = "auto"


Constraints = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Problem:
    """Lowers the sum of its costs, each a function of a ``Point``.

    Constraints go by name. Each is a span on the variable or property of that name, or else a
    tuple of a function and a span.

    Attributes:
        dynamics: gives each state's rate, by name; or a ``Case`` or a ``Flown``, for an aircraft.
            A case flies with its own params, inputs, controller and key, and its
            ``seconds`` are the duration's default upper bound. Its ``start`` may be a batch.
        duration: a number, or a ``Variable`` with a guess or bounds.
        path: constraints that hold throughout.
        via: constraints for each waypoint, in order. The times between them are free.
        boundary: constraints at the end. Their functions take the first point and the last.
        running_cost: is integrated over time.
        terminal_cost: of the last point.
        minimax_cost: its greatest value counts.
    """

    dynamics: Callable[[Point], Mapping[str, Any]] | Case | Flown
    _: KW_ONLY
    duration: Any
    states: Mapping[str, Variable] = field(default_factory=dict)
    controls: Mapping[str, Variable] = field(default_factory=dict)
    parameters: Mapping[str, Variable] = field(default_factory=dict)
    path: Constraints = field(default_factory=dict)
    via: Sequence[Constraints] = ()
    boundary: Constraints = field(default_factory=dict)
    running_cost: Callable[[Point], Any] | None = None
    terminal_cost: Callable[[Point], Any] | None = None
    minimax_cost: Callable[[Point], Any] | None = None
    leg_shares: Sequence[Any] | None = None  # a guess at how the waypoints divide the duration

    @property
    def has_aircraft(self) -> bool:
        """Whether the dynamics are a loaded aircraft's, and not a function."""
        return isinstance(self.dynamics, Case | Flown)

    def __post_init__(self) -> None:
        if isinstance(self.dynamics, Case) and self.dynamics.cost:
            raise ValueError("a problem has its own costs; give the case's cost as running_cost")
        names = [TIME, *self.states, *self.controls, *self.parameters]
        for name in (name for name in names if names.count(name) > 1):
            raise ValueError(f"two things are named {name}; {TIME} is the time")
        if self.has_aircraft == bool(self.states):
            raise ValueError("a function for the dynamics needs states; an aircraft has its own")
        for name, variable in (*self.states.items(), *self.parameters.items()):
            over_time = (variable.initial, variable.final, variable.periodic)
            if variable.rate is not None or (
                name in self.parameters and any(x is not None for x in over_time)
            ):
                raise ValueError(f"{name}: only a control has a rate, and a parameter has no ends")
        if self.leg_shares is not None and len(self.leg_shares) != len(self.via) + 1:
            raise ValueError("leg_shares needs one more share than there are waypoints")
