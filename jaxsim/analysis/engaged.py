"""A case's trim with its autopilot engaged, which is where its margins are measured.

A case's inputs engage its loops, but they also step the setpoints, which may saturate the loops.
So the switches are given their last values, and each setpoint is moved to where the controls leave
the surfaces and the throttles as they are in trim.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxsim.controls.channels import ControlsStage
from jaxsim.core.frame import Frame
from jaxsim.core.slots import FRAMES, STATUS, is_slot
from jaxsim.core.state import State
from jaxsim.graph.nodes import Input
from jaxsim.graph.program import Program, computable
from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.specialise import input_name
from jaxsim.parsers.document import Ref
from jaxsim.simulation.case import Case

_PASSES = 3  # of the controls, which carries an input back through channels that run earlier
_MAX_MODE = 10  # an input that is always a whole number up to this is a switch
_OFFSETS = np.geomspace(1e-3, 4, 24)  # as fractions of a setpoint's size
_TOLERANCE = 1e-5


class Engagement(NamedTuple):
    """What a case has set by its last frame."""

    start: State  # with the case's params, and its clock at the end
    inputs: dict[str, Any]  # the last value of each input that acts on the controls


def engagement(case: Case) -> Engagement:
    """Return what ``engaged_trims`` needs of a case. This works under ``jit`` and ``vmap``."""
    model = case.aircraft.model
    settings = model.settings({name: jnp.asarray(x, float) for name, x in case.params.items()})
    settings[FRAMES] = jnp.asarray(case.start.held.get(FRAMES, 0.0) + case.frames, float)
    last = model.settings({n: jnp.ravel(jnp.asarray(x, float))[-1] for n, x in case.inputs.items()})
    inputs = {name: x for name, x in last.items() if name not in model.layout.settings}
    return Engagement(model.with_settings(case.start, settings), inputs)


def engaged_trims(model: AircraftModel, batch: Engagement) -> State:
    """Return the engaged trim of each case of an untraced batch."""
    start, count = batch.start, np.size(batch.start.values[STATUS])
    changes, settled = model.cached(
        _programs, frozenset(start.values), start.constants, (*batch.inputs,)
    )
    values = {name: np.asarray(x, float) for name, x in start.values.items()}
    inputs = {name: np.asarray(x, float) for name, x in batch.inputs.items()}

    def moved(name: str, trials: np.ndarray) -> np.ndarray:
        """Return each effector's change from trim, for each row of trial values of one input."""
        given = {input_name(n): x for n, x in (inputs | {name: trials}).items()}
        found = changes.eager(values | given).values()
        return np.nan_to_num([np.broadcast_to(x, trials.shape) for x in found])

    for name in 2 * _setpoints(model, inputs) if model.effectors else ():
        before = np.broadcast_to(Frame(model.layout, start.held.get)[name], count).astype(float)
        inputs[name] = _null(partial(moved, name), inputs[name], before)
    found = settled.eager(values | {input_name(name): x for name, x in inputs.items()})
    values |= {name: np.broadcast_to(x, count) for name, x in found.items()}
    constants = tuple(item for item in start.constants if item[0] not in values)
    return replace(start, values=values, constants=constants)  # type: ignore[arg-type]


def _setpoints(model: AircraftModel, inputs: Mapping[str, np.ndarray]) -> list[str]:
    """Return the inputs that are neither switches nor gains."""
    components = model.description.components
    gains = {p.name for each in components for _, p in each.tunable if isinstance(p, Ref)}
    is_switch = {n: np.all((x == np.round(x)) & (abs(x) <= _MAX_MODE)) for n, x in inputs.items()}
    return [name for name in inputs if not (is_switch[name] or is_slot(name) or name in gains)]


def _null(
    moved: Callable[[np.ndarray], np.ndarray], last: np.ndarray, before: np.ndarray
) -> np.ndarray:
    """Return the value nearest to ``last`` that doesn't move the effector that it affects most."""
    cases, size = np.arange(len(last)), np.maximum(abs(last - before), 0.1 * abs(last) + 1e-3)
    if abs(moved(last[None])).max() < _TOLERANCE:
        return last
    trials = last + np.concatenate([-_OFFSETS[::-1], [0.0], _OFFSETS])[:, None] * size
    found = moved(trials)
    effector = np.ptp(found, axis=1).sum(axis=1).argmax()
    changes = found[effector]
    if abs(changes[len(_OFFSETS)]).max() < _TOLERANCE or not np.ptp(changes, axis=0).any():
        return last
    for _ in range(2):
        low, _ = _nearest_bracket(trials, changes, last)
        trials = np.linspace(trials[low, cases], trials[low + 1, cases], 17)
        changes = moved(trials)[effector]
    low, fraction = _nearest_bracket(trials, changes, last)
    root = trials[low, cases] + fraction * (trials[1] - trials[0])
    errors = abs(moved(np.array([before, root]))[effector])
    return np.where(errors[0] < errors[1], before, root)


def _nearest_bracket(
    trials: np.ndarray, changes: np.ndarray, near: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of the interval with the nearest root, and the root's place within it.

    With no root, it is an interval that ends where the change is smallest.
    """
    below, above = changes[:-1], changes[1:]
    distance = np.minimum(abs(trials[:-1] - near), abs(trials[1:] - near))
    distance = np.where(below * above <= 0, distance, np.inf)
    index = np.where(
        np.isinf(distance).all(axis=0), abs(above).argmin(axis=0), distance.argmin(axis=0)
    )
    below, above = (x[index, np.arange(len(near))] for x in (below, above))
    return index, (below / np.where(below == above, 1.0, below - above)).clip(0, 1)


def _programs(
    model: AircraftModel,
    variables: frozenset[str],
    constants: tuple[tuple[str, float], ...],
    inputs: tuple[str, ...],
) -> tuple[Program, Program]:
    """Return programs for the effectors' changes from trim, and for the controls' steady state."""
    known = dict(constants)
    trimmed = Frame(model.layout, lambda n: Input(n) if n in variables else known.get(n), True)
    # A lever that the controls write is stored in the state, as trim left it.
    stored = (variables | known.keys()) & model.wiring.written.keys()
    trimmed.pinned = {name: trimmed[name] for name in stored if not is_slot(name)}
    model.stages.run(trimmed)
    engaged = replace(trimmed.branch(), pinned={})
    for _ in range(_PASSES):
        engaged.update({name: Input(input_name(name)) for name in inputs})
        ControlsStage(model.description).run(engaged)
    changes = {name: engaged[name] - trimmed[name] for name in model.effectors}
    kept = {n: x for n, x in engaged.values.items() if n in model.carried or n not in model.written}
    return Program.of(computable(changes)), Program.of(computable(kept))
