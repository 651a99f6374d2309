"""The warning that the controls overwrite a lever which trim had to overrule."""

import re
from collections.abc import Collection

from jaxsim.model.aircraft_model import AircraftModel
from jaxsim.model.trim.values import listed, own_inputs

_PILOT_COMMAND = re.compile(r"fcs/(elevator|aileron|rudder|\w+-trim)-cmd-norm")  # 0 is neutral
_AUTOPILOT = re.compile(r"(^|/)(ap|autopilot|autoflight)/|setpoint|target|hold|engage", re.I)


def is_autopilot_input(name: str) -> bool:
    return bool(_AUTOPILOT.search(name))


def takeover_warning(model: AircraftModel, lever: str, given: Collection[str]) -> str:
    """Return the warning, with the inputs at 0 that may keep the controls from working."""
    inputs = own_inputs(model, [lever])
    zeros = [name for name in inputs if name not in given and not model.layout.defaults.get(name)]
    zeros = [name for name in zeros if not _PILOT_COMMAND.fullmatch(name)]
    message = f"the controls write {lever}, so they take it over from trim in the first frame"
    if zeros:
        message += f"; they compute it from these inputs, which are 0: {listed(zeros)}"
    if any(map(is_autopilot_input, inputs)):
        message += (
            "; an autopilot starts steady only if the conditions engage it and give its setpoints"
        )
    return message
