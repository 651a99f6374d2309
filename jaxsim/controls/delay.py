"""``<delay>``. A delay line whose elements are all equal is stored as one scalar."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim.controls.execution import Execution
from jaxsim.core.slots import slot_name
from jaxsim.graph.lookup import op_of
from jaxsim.graph.nodes import Node, Value, is_constant, is_exactly
from jaxsim.parsers.components import Delay
from jaxsim.parsers.document import Number
from jaxsim.parsers.errors import ModelError

MAX_FRAMES = 100_000
LINE = "delay-line"


def line_length(delay: Delay, h: float, defaults: Mapping[str, float]) -> int:
    """Return the line's length. JSBSim fixes it at load time, one execution shorter than asked."""
    if isinstance(delay.amount, Number):
        amount = delay.amount.value
    else:
        amount = defaults.get(delay.amount.name, 0.0) * (-1 if delay.amount.negated else 1)
    frames = max(amount if delay.in_frames else amount / h, 0)
    if frames > MAX_FRAMES:
        cause = f"the delay is {frames:g} frames, above the limit of {MAX_FRAMES:,}"
        raise ModelError(cause, delay.source)
    return max(int(frames) - 1, 0)


def delayed(y: Value, run: Execution) -> Value:
    length = run.frame.layout.lengths.get(slot_name(run.component.label, LINE))
    if not length:
        return y
    line = run.memory.exchange(LINE, y)
    if run.in_trim or (is_constant(y) and is_exactly(line, y)):
        return y
    run.memory[LINE] = Node(op_of(_Push(length)), (line, y))  # never folded: it is a vector
    return line if is_constant(line) else op_of(_Oldest())(line)


@dataclass(frozen=True)
class _Push:
    length: int

    def traced(self, line: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.concatenate([jnp.broadcast_to(line, (self.length,))[1:], jnp.reshape(y, 1)])

    def eager(self, line: np.ndarray, y: float) -> np.ndarray:
        return np.append(np.broadcast_to(line, self.length)[1:], y)


@dataclass(frozen=True)
class _Oldest:
    def traced(self, line: jax.Array) -> jax.Array:
        return line[0]

    def eager(self, line: np.ndarray) -> float:
        return np.ravel(line)[0]
