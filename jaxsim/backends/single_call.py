"""One call of a long function of scalars, such as a trim's, which XLA is slow to compile."""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from jaxsim.backends.choice import choose
from jaxsim.backends.devices import backend_of, device_of
from jaxsim.backends.fused import primitive
from jaxsim.backends.fused.job import KernelJob
from jaxsim.backends.loop import Loop, Values
from jaxsim.backends.packing import interpreted
from jaxsim.graph.program import Program

_WORTH_A_KERNEL = 150  # operations


@dataclass(frozen=True)
class _SingleStep:
    function: Callable[[Values], Values]

    def __call__(self, held: Values, _carry: Values, _row: Values) -> Values:
        return self.function(held)


def evaluate(program: Program, inputs: Values) -> Values:
    """``program(inputs)``, in whichever way compiles the soonest. It vmaps and differentiates."""
    held, names = {name: inputs[name] for name in program.inputs}, dict(program.outputs)
    if program.is_large:
        return interpreted(program, held, dict.fromkeys(names, ()))
    if len(program.instructions) > _WORTH_A_KERNEL:
        zeros = dict.fromkeys(names, np.zeros((), jnp.result_type(float)))
        job = KernelJob.of(Loop(_SingleStep(program), 1, 1, ()), held, zeros, {}, is_required=False)
        if choose(job, backend_of(device_of(held))).engine == "fused":
            return primitive.run(job, held, zeros, {})[0]
    return program(held)
