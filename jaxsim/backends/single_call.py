"""Evaluation of one long function of scalars, such as a trim's, which XLA compiles slowly."""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from jaxsim.backends.choice import choose
from jaxsim.backends.devices import device_of, platform_of
from jaxsim.backends.fused import primitive
from jaxsim.backends.fused.job import KernelJob
from jaxsim.backends.loop import Loop, Values
from jaxsim.backends.packing import interpreted
from jaxsim.graph.program import Program

_KERNEL_THRESHOLD = 150  # operations; a longer program runs as a fused kernel


@dataclass(frozen=True)
class _SingleStep:
    function: Callable[[Values], Values]

    def __call__(self, constants: Values, _carry: Values, _row: Values) -> Values:
        return self.function(constants)


def evaluate(program: Program, inputs: Values) -> Values:
    """Return ``program(inputs)`` by the method that compiles fastest.

    The call supports ``vmap`` and differentiation.
    """
    constants, names = {name: inputs[name] for name in program.inputs}, dict(program.outputs)
    if program.is_large:
        return interpreted(program, constants, dict.fromkeys(names, ()))
    if len(program.instructions) > _KERNEL_THRESHOLD:
        zeros = dict.fromkeys(names, np.zeros((), jnp.result_type(float)))
        loop = Loop(_SingleStep(program), 1, 1, ())
        job = KernelJob.of(loop, constants, zeros, {}, is_required=False)
        if choose(job, platform_of(device_of(constants))).engine == "fused":
            return primitive.run(job, constants, zeros, {})[0]
    return program(constants)
