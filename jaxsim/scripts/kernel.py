"""Runs a script's frames on a back end, until one of them needs the host."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from jaxsim.airframe.run_settings import TERMINATE
from jaxsim.backends import choice
from jaxsim.backends.loop import Loop, Values
from jaxsim.core.clock import TIME
from jaxsim.core.slots import FRAMES, GROUND, STATUS, slot_name
from jaxsim.core.status import Status
from jaxsim.graph.noise import KEY_WORDS, key_inputs
from jaxsim.graph.program import Program
from jaxsim.model.specialise import StepRequest, output_name, specialise
from jaxsim.model.trim.levers import USUAL_LEVERS
from jaxsim.parsers.names import unindexed
from jaxsim.scripts.actions import NEEDS_HOST
from jaxsim.scripts.host import Host

_FRAMES = 8192
_HALTED, _END = slot_name("script", "halted"), slot_name("script", "end")
# Actions change these. Treating them as variables from the first spares a second compilation.
_OFTEN_CHANGED = ("ic/", "origin ", *(names[0] for names in USUAL_LEVERS.values()))


@dataclass(frozen=True)
class _ScriptStep:
    """One frame. If it needs the host, it is dropped, and so is every later one."""

    program: Program

    def __call__(self, held: Values, carry: Values, _row: Values) -> Values:
        new = self.program(held | carry)
        halts = (carry[_HALTED] != 0) | (new[output_name(TIME)] > held[_END])
        halts |= new[output_name(STATUS)] == float(Status.DIVERGED)
        for name in {output_name(NEEDS_HOST), output_name(TERMINATE)} & new.keys():
            halts |= new[name] != 0
        kept = {
            name: jnp.where(halts, old, new[name]) for name, old in carry.items() if name in new
        }
        return kept | {_HALTED: jnp.where(halts, 1.0, 0.0)}


class ScriptKernel:
    """The compiled frames of one run, which give these properties after each frame."""

    def __init__(self, host: Host, recorded: Sequence[str], end: float, engine: str) -> None:
        self._host, self._recorded, self._end, self._engine = host, recorded, end, engine
        names = (*host.model.needed, *host.model.flight_carried)
        self._variables = {name for name in names if unindexed(name).startswith(_OFTEN_CHANGED)}
        self.reason = ""

    def run(self) -> tuple[dict[str, np.ndarray], bool]:
        """Advance the host. Return the records, and whether the next frame needs the host."""
        host, model, layout = self._host, self._host.model, self._host.layout
        plan = model.cached(specialise, self._request())

        def value(name: str) -> np.ndarray:
            found = host.values.get(name, layout.defaults.get(name, 0.0))
            return np.broadcast_to(np.float64(found), layout.lengths.get(name, ()))

        sampled = tuple(sorted(set(map(output_name, self._recorded))))
        carry = {name: value(name) for name in (*plan.carried, *sampled, _HALTED)}
        held = {name: value(name) for name in set(plan.program.inputs) - carry.keys()}
        held |= {name: word for name, word in key_inputs(None).items() if name in KEY_WORDS}
        loop = Loop(_ScriptStep(plan.program), _FRAMES, 1, sampled, plan.program.is_large)
        first = host.values.get(FRAMES, 0.0)
        carry, samples, _ = choice.run(
            loop, held | {_END: np.float64(self._end)}, carry, {}, self._engine
        )
        for name in plan.carried:
            found = np.asarray(carry[name])
            host.values[name] = found if found.ndim else float(found)
        self._variables.update(plan.carried)
        count = round(host.values[FRAMES] - first)
        records = {name: np.asarray(samples[output_name(name)])[:count] for name in self._recorded}
        return records, count < _FRAMES

    def _request(self) -> StepRequest:
        """Return a request in which only what has its default is constant."""
        host, model, defaults = self._host, self._host.model, self._host.layout.defaults
        self._variables.update(
            name
            for name, x in host.values.items()
            if name in model.flight_carried
            or (name not in model.flight_written and np.any(x != defaults.get(name, 0.0)))
        )
        self._variables.update(name for name in model.flight_carried if model.layout.defines(name))
        flags = (TIME, STATUS, TERMINATE, *[NEEDS_HOST] * bool(model.options.events))
        outputs = tuple(sorted({*self._recorded, *flags}))
        return StepRequest(
            frozenset(self._variables), ((GROUND, 1.0),), frozenset(), (), outputs, True
        )
