"""The interface of an exported model: its inputs, gains, state and outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from jaxsim.core.frame import Frame
from jaxsim.core.slots import STATUS, is_slot
from jaxsim.core.state import State
from jaxsim.graph.program import Program
from jaxsim.model.base import Model
from jaxsim.model.specialise import StepRequest, input_name, specialise
from jaxsim.propulsion.ignition import SWITCHES

_FLIGHT_OUTPUTS = (
    "simulation/sim-time-sec position/h-sl-ft position/from-start-neu-n-ft "
    "position/from-start-neu-e-ft velocities/vt-fps velocities/vc-kts velocities/h-dot-fps "
    "attitude/phi-rad attitude/theta-rad attitude/psi-rad aero/alpha-rad velocities/p-rad_sec "
    "velocities/q-rad_sec velocities/r-rad_sec"
)


@dataclass(frozen=True)
class Interface:
    """A step and its variables. The dictionaries map the program's names to initial values."""

    program: Program
    inputs: dict[str, float]
    gains: dict[str, float]
    state: dict[str, float]
    outputs: list[str]
    printed: list[str]  # the outputs that main.c writes


def design_interface(model: Model, start: State, record: Sequence[str]) -> Interface:
    """Specialise the step, and sort what it reads into inputs, gains and state."""
    tunable = {t.name: t.stored for key, t in model.tunables.items() if key != t.name}
    settable = sorted(
        name
        for name in model.needed - model.written - model.computed
        if name in tunable or not is_slot(name)
    )
    values = dict(start.constants) | {name: float(x) for name, x in start.values.items()}
    flies = STATUS in model.written

    printed = [model.readable(name) for name in record] or [
        *(_FLIGHT_OUTPUTS.split() if flies else ()),
        *model.outputs,
    ]
    written = [name for component in model.description.components for name in component.writes]
    targets = [] if record else written
    outputs = list(dict.fromkeys([*printed, *targets, *[STATUS] * flies]))
    variables = frozenset({*settable, *model.carried} - start.frozen)
    constants = tuple(item for item in values.items() if item[0] not in variables)
    # An engine's switches act when they are written, so the step writes them in every frame.
    switches = tuple(name for name in SWITCHES if flies and name not in written)
    request = StepRequest(variables, constants, start.frozen, switches, tuple(outputs), False)
    chosen = model.cached(specialise, request)
    plain = {input_name(name): name for name in switches}
    program = replace(chosen.program, inputs=tuple(plain.get(n, n) for n in chosen.program.inputs))
    before = Frame(model.layout, (tunable | dict.fromkeys(model.missing, 0.0) | values).get)
    read = [name for name in sorted({*settable, *switches}) if name in program.inputs]
    return Interface(
        program=program,
        inputs={name: before[name] for name in read if name not in tunable},
        gains={name: before[name] for name in read if name in tunable},
        state={name: before[name] for name in chosen.carried},
        outputs=outputs,
        printed=list(dict.fromkeys(printed)),
    )
