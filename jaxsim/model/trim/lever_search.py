"""Finds levers among an aircraft's own properties, by measuring what each one does."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np

from jaxsim.airframe.atmosphere import SEA_LEVEL_DENSITY
from jaxsim.airframe.constants import FPS_PER_KNOT
from jaxsim.core.slots import is_slot
from jaxsim.dynamics.initial_conditions import CONDITIONS
from jaxsim.graph.nodes import EQUAL, Input, Value, is_constant
from jaxsim.graph.program import Program, ancestors, computable
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.lever import Lever, usual_travel
from jaxsim.model.trim.settling import Freedoms, settle, trial_name
from jaxsim.parsers.names import indexed

_AXES = ("roll", "pitch", "yaw")
_LIFT_COEFFICIENT = 0.4  # sets the speed at which the properties are tried
_POSITIONS = (0.05, -0.05, 0.1, 0.3, 0.6)  # three for a surface, and two for a throttle
_MIN_COEFFICIENT = 0.005  # of the moment at full travel; any less, and it is no flight control
_MIN_THROTTLE_TRAVEL = 0.3
_SECONDARY = re.compile("flap(?!eron)|spoiler|brake", re.IGNORECASE)
_THROTTLE = re.compile(r"throttle(-cmd|-lever|(\[\d+])?$)", re.IGNORECASE)
_AUTOPILOT_INPUT = re.compile(r"setpoint|target|hold|engage|enable|[-_/]on$", re.IGNORECASE)


def candidate_groups(model: AircraftModel, given: Collection[str]) -> list[list[str]]:
    """Return the free inputs, the inputs that the controls write, free flaps, and the effectors."""
    layout, written = model.layout, model.wiring.written
    declared = (d.name for section in model.description.sections for d in section.declarations)
    own = {*declared, *layout.declarations, *model.description.host_values, *model.missing}
    inputs = {n for n in own if _may_be_lever(n, layout.defaults.get(n, 0.0))}
    inputs -= {*given, *layout.settings, *layout.setters, *_switches(written.values())}
    effectors = {n for n in model.effectors if not is_slot(n) and n not in layout.settings}
    free, flaps = inputs & model.needed - model.written, set(filter(_SECONDARY.search, inputs))
    groups = (free - flaps, (inputs - flaps) & written.keys(), free & flaps, effectors)
    return [sorted(group) for group in groups]


def _may_be_lever(name: str, default: float) -> bool:
    """An input that is declared with a value is a gain, unless it is a part-open throttle."""
    is_throttle = bool(_THROTTLE.search(name)) and 0 < default < 1
    return (not default or is_throttle) and not _AUTOPILOT_INPUT.search(name)


def _switches(values: Iterable[Value]) -> Iterator[str]:
    """Yield the inputs that are tested for being equal to a constant other than 0."""
    for node in ancestors(list(values), {}):
        if node.op is EQUAL and any(is_constant(x) and x != 0 for x in node.operands):
            yield from (x.name for x in node.operands if isinstance(x, Input))


def search_levers(
    model: AircraftModel, given: frozenset[str], candidates: tuple[str, ...], is_pinned: bool
) -> dict[str, Lever]:
    """Return the best lever among the candidates for each axis that they can move.

    The values of the ``given`` settings aren't known yet. Some may be switches that power the
    controls, so they are tried both at their defaults and at 1.
    """
    settings = given.difference(CONDITIONS)
    names = {"ic/h-sl-ft", "ic/ve-kts", *settings, *candidates}
    frame = settle(model, names, Freedoms(is_trimmed=True), candidates if is_pinned else ()).frame
    metrics, weight = model.airframe.metrics, frame["inertia/weight-lbs"]
    sizes = (metrics.span or 1.0, metrics.chord or 1.0, metrics.span or 1.0)
    effects = {
        axis: frame[f"moments/{letter}-total-lbsft"] * (_LIFT_COEFFICIENT / size) / weight
        for axis, letter, size in zip(_AXES, "lmn", sizes, strict=True)
    }
    throttles = [indexed("fcs/throttle-pos-norm", i) for i in range(len(model.airframe.engines))]
    program = Program.of(computable(effects | {name: frame[name] for name in throttles}))
    levers: dict[str, Lever] = {}
    for switches in (dict.fromkeys(settings, 1.0), {}):
        found = _try_each(model, program, candidates, switches)
        travels = _surface_travels(candidates, found) | _thrust_travel(candidates, found, throttles)
        levers |= {axis: Lever(travel, is_pinned) for axis, travel in travels.items()}
    return levers


def _try_each(
    model: AircraftModel, program: Program, candidates: Sequence[str], switches: dict[str, float]
) -> dict[str, np.ndarray]:
    """Return each output's change, with a row for each candidate and a column for each position."""
    mass, area = model.airframe.mass, model.airframe.metrics.wing_area or 1.0
    weight = mass.empty_weight + sum(each.weight for each in model.airframe.equipment.payloads)
    speed = math.sqrt(2 * weight / (area * SEA_LEVEL_DENSITY * _LIFT_COEFFICIENT))
    inputs: dict[str, object] = {n: model.layout.defaults.get(n, 0.0) for n in program.inputs}
    inputs |= switches | {"ic/h-sl-ft": 2000.0, "ic/ve-kts": speed / FPS_PER_KNOT}
    inputs |= {trial_name(u.equation): u.guess for u in model.stages.trim_unknowns(True)}
    positions, rows = np.array([0.0, *_POSITIONS]), np.arange(len(candidates))[:, None]
    for index, name in enumerate(candidates):
        inputs[name] = (rows == index) * positions * usual_travel(name)
    shape = (len(candidates), len(positions))
    found = {name: np.broadcast_to(x, shape) for name, x in program.eager(inputs).items()}
    return {name: np.nan_to_num(x[:, 1:] - x[:, :1]) for name, x in found.items()}


