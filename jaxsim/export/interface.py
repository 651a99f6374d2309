"""Decides what an exported model takes, keeps and gives."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxsim.frame import STATUS, Frame
from jaxsim.graph.program import Program
from jaxsim.model import Model
from jaxsim.parsers.errors import ModelError
from jaxsim.planning import Plan, Request
from jaxsim.state import State

_FLIGHT_OUTPUTS = (
    "simulation/sim-time-sec position/h-sl-ft position/from-start-neu-n-ft "
    "position/from-start-neu-e-ft velocities/vt-fps velocities/vc-kts velocities/h-dot-fps "
    "attitude/phi-rad attitude/theta-rad attitude/psi-rad aero/alpha-rad velocities/p-rad_sec "
    "velocities/q-rad_sec velocities/r-rad_sec"
)


@dataclass(frozen=True)
class Interface:
    """Names are those under which the program reads them; values are the initial ones."""

    program: Program
    inputs: dict[str, float]
    gains: dict[str, float]
    state: dict[str, float]
    outputs: list[str]
    printed: list[str]  # the outputs that main.c writes
    fixed: list[str]  # inputs that would switch on something that isn't supported
    left_out: list[ModelError]  # why some components aren't there


def design_interface(model: Model, start: State, record: Sequence[str]) -> Interface:
    tunable = {t.name: t.stored for key, t in model.tunables.items() if key != t.name}
    settable = sorted(
        name
        for name in model.needed - model.written - model.computed
        if name in tunable or " " not in name
    )
    values = dict(start.constants) | {name: float(x) for name, x in start.values.items()}
    flies = STATUS in model.written

    def plan(free: Sequence[str], outputs: Sequence[str]) -> Plan:
        variables = frozenset({*free, *model.carried} - start.frozen)
        constants = tuple(item for item in values.items() if item[0] not in variables)
        return model.plan(Request(variables, constants, start.frozen, (), tuple(outputs), False))

    def obstacle(free: Sequence[str], outputs: Sequence[str]) -> ModelError | None:
        try:
            plan(free, outputs)
        except ModelError as error:
            return error
        return None

    printed = [model.readable(name) for name in record] or [
        *(_FLIGHT_OUTPUTS.split() if flies else ()),
        *model.outputs,
    ]
    written = (name for component in model.description.components for name in component.writes)
    targets = [] if record else [name for name in written if name not in model.layout.read_only]
    outputs = list(dict.fromkeys([*printed, *targets, *[STATUS] * flies]))
    free, left_out = settable, {}
    # A whole aircraft may hold an idle branch that we can't compute. It is left switched off.
    if model.description.is_aircraft and obstacle(free, outputs):
        free = [name for name in settable if name not in model.layout.defaults]
        if not record:
            left_out = {name: error for name in outputs if (error := obstacle(free, [name]))}
            outputs = [name for name in outputs if name not in left_out]
        for name in settable:
            if name not in free and not obstacle([*free, name], outputs):
                free.append(name)
    chosen = plan(free, outputs)
    before = Frame(model.layout, (tunable | dict.fromkeys(model.missing, 0.0) | values).get)
    read = [name for name in settable if name in chosen.program.inputs]
    return Interface(
        program=chosen.program,
        inputs={name: before[name] for name in read if name not in tunable},
        gains={name: before[name] for name in read if name in tunable},
        state={name: before[name] for name in chosen.carried},
        outputs=outputs,
        printed=[name for name in dict.fromkeys(printed) if name in outputs],
        fixed=[name for name in settable if name not in free],
        left_out=list({str(error): error for error in left_out.values()}.values()),
    )
