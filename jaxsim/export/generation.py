"""The steps from a loaded model to the text of its C files, which both kinds of export share."""

from collections.abc import Mapping, Sequence

import jax
import numpy as np

from jaxsim.compiler.code import UnsupportedError
from jaxsim.core.state import State
from jaxsim.export.c_interface import design_interface
from jaxsim.export.c_sources import Sources
from jaxsim.export.controller_tracing import trace_controller
from jaxsim.model.aircraft import Aircraft, on_ground
from jaxsim.parsers.errors import ModelError, Source
from jaxsim.simulation.policy import Policy
from jaxsim.simulation.replay import Controls
from jaxsim.simulation.user_functions import Controller


def generate(
    model: Aircraft | Controls,
    record: Sequence[str],
    conditions: Mapping[str, float] | None,
    controller: Controller | Policy | None,
    controller_every: int,
    is_fmu: bool = False,
) -> tuple[Sources, dict[str, str]]:
    """Return the generator, and each file's text by name. An FMU has no ``main.c``."""
    if model.model.options.events:
        raise ModelError("events can't be exported; write their logic as XML components")
    if controller is None and controller_every != 1:
        raise ValueError("controller_every is given, but there is no controller")
    with jax.enable_x64():
        start = model.trim(conditions or {}) if isinstance(model, Aircraft) else State({})
        if isinstance(model, Aircraft) and start.has_ground:
            model = on_ground(model.model)
        traced = None
        if controller is not None:
            traced = trace_controller(model.model, controller, controller_every)
            if isinstance(model, Aircraft):
                model.model.refuse_rudder(dict.fromkeys(traced.settings, np.nan))
            model.model.warn_of_unused(set(traced.settings).difference(traced.reads))
        interface = design_interface(model.model, start, record, traced, shows_start=is_fmu)
        sources = Sources(model.model, interface)
        try:
            texts = sources.files()
        except UnsupportedError as reason:
            path = model.model.description.path
            raise ModelError(f"can't export {reason}", Source(path)) from None
    texts |= {} if is_fmu else {"main.c": sources.main()}
    return sources, {name: f"/* Exported by jaxsim. */\n{text}" for name, text in texts.items()}
