"""Finds the gains that are worth tuning: those of the feedback loops that are closed."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping

from jaxsim.airframe.constants import FPS_PER_KNOT, GRAVITY
from jaxsim.analysis.feedback import last_in_line, loops_of
from jaxsim.core.parameter_keys import ParameterKey, is_inner
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.trim.levers import USUAL_LEVERS
from jaxsim.model.tunables import Tunable
from jaxsim.parsers.components import Component, FcsFunction, Gain, Pid, references
from jaxsim.parsers.names import unindexed
from jaxsim.scenario.starter.bench import Bench, differs
from jaxsim.scenario.starter.setpoints import Setpoint
from jaxsim.scenario.starter.switches import AutopilotMode

_CONVERSIONS = (1.0, 180 / math.pi, 0.3048, FPS_PER_KNOT, FPS_PER_KNOT * 0.3048, 60.0, GRAVITY)
_STICK = {name for names in USUAL_LEVERS.values() for name in names if "-cmd-" in name}
_SCHEDULE = ":table*"

Candidates = Mapping[str, Mapping[str, Tunable]]  # by pattern, the parameters that it matches


def candidate_gains(model: AircraftModel) -> dict[str, dict[str, Tunable]]:
    """Return the gains of PIDs and gain blocks, the numbers in functions, and the schedules."""
    found: dict[str, dict[str, Tunable]] = {}
    inner = defaultdict[str, dict[str, Tunable]](dict)
    for key, tunable in model.inner_parameters.items():
        inner[key.partition(":")[0]][key] = tunable
    for component in model.description.components:
        rule, own = component.rule, inner[component.label]
        if isinstance(rule, Pid):
            gains = _settings(model, component)
        elif isinstance(rule, Gain | FcsFunction) and not _is_gearing(model, component):
            gains = _settings(model, component) | _of_kind(own, "value")
            if isinstance(rule, FcsFunction):
                gains |= {n: model.tunables[n] for n in references(rule) if n in model.tunables}
            elif cells := _of_kind(own, "table"):
                found[component.label + _SCHEDULE] = cells
            gains = {key: each for key, each in gains.items() if not _converts_units(each.value)}
        else:
            continue
        found |= {key: {key: each} for key, each in gains.items() if each.value}
    return found


def closed_loop_gains(
    bench: Bench,
    candidates: Candidates,
    mode: AutopilotMode,
    setpoints: Collection[Setpoint],
    surfaces: Collection[str],
) -> list[str]:
    """Return the patterns of the gains that change how a surface responds in this mode."""
    patterns = [p for p, matched in candidates.items() if loops_of(bench.model, matched)]
    patterns = [p for p in patterns if all(p != each.name for each in setpoints)]
    changes = [{t.name: 1.1 * t.stored for t in candidates[p].values()} for p in patterns]
    rest = {**mode.switches, **{each.name: each.rest for each in setpoints}}
    # A small disturbance reaches no limit, and a large one passes a deadband.
    nudges = [{}, *map(bench.disturbed, (1e-4, -1e-3, 0.02)), *(x.nudged for x in mode.held)]
    outputs = bench.run([{**rest, **x, **change} for change in [{}, *changes] for x in nudges])
    tables = (outputs[name].reshape(-1, len(nudges)) for name in surfaces if name in outputs)
    responses = [table - table[:, :1] for table in tables]
    return [
        p for i, p in enumerate(patterns, 1) if any(differs(x[i], x[0]).any() for x in responses)
    ]


def to_tune(model: AircraftModel, patterns: list[str]) -> list[str]:
    """Choose the named gains or, if there are none, the inner numbers of each loop's last block."""
    if named := [pattern for pattern in patterns if not is_inner(pattern)]:
        return named
    owners = {pattern: pattern.partition(":")[0] for pattern in patterns}
    last = last_in_line(model, list(owners.values()))
    return [pattern for pattern, owner in owners.items() if owner in last]


def _settings(model: AircraftModel, component: Component) -> dict[str, Tunable]:
    keys = (each for key, _ in component.tunable for each in (key, f"{key}#setting"))
    own = {key: model.tunables[key] for key in keys if key in model.tunables}
    return _of_kind(own, "kp", "ki", "kd", "c1", "gain")


def _of_kind(tunables: Mapping[str, Tunable], *kinds: str) -> dict[str, Tunable]:
    return {key: each for key, each in tunables.items() if ParameterKey.parse(key).kind in kinds}


def _is_gearing(model: AircraftModel, component: Component) -> bool:
    """Return whether a pilot's command passes through the component."""
    sources = model.wiring.sources(references(component.rule))
    return not _STICK.isdisjoint(map(unindexed, sources))


def _converts_units(gain: float) -> bool:
    factors = (factor for each in _CONVERSIONS for factor in (each, 1 / each))
    return any(math.isclose(abs(gain), factor, rel_tol=0.003) for factor in factors)
