"""The equations of steady flight: the unknowns that trim adjusts, and their residuals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from jax.typing import ArrayLike

from jaxsim.airframe.aerodynamics import AerodynamicsStage
from jaxsim.airframe.air_data import AirDataStage
from jaxsim.airframe.mass import Mass
from jaxsim.airframe.motion import Motion, publish_motion
from jaxsim.core.frame import Frame
from jaxsim.core.slots import is_override
from jaxsim.core.state import State
from jaxsim.dynamics.initial_conditions import RATES, SIDESLIPS, is_condition, is_possible
from jaxsim.dynamics.stiffness import LONGEST_STEP, longest_step
from jaxsim.graph.nodes import Input, Value, is_constant
from jaxsim.graph.ops import indicator
from jaxsim.graph.program import Program, computable
from jaxsim.graph.vectors import Load
from jaxsim.ground.resting import pressed_in, resting_stance
from jaxsim.model.aircraft_model import AircraftModel, needs_sideslip
from jaxsim.model.conversions import with_ground
from jaxsim.model.trim import newton
from jaxsim.model.trim.drift import DriftCheck
from jaxsim.model.trim.governors import preload_governors
from jaxsim.model.trim.integrators import pair_integrators, preload_residuals
from jaxsim.model.trim.levers import choose_levers
from jaxsim.model.trim.placement import ground_conditions, is_on_ground
from jaxsim.model.trim.settling import Freedoms, Settled, glides, settle, trial_name
from jaxsim.model.trim.solve import TrimPoint, TrimProblem, residual_name
from jaxsim.model.trim.takeover import takeover_warning
from jaxsim.parsers.errors import ModelError, warn

Range = tuple[float, float, float]  # an unknown's bounds, and its first guess


@dataclass(frozen=True)
class Posed:
    """A trim problem, with what it was built from."""

    problem: TrimProblem
    freedoms: Freedoms
    frame: Frame  # the settled frame, in terms of the conditions and the unknowns
    drift: DriftCheck

    @property
    def moved(self) -> tuple[str, ...]:
        """The equations that have an unknown."""
        return self.problem.equations[: len(self.problem.unknowns)]


def steady_states(
    model: AircraftModel,
    conditions: Mapping[str, ArrayLike],
    params: Mapping[str, ArrayLike] | None = None,
    is_trimmed: bool = True,
) -> State:
    """Do the work of ``Aircraft.trim`` or ``Aircraft.start``, but report failure only as a status.

    Untraced arrays give a batch of states, with nothing to compile.
    """
    model, given, on_ground = placed(model, conditions, params)
    for name in given:
        if name in model.dynamics.states:
            raise ModelError(f"trim sets {name} itself; to disturb it, give it in params=")
        if name in SIDESLIPS and not model.dynamics.can_slip:
            raise needs_sideslip(name)
        if name in RATES and is_trimmed:
            raise ModelError(f"trim sets {name} itself; give ic/turn-rate-deg_sec, or use start")
    model.refuse_rudder({} if is_trimmed else given)
    model.warn_of_unused([name for name in given if name in model.written])
    posed = model.cached(pose, frozenset(given), is_trimmed, on_ground)
    state, solution = posed.problem.solve(given)
    if solution and is_trimmed and not on_ground:
        _warn_if_unsteady(model, posed, solution)
    state = replace(state, signature=model.signature)
    return with_ground(state) if on_ground or model.options.ground else state


def placed(
    model: AircraftModel,
    conditions: Mapping[str, ArrayLike],
    params: Mapping[str, ArrayLike] | None,
) -> tuple[AircraftModel, dict[str, Value], bool]:
    """Return the model that a start needs, its ``trim_inputs``, and whether it is on the ground."""
    if on_ground := is_on_ground(model, conditions):
        model, conditions = model.for_ground, ground_conditions(conditions)
    return model, trim_inputs(model, conditions, params), on_ground


def _warn_if_unsteady(model: AircraftModel, posed: Posed, solution: TrimPoint) -> None:
    preloaded, pinned = posed.freedoms.preloaded, posed.freedoms.pinned
    holders = {lever: label for label, lever in preloaded.items() if lever in pinned}
    for lever, label in holders.items():
        if label in solution.unmet:
            warn(takeover_warning(model, lever, solution.inputs))
    lost = [name for name in pinned if name not in holders or holders[name] in solution.unmet]
    posed.drift.warn(solution.inputs, lost)


def trim_inputs(
    model: AircraftModel,
    conditions: Mapping[str, ArrayLike],
    params: Mapping[str, ArrayLike] | None,
) -> dict[str, Value]:
    """Return the conditions and the settings together, by the names that a frame reads."""
    given: dict[str, Value] = {n: v for n, v in conditions.items() if is_condition(n)}
    given |= model.settings({n: v for n, v in conditions.items() if n not in given})
    return given | model.settings(params or {})


def pose(model: AircraftModel, names: frozenset[str], is_trimmed: bool, on_ground: bool) -> Posed:
    """Build the equations for the conditions and settings of these ``names``.

    Unless the start ``is_trimmed``, only the engines are brought to rest. A trim ``on_ground`` also
    rests the aircraft on its contacts, and moves no lever.
    """
    rests, is_trimmed = is_trimmed and on_ground, is_trimmed and not on_ground
    of_stages = model.stages.trim_unknowns(is_trimmed)
    following = [unknown.equation for unknown in of_stages if unknown.follows_throttle]
    monotonic = {"thrust": following[0]} if following else {}
    if is_trimmed:
        freedoms, settled = _with_integrators(model, names, *choose_levers(model, names, monotonic))
    else:
        settled = settle(model, names, freedoms := Freedoms(rests, on_ground=on_ground))
    preload_governors(model, settled.frame)

    ranges = _flight_ranges(model, names, freedoms) if is_trimmed else {}
    if rests:
        ranges = resting_stance(model.airframe, Frame(model.layout, in_trim=True)).ranges()
    ranges |= {each.equation: (each.low, each.high, each.guess) for each in of_stages}
    ranges |= dict.fromkeys(freedoms.preloaded, (-1.0, 1.0, 0.0))
    equations, slopes = list(ranges), {"lift": 1.0, "thrust": -1.0 if glides(model, names) else 1.0}
    engines = {each.equation: each.second_guess for each in of_stages}
    second_guesses = engines | ({"height": pressed_in(ranges["height"][2])} if rests else {})
    unknowns = tuple(
        newton.Unknown(
            trial_name(name),
            *ranges[name],
            monotonic_residual=equations.index(monotonic.get(name, name)),
            second_guess=second_guesses.get(name),
            slope=slopes.get(name, 0.0),
            is_optional=name in freedoms.preloaded,
            resumes=rests and name in engines,  # the stance doesn't change the engines
            may_stall=name in engines and not (is_trimmed or on_ground),
        )
        for name in equations
    )
    # These equations must hold too, although they have no unknown.
    equations += [name for name in model.dynamics.balances if is_trimmed and name not in ranges]
    equations += ["torque", "unsettled", "stopped engines", "range", "step"]

    imbalances, longest = dict(settled.imbalances), _longest_step(model, settled.frame)
    imbalances["step"] = indicator(longest < model.dt)
    for name in sorted(names):
        imbalances["range"] += 1.0 - indicator(is_possible(name, Input(name)))
    stored = {LONGEST_STEP: longest} | _stored(model, settled.frame)
    stored |= {name: settled.frame[name] for name in freedoms.pinned}
    known = computable(stored)
    leaves = (*model.dynamics.states, *model.dynamics.reported, LONGEST_STEP)
    constants = {n: v for n, v in known.items() if is_constant(v) and n not in leaves and v == v}
    residuals = {residual_name(name): imbalances[name] for name in equations}
    problem = TrimProblem(
        unknowns=unknowns,
        equations=tuple(equations),
        residuals=Program.of({name: imbalances[name] for name in ranges}),
        state=Program.of(residuals | {n: v for n, v in known.items() if n not in constants}),
        constants=model.non_default(constants),
        frozen=frozenset(stored.keys() - known.keys()),
        failures=tuple((each.equation, each.failure) for each in of_stages),
        must_balance=is_trimmed,
    )
    return Posed(problem, freedoms, settled.frame, DriftCheck(model, settled.frame))


def _flight_ranges(
    model: AircraftModel, names: frozenset[str], freedoms: Freedoms
) -> dict[str, Range]:
    low, high = model.alpha_limits
    ranges = {"lift": (low, high, min(max(0.03, low), high))}
    ranges |= {"side": (-0.5, 0.5, 0.0)} if model.dynamics.can_slip else {}
    for axis in freedoms.levers:
        ranges[axis] = (0.0, 1.0, 0.7) if axis == "thrust" else (-1.0, 1.0, 0.0)
    ranges |= {freedoms.slips_for: (-0.3, 0.3, 0.0)} if freedoms.slips_for else {}
    return ranges | ({"thrust": (-1.5, 0.0, -0.05)} if glides(model, names) else {})


def _with_integrators(
    model: AircraftModel, names: frozenset[str], freedoms: Freedoms, settled: Settled
) -> tuple[Freedoms, Settled]:
    """Add the integrators that must start away from zero, and warn of levers that none holds."""
    levers = (lever for axis, lever in freedoms.levers.items() if axis in model.dynamics.balances)
    pinned = [lever.names[0] for lever in levers if lever.is_pinned]
    pairs = pair_integrators(model, settled.frame, pinned)
    for name in (name for name in pinned if name not in pairs.values()):
        warn(takeover_warning(model, name, names))
    if not pairs:
        return freedoms, settled
    settled = settle(model, names, freedoms := replace(freedoms, preloaded=pairs))
    imbalances = settled.imbalances | preload_residuals(model, settled.frame, pairs)
    return freedoms, replace(settled, imbalances=imbalances)


def _stored(model: AircraftModel, frame: Frame) -> dict[str, Value]:
    """Return what the state must hold: the memory, the settings, and what it reports."""

    def is_setting(name: str) -> bool:
        return name in model.layout.defaults or name in model.needed or is_override(name)

    return {
        name: value
        for name, value in frame.values.items()
        if name in model.carried
        or name in model.dynamics.reported
        or (name not in model.written and is_setting(name))
    }


def _longest_step(model: AircraftModel, settled: Frame) -> Value:
    """Return the longest ``dt`` that suits the airframe's modes in this trim."""
    if model.command != "surfaces":
        return math.inf
    metrics = model.airframe.metrics

    def aerodynamic_load(motion: Motion) -> Load:
        publish_motion(motion, frame := settled.fork())
        frame.provide(Motion, motion)
        AirDataStage(metrics).run(frame)
        return AerodynamicsStage(model.airframe.aerodynamics, metrics).load(frame)

    motion, mass = settled.require(Motion), settled.require(Mass)
    return longest_step(motion, mass, aerodynamic_load, model.dynamics.can_slip, model.dt)
