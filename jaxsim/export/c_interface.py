"""The interface of an exported model: its inputs, gains, state and outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from jaxsim.core.frame import Frame
from jaxsim.core.slots import STATUS, is_slot
from jaxsim.core.state import State
from jaxsim.export.controller_tracing import TracedController
from jaxsim.graph.program import Program
from jaxsim.model.base import Model
from jaxsim.model.specialise import StepRequest, input_name, specialise
from jaxsim.propulsion.ignition import SWITCHES
from jaxsim.simulation.run import at_rest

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
    outputs: dict[str, float]
    printed: list[str]  # the outputs that main.c writes
    controller: TracedController | None


def design_interface(
    model: Model,
    start: State,
    record: Sequence[str],
    controller: TracedController | None,
    shows_start: bool,
) -> Interface:
    """Specialise the step, and sort what it reads into inputs, gains and state.

    An output starts at its value in ``start`` if the controller reads it or with ``shows_start``,
    and otherwise at zero.
    """
    tunable = {t.name: t.stored for key, t in model.tunables.items() if key != t.name}
    seen, commanded = (controller.reads, controller.settings) if controller else ([], [])
    # A target that only the controller reads is an input too.
    needed = model.needed | {name for name in seen if name not in model.layout.derived}
    settable = sorted(
        name
        for name in needed - model.written - model.computed - set(commanded)
        if name in tunable or not is_slot(name)
    )
    values = dict(start.constants) | {name: float(x) for name, x in start.values.items()}
    flies = STATUS in model.written

    printed = [model.readable(name) for name in record] or [
        *(_FLIGHT_OUTPUTS.split() if flies else ()),
        *model.outputs,
        *(name for name in commanded if not is_slot(name)),
    ]
    written = [name for component in model.description.components for name in component.writes]
    targets = [] if record else written
    outputs = list(dict.fromkeys([*printed, *targets, *seen, *[STATUS] * flies]))
    variables = frozenset({*settable, *model.carried} - start.frozen)
    constants = tuple(item for item in values.items() if item[0] not in variables)
    # An engine's switches act when they are written, so the step writes them in every frame.
    switches = tuple(name for name in SWITCHES if flies and name not in (*written, *commanded))
    given = (*switches, *commanded)
    request = StepRequest(variables, constants, start.frozen, given, tuple(outputs), False)
    chosen = model.cached(specialise, request)
    plain = {input_name(name): name for name in switches}
    program = replace(chosen.program, inputs=tuple(plain.get(n, n) for n in chosen.program.inputs))
    before = Frame(model.layout, (tunable | dict.fromkeys(model.missing, 0.0) | values).get)
    read = [name for name in sorted({*settable, *switches}) if name in program.inputs]
    shown = [name for name in outputs if name != STATUS] if shows_start else seen
    first = at_rest(model, start, {}, shown) if shown else {}
    return Interface(
        program=program,
        inputs={name: before[name] for name in read if name not in tunable},
        gains={name: before[name] for name in read if name in tunable},
        state={name: before[name] for name in chosen.carried},
        outputs={name: float(first.get(name, 0.0)) for name in outputs},
        printed=list(dict.fromkeys(printed)),
        controller=controller,
    )
