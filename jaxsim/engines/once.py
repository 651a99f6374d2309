"""One call of a long function of scalars, such as a trim's, which XLA is slow to compile."""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from jaxsim.devices import backend_of, device_of
from jaxsim.engines.choice import choose
from jaxsim.engines.fused import primitive
from jaxsim.engines.fused.job import Job
from jaxsim.engines.loop import Loop, Values
from jaxsim.engines.packing import interpreted
from jaxsim.graph.program import Program

_WORTH_A_KERNEL = 150  # operations


@dataclass(frozen=True)
class _Step:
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
        job = Job.of(Loop(_Step(program), 1, 1, ()), held, zeros, {}, is_required=False)
        if choose(job, backend_of(device_of(held))).engine == "fused":
            return primitive.run(job, held, zeros, {})[0]
    return program(held)
