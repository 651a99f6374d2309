"""``export_fmu``, which packs a model's C and its binary as an FMI co-simulation unit."""

import hashlib
import uuid
import zipfile
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from jaxsim.core.slots import STATUS
from jaxsim.core.status import Status
from jaxsim.export.c_sources import Sources
from jaxsim.export.c_text import from_template
from jaxsim.export.fmu_binary import build_binary
from jaxsim.export.fmu_description import FmuVariable, model_description, real_variables
from jaxsim.export.generation import generate
from jaxsim.model.aircraft import Aircraft
from jaxsim.parsers.writing import check_target, writing
from jaxsim.simulation.policy import Policy
from jaxsim.simulation.replay import Controls
from jaxsim.simulation.user_functions import Controller


def export_fmu(
    model: Aircraft | Controls,
    path: str | PathLike[str],
    *,
    record: Sequence[str] = (),
    conditions: Mapping[str, float] | None = None,
    controller: Controller | Policy | None = None,
    controller_every: int = 1,
    overwrite: bool = False,
) -> Path:
    """Export a model as an FMI 2.0 co-simulation unit, with sources and this platform's binary.

    The unit's inputs, tunable parameters and outputs are named after their properties. Building
    the binary needs a C compiler.

    Args:
        model: an aircraft, which starts in trim, or controls, which start as loading leaves them.
        path: the file to write if it ends in ``.fmu``, or else the folder for ``NAME.fmu``.
        record: the output properties. The default is as for ``export_c``.
        conditions: the conditions at which an aircraft is trimmed, as for ``Aircraft.trim``.
        controller: a function ``f(p)`` that returns commands by property, or a ``Policy``. It runs
            within the unit, as it does in a flight.
        controller_every: the number of frames between the controller's calls.
        overwrite: also replace a file that jaxsim didn't write, or that has changed since.

    Returns:
        The path of the unit.

    Raises:
        ModelError: if a name is unknown, an output or the controller needs something that can't
            be exported, the binary can't be built, or the file may not be replaced.
        ValueError: if ``controller_every`` is not a whole number above zero, a command is not one
            number, or a policy changes the structure of its memory.
        TrimError: if there is no steady flight at ``conditions``.

    Example:
        >>> import jaxsim
        >>> from jaxsim.export import export_fmu
        >>> export_fmu(jaxsim.load_controls("trainer"), "units").name  # doctest: +SKIP
        'trainer.fmu'
    """
    target = Path(path) if Path(path).suffix.lower() == ".fmu" else Path(path, f"{model.name}.fmu")
    check_target(target, overwrite)
    sources, texts = generate(model, record, conditions, controller, controller_every, is_fmu=True)
    variables = real_variables(sources)
    # Equal units have equal identifiers, and so accept each other's saved states.
    digest = hashlib.sha256(repr((texts, variables)).encode()).digest()
    guid = f"{{{uuid.UUID(bytes=digest[:16])}}}"
    texts[f"{sources.prefix}_fmu.c"] = _wrapper(sources, variables, guid)
    compiled = [name for name in texts if name.endswith(".c")]
    entries = [
        ("modelDescription.xml", model_description(sources, variables, compiled, guid)),
        *((f"sources/{name}", text.encode()) for name, text in texts.items()),
        build_binary(sources.prefix, texts),
    ]
    with writing(target, overwrite) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, contents in entries:
            entry = zipfile.ZipInfo(name)  # undated, so that equal units are equal files
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, contents, zipfile.ZIP_DEFLATED)
    return target


def _wrapper(sources: Sources, variables: Sequence[FmuVariable], guid: str) -> str:
    """Return the C that implements FMI's functions with the model's."""
    status = sources.fields["outputs"].get(STATUS)
    homes = {"inputs": "model.inputs", "gains": "model.gains", "outputs": "shown"}
    return from_template(
        "fmu.c",
        prefix=sources.prefix,
        dt=f"{sources.prefix.upper()}_DT",
        guid=guid,
        places="".join(f"  offsetof(Snapshot, {homes[x.part]}.{x.field}),\n" for x in variables),
        settable=sum(variable.part != "outputs" for variable in variables),
        count=len(variables),
        status=f"(int)unit->now.shown.{status}" if status else "0",
        stops="".join(f'    case {x.value}: return "{x.name}";\n' for x in Status if x),
    )
