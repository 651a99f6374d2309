"""Finds the gains that are worth tuning: those of the feedback loops that are closed."""

import math
from collections.abc import Collection, Mapping

from jaxsim.airframe.constants import FPS_PER_KNOT, GRAVITY
from jaxsim.analysis.feedback import last_in_line, loops_of
from jaxsim.core.parameter_keys import ParameterKey
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.trim.levers import USUAL_LEVERS
from jaxsim.model.tunables import Tunable
from jaxsim.parsers.components import Component, Gain, Pid
from jaxsim.parsers.names import unindexed
from jaxsim.scenario.starter.bench import Bench, Settings, differs

_CONVERSIONS = (1.0, 180 / math.pi, 0.3048, FPS_PER_KNOT, FPS_PER_KNOT * 0.3048, 60.0, GRAVITY)
_STICK = {name for names in USUAL_LEVERS.values() for name in names if "-cmd-" in name}
_SCHEDULE = ":table*"

Candidates = Mapping[str, Mapping[str, Tunable]]  # by pattern, the parameters that it matches


def candidate_gains(model: AircraftModel) -> dict[str, dict[str, Tunable]]:
    """Return the gains of PIDs and of gain blocks, and the tables of scheduled gains."""
    found: dict[str, dict[str, Tunable]] = {}
    for component in model.description.components:
        rule = component.rule
        if not (isinstance(rule, Pid) or (isinstance(rule, Gain) and _is_feedback_gain(model, rule))):
            continue
        for key, tunable in _settings(model, component).items():
            if tunable.value and (isinstance(rule, Pid) or not _converts_units(tunable.value)):
                found[key] = {key: tunable}
        if isinstance(rule, Gain) and rule.schedule:
            prefix = component.label + _SCHEDULE[:-1]
            cells = {k: t for k, t in model.inner_parameters.items() if k.startswith(prefix)}
            found |= {component.label + _SCHEDULE: cells} if cells else {}
    return found


def closed_loop_gains(
    bench: Bench, candidates: Candidates, engaged: Settings, surfaces: Collection[str]
) -> list[str]:
    """Return the patterns of the gains that change how a surface responds in this mode."""
    patterns = [p for p, matched in candidates.items() if loops_of(bench.model, matched)]
    changes = [{t.name: 1.1 * t.stored for t in candidates[p].values()} for p in patterns]
    # A small disturbance reaches no limit, and a large one passes a deadband.
    motions = [bench.disturbed(size) for size in (1e-4, -1e-3, 0.02)]
    outputs = bench.run([{**engaged, **m, **change} for change in [{}, *changes] for m in motions])
    tables = [outputs[name].reshape(-1, len(motions)) for name in surfaces if name in outputs]
    return [p for i, p in enumerate(patterns) if any(differs(x[i + 1], x[0]).any() for x in tables)]


def to_tune(model: AircraftModel, patterns: list[str]) -> list[str]:
    """Choose the plain gains or, if there are none, the last schedule of each loop."""
    if plain := [pattern for pattern in patterns if not pattern.endswith(_SCHEDULE)]:
        return plain
    owners = [pattern.removesuffix(_SCHEDULE) for pattern in patterns]
    return [owner + _SCHEDULE for owner in last_in_line(model, owners)]


def _settings(model: AircraftModel, component: Component) -> dict[str, Tunable]:
    keys = (each for key, _ in component.tunable for each in (key, f"{key}#setting"))
    gains = (key for key in keys if ParameterKey.parse(key).kind in ("kp", "ki", "kd", "c1", "gain"))
    return {key: model.tunables[key] for key in gains if key in model.tunables}


def _is_feedback_gain(model: AircraftModel, rule: Gain) -> bool:
    """A gain that the pilot's command passes through is the surface's gearing."""
    return _STICK.isdisjoint(map(unindexed, model.wiring.sources([rule.input.name])))


def _converts_units(gain: float) -> bool:
    factors = (factor for each in _CONVERSIONS for factor in (each, 1 / each))
    return any(math.isclose(abs(gain), factor, rel_tol=0.003) for factor in factors)
