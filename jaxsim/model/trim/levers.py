"""Chooses each axis's lever: the user's, one of JSBSim's usual ones, or the aircraft's own."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from jaxsim.dynamics.initial_conditions import SIDESLIPS
from jaxsim.graph.program import input_names
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.lever import LEVER_AXES, Lever
from jaxsim.model.trim.integrators import pair_integrators
from jaxsim.model.trim.lever_search import candidate_groups, search_levers
from jaxsim.model.trim.settling import Freedoms, Settled, settle, trial_name
from jaxsim.parsers.errors import ModelError
from jaxsim.parsers.names import indexed

USUAL_LEVERS = {
    "pitch": ("fcs/pitch-trim-cmd-norm", "fcs/elevator-cmd-norm", "fcs/elevator-pos-rad"),
    "roll": ("fcs/aileron-cmd-norm", "fcs/roll-trim-cmd-norm", "fcs/left-aileron-pos-rad"),
    "yaw": ("fcs/rudder-cmd-norm", "fcs/yaw-trim-cmd-norm", "fcs/rudder-pos-rad"),
    "thrust": ("fcs/throttle-cmd-norm", "fcs/throttle-pos-norm"),
}


def choose_levers(
    model: AircraftModel, names: frozenset[str], monotonic: Mapping[str, str]
) -> tuple[Freedoms, Settled]:
    """Choose for each axis the first lever that affects it and that nothing overwrites."""
    axes = [axis for axis in LEVER_AXES if axis != "thrust" or model.airframe.engines]
    options = {axis: _options(model, names, axis) for axis in axes}
    levers = {axis: next(each) for axis, each in options.items()}
    while True:
        settled = settle(model, names, freedoms := Freedoms(True, dict(levers)))
        useless = settled.lost | {
            axis
            for axis in levers
            if trial_name(axis) not in input_names([settled.imbalances[monotonic.get(axis, axis)]])
        }
        if not useless:
            break
        for axis in useless:
            if lever := next(options[axis], None):
                levers[axis] = lever
            elif axis in dict(model.options.levers) and axis in model.dynamics.balances:
                raise ModelError(f"the {axis} lever, {levers[axis].names[0]}, has no effect")
            else:
                del levers[axis]
    if not model.dynamics.can_slip or not names.isdisjoint(SIDESLIPS):
        return freedoms, settled
    # A flying wing has no rudder, and a simple glider no ailerons. They fly with some sideslip. So
    # does an aircraft whose rudder only a damper moves, with no integrator to hold a deflection.
    rudder = levers.get("yaw")
    if rudder and rudder.is_pinned and "roll" in levers and "yaw" not in dict(model.options.levers):
        held = pair_integrators(model, settled.frame, rudder.names[:1]).values()
        if rudder.names[0] not in held:
            del levers["yaw"]
    if unbalanced := [axis for axis in ("yaw", "roll") if axis not in levers]:
        freedoms = Freedoms(True, levers, slips_for=unbalanced[0])
        settled = settle(model, names, freedoms)
    return freedoms, settled


def _options(model: AircraftModel, names: frozenset[str], axis: str) -> Iterator[Lever]:
    """Yield an axis's levers in order of preference: free ones first, and flaps last."""
    if named := dict(model.options.levers).get(axis):
        yield from (named, replace(named, is_pinned=True))
        return
    count = len(model.airframe.engines) if axis == "thrust" else 1
    usual = [
        Lever(tuple((indexed(name, index), 1.0) for index in range(count)))
        for name in USUAL_LEVERS[axis]
    ]

    def searched(candidates: list[str], is_pinned: bool) -> Iterator[Lever]:
        if candidates and axis in model.dynamics.balances:
            found = model.cached(search_levers, names, tuple(candidates), is_pinned)
            yield from filter(None, [found.get(axis)])

    yield from usual
    free, written, flaps, effectors = candidate_groups(model, names)
    yield from searched(free, False)
    yield from searched(written, True)
    yield from (replace(lever, is_pinned=True) for lever in usual)
    yield from searched(effectors, True)
    yield from searched(flaps, False)