Travel = tuple[tuple[str, float], ...]


def _surface_travels(candidates: Sequence[str], found: dict[str, np.ndarray]) -> dict[str, Travel]:
    """Choose the strongest control for each axis. Mirror-image surfaces move as a pair."""
    if not found.keys() >= set(_AXES):
        return {}
    moments = np.stack([found[axis] for axis in _AXES], axis=1)
    singles = {}
    for name, (up, down, further, *_) in zip(candidates, moments.swapaxes(1, 2), strict=True):
        main, effect = np.argmax(abs(up)), (up - down) / (_POSITIONS[0] - _POSITIONS[1])
        # A switch, or a drag device, doesn't act in proportion and both ways.
        is_proportional = up[main] * down[main] < 0 and abs(further[main]) > 1.3 * abs(up[main])
        if is_proportional and abs(effect).max() > _MIN_COEFFICIENT:
            singles[name] = effect
    controls: dict[Travel, np.ndarray] = {}
    for one, other in combinations(list(singles), 2):
        sign = one in singles and other in singles and _mirror_sign(singles[one], singles[other])
        if sign:
            first, second = singles.pop(one), singles.pop(other)
            for factor in (sign, -sign):
                travel = ((one, usual_travel(one)), (other, factor * usual_travel(other)))
                controls[travel] = first + factor * second
    controls |= {((name, usual_travel(name)),): effect for name, effect in singles.items()}
    travels: dict[str, Travel] = {}
    for index, axis in enumerate(_AXES):
        strengths = {
            travel: abs(effect[index])
            for travel, effect in controls.items()
            if abs(effect[index]) > max(_MIN_COEFFICIENT, 0.5 * abs(effect).max())
            and travel not in travels.values()
        }
        if strengths:
            travels[axis] = max(strengths, key=strengths.__getitem__)
    return travels


def _mirror_sign(one: np.ndarray, other: np.ndarray) -> float:
    """Return 1 or −1 if two surfaces are mirror images with the same or opposite signs, else 0."""
    mirrored, size = one * [-1, 1, -1], abs(one).max()
    if abs(one[::2]).max() < 0.05 * size:  # it is on the centre line
        return 0.0
    return next((s for s in (1.0, -1.0) if abs(mirrored - s * other).max() < 0.1 * size), 0.0)


def _thrust_travel(
    candidates: Sequence[str], found: dict[str, np.ndarray], throttles: Sequence[str]
) -> dict[str, Travel]:
    """Choose for each engine the property that opens its throttle the most."""
    travel = {}
    for changes in (found[name] for name in throttles if name in found):
        gains = (changes[:, 4] - changes[:, 3]) / (_POSITIONS[4] - _POSITIONS[3])
        if gains.max() > _MIN_THROTTLE_TRAVEL:
            name = candidates[int(np.argmax(gains))]
            travel[name] = usual_travel(name)
    return {"thrust": tuple(travel.items())} if travel else {}
