"""Turns a scenario's ``[plan]`` into a trajectory problem, and solves it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import Aircraft, Case, TrimError, load
from jaxsim.airframe.constants import GRAVITY
from jaxsim.loading import BUILTIN_FOLDER
from jaxsim.optimize import Flown, Problem, Solution, Variable, Verdict, solve
from jaxsim.optimize.trajectory.problem import Point
from jaxsim.parsers.names import indexed
from jaxsim.scenario.route.initial_guess import guess_route
from jaxsim.scenario.route.planned_gains import GainGuard, MarginCheck
from jaxsim.scenario.scenario import Scenario
from jaxsim.scenario.schema.common import ABSENT
from jaxsim.scenario.schema.plan_keys import PlanTable, Waypoint, Zone
from jaxsim.simulation.run import as_floats

NORTH, EAST = "position/from-start-neu-n-ft", "position/from-start-neu-e-ft"
ALTITUDE, SPEED, FUEL = "position/h-sl-ft", "velocities/vc-kts", "propulsion/total-fuel-lbs"
_HEADING, _TRUE_SPEED, _THROTTLE = "attitude/psi-deg", "velocities/vt-fps", "fcs/throttle-cmd-norm"
_SHOWN = (NORTH, EAST, ALTITUDE, SPEED, _HEADING, "attitude/phi-deg", FUEL)

_DEFAULT_MAX_BANK = math.radians(30)  # sets the turn rate if the plan gives none
_SPEED_RANGE = (0.85, 1.25)  # fractions of the initial speed, under the built-in guidance
_MAX_CLIMB_GRADIENT = 0.15
_ALTITUDE_BAND = 100.0  # feet by which the altitude may leave the waypoints' range
_MAX_SECONDS = 1800.0
_MIN_SLACK = 0.005  # as a fraction of a zone's radius
_MAX_SUBSTEPS = 300


@dataclass(frozen=True)
class Route:
    """A planned route, with the aircraft that flew it and the problem that it solves.

    Attributes:
        margins: those of the loops whose gains were planned.
        notes: what was done to the gains for the sake of their margins.
    """

    aircraft: Aircraft
    plan: PlanTable
    problem: Problem
    solution: Solution
    margins: list[MarginCheck]
    notes: list[str]


def plan_route(
    planner: "Planner", engine: str = "auto", progress: Callable[[int], None] | None = None
) -> Route:
    """Solve a scenario's ``[plan]``. ``progress`` is called with each iteration's number."""
    problem, plan, notes = planner.problem(engine), planner.plan, []
    intervals = plan.intervals or max(12, 6 * len(plan.waypoints))
    # Zones are enforced only at samples. Space these so that the chord between two of them cuts
    # through no more than a part of the margin.
    slack = [max(plan.margin, _MIN_SLACK * zone.radius) for zone in plan.avoid]
    chords = (math.sqrt(zone.radius * x) for zone, x in zip(plan.avoid, slack, strict=True))
    longest_leg = max(problem.leg_shares or ()) * planner.speed * len(plan.waypoints)
    substeps = math.ceil(longest_leg / intervals / min(chords, default=math.inf))

    def solved(held: Mapping[str, float], guess: Solution | None = None) -> Solution:
        fixed = {name: Variable(float(value)) for name, value in held.items()}
        with planner.text.at("plan"):
            return solve(
                replace(problem, parameters={**problem.parameters, **fixed}),
                guess=guess,
                intervals=intervals,
                substeps=min(max(substeps, 8), _MAX_SUBSTEPS),
                progress=progress,
            )

    guard, checks = planner.gain_guard(problem) if planner.gains else None, []
    solution = solved({name: planner.gains[name] for name in guard.unchecked} if guard else {})
    if guard:
        notes += [
            f"{name} was not planned: its loop is open at the start" for name in guard.unchecked
        ]
        if solution.converged and (safe := guard.safe(solution.parameters)) != solution.parameters:
            notes.append("the best gains left too little margin, so they were changed by less")
            solution = solved(safe, solution)
        checks = guard.checks(solution.parameters) if solution.converged else []
    enters_zone = any(solution.flown_violations[f"zone {i + 1}"] > x for i, x in enumerate(slack))
    if enters_zone and solution.converged:
        notes.append("the route cuts into a zone; give it a wider margin, or more intervals")
        solution = replace(solution, verdict=Verdict.INACCURATE.value)
    return Route(planner.aircraft, plan, problem, solution, checks, notes)


class Planner:
    """A scenario's checked ``[plan]``. ``gains`` are the original values of its ``params``."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self.text = scenario, scenario.text
        if not scenario.file.plan:
            raise self.text.error(["plan"], "this table is missing; add it, with its waypoints")
        if scenario.file.event:
            raise scenario.text.error(["event", 0], "a plan can't have events; remove them")
        self.plan = plan = scenario.file.plan
        if scenario.file.seconds > _MAX_SECONDS:
            raise self.text.error(["seconds"], f"a plan can last at most {_MAX_SECONDS:,g} s")
        self.aircraft = scenario.aircraft if plan.heading else self._guided()
        self._check()
        with self.text.at("plan", "params"):
            self.gains = self.aircraft.params(*plan.params) if plan.params else {}
        self._cases = [self._case(number) for number in range(plan.cases)]
        model = self.aircraft.model  # planned values override the params and inputs set here
        starts = [
            model.with_settings(x.start, as_floats(model.settings({**x.params, **x.inputs})))
            for x in self._cases
        ]
        self._starts = jax.tree.map(lambda *each: np.stack(each), *starts)
        case = Case(self.aircraft, starts[0], 1.0)
        names = {*_SHOWN, _TRUE_SPEED, _THROTTLE, *map(self.aircraft.model.readable, plan.controls)}
        self._initial = {name: float(x) for name, x in case.at_rest(names).items()}
        self.speed = self._initial[_TRUE_SPEED]

    def _guided(self) -> Aircraft:
        """Load the airframe with the built-in heading and altitude holds as its controls."""
        file, description = self._scenario.file, self._scenario.aircraft.model.description
        if not description.is_aircraft:
            raise self.text.error(["plan", "heading"], f"{ABSENT}; name the autopilot's setpoint")
        return load(
            BUILTIN_FOLDER / "guidance.xml",
            airframe=description.entry,
            dt=file.dt,
            systems=self._scenario.systems,
            zero_missing=file.zero_missing,
        )

    def _check(self) -> None:
        plan, aircraft, at = self.plan, self.aircraft, self.text.at
        for name in plan.controls:
            with at("plan", "controls", name):
                aircraft.model.settings({name: 0.0})
        for name in plan.limits:
            with at("plan", "limits", name):
                aircraft.model.readable(name)
        with at("plan", "heading"):
            aircraft.model.settings({plan.heading: 0.0} if plan.heading else {})
        if plan.minimize == "fuel" and not aircraft.model.airframe.equipment.tanks:
            raise self.text.error(["plan", "minimize"], f"{aircraft.name} carries no fuel")
        for index, waypoint in enumerate(plan.waypoints):
            if plan.cases > 1 and not waypoint.within:
                cause = "several cases can't all meet one point; give it a radius, as within = 500"
                raise self.text.error(["plan", "waypoints", index], cause)
        for index, zone in enumerate(plan.avoid):
            for point in (Waypoint(north=0, east=0), *plan.waypoints):
                away = math.hypot(point.north - zone.north, point.east - zone.east)
                if away + point.within < zone.radius + plan.margin:
                    cause = (
                        f"the point at north {point.north:g}, east {point.east:g} lies within "
                        "this zone or its margin"
                    )
                    raise self.text.error(["plan", "avoid", index], cause)

    def _case(self, number: int) -> Case:
        scenario, model = replace(self._scenario, aircraft=self.aircraft), self.aircraft.model
        for name, signal in scenario.file.inputs.items():
            if signal.points or name in model.written:
                raise self.text.error(
                    ["inputs", name], "a plan takes only constant inputs that no component writes"
                )
        try:
            return scenario.case({}, scenario.sample(number))
        except TrimError as error:
            raise self.text.error(["start"], f"case {number} has {error.status.cause}") from None

    def gain_guard(self, problem: Problem) -> GainGuard:
        assert isinstance(problem.dynamics, Flown)
        first = {name: float(np.ravel(x.guess)[0]) for name, x in problem.controls.items()}
        first |= {n: first.get(x, x) for n, x in problem.dynamics.inputs.items()}
        cases = [replace(case, inputs={**case.inputs, **first}) for case in self._cases]
        with self.text.at("plan", "params"):
            return GainGuard(cases, self.gains, self._scenario.goals)

    def problem(self, engine: str) -> Problem:
        plan, initial, longest = self.plan, self._initial, self._scenario.file.seconds
        speed = initial[_TRUE_SPEED]
        turn_rate = (
            math.radians(plan.turn_rate or 0) or GRAVITY * math.tan(_DEFAULT_MAX_BANK) / speed
        )
        positions = [complex(point.north, point.east) for point in plan.waypoints]
        if (length := abs(np.diff([0, *positions])).sum()) > 3 * speed * longest:
            raise self.text.error(
                ["seconds"], f"the time is far too short for a route of {length:,.0f} ft"
            )
        guess = guess_route(
            positions, plan.avoid, speed, math.radians(initial[_HEADING]), turn_rate
        )
        unit = 1.0 if (plan.heading or "").endswith("rad") else 180 / math.pi
        headings = unit * np.interp(np.linspace(0, guess.times[-1], 200), *guess[:2])
        span = (headings.min() - 1.5 * unit, headings.max() + 1.5 * unit)
        heading = Variable(span, guess=headings, initial=float(headings[0]), rate=turn_rate * unit)

        controls, limits, inputs = ({}, {}, {}) if plan.heading else self._guidance(guess.legs)
        controls = {plan.heading or "guidance/heading-deg": heading} | controls
        for name, given in plan.controls.items():
            spelling = self.aircraft.model.readable(name)
            bounds = (given.at_least, given.at_most)
            controls[spelling] = Variable(bounds, guess=initial[spelling], rate=given.rate)
        limits |= {
            self.aircraft.model.readable(n): (x.at_least, x.at_most) for n, x in plan.limits.items()
        }
        zones = {
            f"zone {index + 1}": (partial(_distance, zone), (zone.radius + plan.margin, None))
            for index, zone in enumerate(plan.avoid)
        }
        *via, end = map(_waypoint_constraints, plan.waypoints)
        return Problem(
            Flown(
                self.aircraft, self._starts, inputs, [*_SHOWN, *self._scenario.file.record], engine
            ),
            duration=Variable((0.0, longest), guess=min(guess.times[-1], 0.98 * longest)),
            controls=controls,
            parameters={
                n: Variable(sorted((x / 3, 3 * x)), guess=x) for n, x in self.gains.items()
            },
            path=zones | limits,
            via=via,
            leg_shares=guess.legs,
            boundary=end,
            terminal_cost=lambda p: p["t"] if plan.minimize == "time" else initial[FUEL] - p[FUEL],
        )

    def _guidance(self, legs: list[float]) -> tuple[dict, dict, dict]:
        """Return the controls, limits and inputs of a flight under the built-in guidance."""
        initial, heights = self._initial, [self._initial[ALTITUDE]]
        for point in self.plan.waypoints:
            heights.append(heights[-1] if point.altitude is None else point.altitude)
        profile = np.interp(np.linspace(0, sum(legs), 200), np.cumsum([0, *legs]), heights)
        band = (min(heights) - _ALTITUDE_BAND, max(heights) + _ALTITUDE_BAND)
        climb = _MAX_CLIMB_GRADIENT * initial[_TRUE_SPEED]
        controls = {
            "guidance/altitude-ft": Variable(band, guess=profile, initial=heights[0], rate=climb)
        }
        engines = len(self.aircraft.model.airframe.engines)
        if engines:
            controls[_THROTTLE] = Variable((0.0, 1.0), guess=initial[_THROTTLE], rate=0.2)
        limits = {
            SPEED: tuple(fraction * initial[SPEED] for fraction in _SPEED_RANGE),
            ALTITUDE: (band[0] - _ALTITUDE_BAND, band[1] + _ALTITUDE_BAND),
        }
        throttles = {indexed(_THROTTLE, engine): _THROTTLE for engine in range(1, engines)}
        return controls, limits, {"guidance/engaged": 1.0, **throttles}


def _distance(centre: Zone | Waypoint, *points: Point) -> jax.Array:
    return jnp.hypot(points[-1][NORTH] - centre.north, points[-1][EAST] - centre.east)


def _waypoint_constraints(point: Waypoint) -> dict[str, Any]:
    found: dict[str, Any] = {NORTH: point.north, EAST: point.east}
    if point.within:
        found = {"distance": (partial(_distance, point), (None, point.within))}
    return found | ({} if point.altitude is None else {ALTITUDE: point.altitude})
