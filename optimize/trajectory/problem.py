"""The definition of a trajectory problem. Any number in it may be a traced value."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from jaxsim import Aircraft, ModelError, State
from jaxsim.parsers.errors import suggest
from jaxsim.simulation.case import Case

Span = Any  # a number, or a (low, high) pair in which either may be None
TIME = "t"


def ends(span: Span) -> tuple[Any, Any]:
    """Return a span's lower and upper bounds. For an equality, both are the same object."""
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
    """The argument of a problem's functions: ``"t"``, and each state, control and parameter.

    With an aircraft as the dynamics, its properties take the place of the states.
    """

    def __missing__(self, name: str) -> Any:
        raise ModelError(f"the problem has no {name}{suggest(name, self)}")


@dataclass(frozen=True)
class Variable:
    """A state, a control, a parameter or the duration of a ``Problem``.

    A pair is ``(low, high)``, and either bound may be None. All values are in the variable's units.

    Attributes:
        bounds: a pair that holds along the whole path, and at every iterate of the solver.
        guess: the initial guess: a number, or values at evenly spaced times. The default is a
            straight line from ``initial`` to ``final``, or the middle of the bounds.
        initial: the value at the start: a number or a pair. By default it is free.
        final: the value at the end: a number or a pair. By default it is free.
        rate: a control's rate limit per second: a magnitude or a pair.
        periodic: the final value must equal the initial value plus this: 0, or 2π for a heading.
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
    """An aircraft as the dynamics of a ``Problem``.

    The problem's controls are the aircraft's inputs, and its parameters are the aircraft's tunable
    parameters. A ``jaxsim.Case`` serves too. Use ``Flown`` to optimise the start, or to copy one
    control to several inputs.

    Attributes:
        aircraft: what flies.
        start: a state, or a batch of states (as in several winds) that all fly the same controls.
            It may also be a function that makes the start from the problem's parameters. Parameters
            whose names begin with ``ic/`` go only to that function.
        inputs: further inputs: for each, a constant or the name of a control to copy.
        record: further properties to include in the solution.
        engine: the back end: ``"fused"``, ``"scan"`` or ``"auto"``.
    """

    aircraft: Aircraft
    start: State | Callable[[Point], State]
    inputs: Mapping[str, Any] = field(default_factory=dict)
    record: Sequence[str] = ()
    engine: str = "auto"


Constraints = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Problem:
    """An optimal control problem: minimise the sum of the costs, subject to the constraints.

    Every function takes a point, which maps ``"t"`` and the name of each state, control and
    parameter to its value. With an aircraft, the point also gives its properties.

    Constraints are given by name. Each is a span on the variable or property of that name, or else
    a tuple of a function and a span. A span is a number, for an equality, or a ``(low, high)`` pair
    in which either bound may be None.

    With a ``jaxsim.Case`` as the dynamics, the aircraft flies with the case's params, inputs,
    controller and key. The problem's controls and parameters replace any inputs and params of the
    same names, and the solution includes the case's ``record``. The case's ``seconds`` is the
    default upper bound of a free duration. Its ``start`` may be a batch: inequalities then hold for
    each start, and equalities and costs apply to the mean. The case must have no ``cost``.

    Attributes:
        dynamics: a function that returns each state's rate of change by name; or, for an aircraft,
            a ``Case`` or a ``Flown``.
        duration: the length in seconds: a number, or a ``Variable`` with a guess or an upper bound.
        states: the states by name. An aircraft has its own, so give none with it.
        controls: the controls by name. They are linear between nodes.
        parameters: the unknowns that are constant over time, by name.
        path: constraints that hold throughout.
        via: the constraints at each waypoint, in order. The times between waypoints are free.
        boundary: constraints at the end. Their functions take the first point and the last.
        running_cost: a function that is integrated over time.
        terminal_cost: a function of the last point.
        minimax_cost: a function whose largest value along the path is added to the cost.
        leg_shares: a guess at the relative duration of each leg. There is one more leg than there
            are waypoints.

    Raises:
        ValueError: if names clash, ``states`` doesn't suit the dynamics, a variable has an option
            that doesn't apply to it, the case has a cost, or ``leg_shares`` has the wrong length.

    Example:
        >>> import jaxsim
        >>> from jaxsim.optimize import Problem, Variable
        >>> aircraft = jaxsim.load("trainer")
        >>> start = aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})
        >>> fastest_climb = Problem(
        ...     jaxsim.Case(aircraft, start, 30.0, inputs={"ap/altitude_hold": 1.0}),
        ...     duration=Variable(guess=20.0),
        ...     controls={"ap/altitude_setpoint": Variable((3900.0, 4300.0))},
        ...     boundary={"position/h-sl-ft": 4030.0},
        ...     terminal_cost=lambda p: p["t"],
        ... )
        >>> fastest_climb.has_aircraft
        True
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
    leg_shares: Sequence[Any] | None = None

    @property
    def has_aircraft(self) -> bool:
        """Whether the dynamics are an aircraft, and not a function."""
        return isinstance(self.dynamics, Case | Flown)

    @property
    def legs(self) -> int:
        """The number of legs, which is one more than the number of waypoints."""
        return len(self.via) + 1

    def __post_init__(self) -> None:
        if isinstance(self.dynamics, Case) and self.dynamics.cost:
            raise ValueError("a problem has its own costs; give the case's cost as running_cost")
        names = [TIME, *self.states, *self.controls, *self.parameters]
        for name in (name for name in names if names.count(name) > 1):
            raise ValueError(f"the name {name} is used twice; {TIME} is reserved for the time")
        if self.has_aircraft == bool(self.states):
            raise ValueError(
                "give states if the dynamics are a function, and none with an aircraft"
            )
        for name, variable in (*self.states.items(), *self.parameters.items()):
            over_time = (variable.initial, variable.final, variable.periodic)
            if variable.rate is not None or (
                name in self.parameters and any(x is not None for x in over_time)
            ):
                raise ValueError(
                    f"{name}: only a control takes rate, "
                    "and a parameter takes no initial, final or periodic"
                )
        if self.leg_shares is not None and len(self.leg_shares) != self.legs:
            raise ValueError("leg_shares needs one more element than there are waypoints")
