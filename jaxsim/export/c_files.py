"""``export_c``, which writes the exported files."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

import jax

from jaxsim.compiler.code import UnsupportedError
from jaxsim.core.state import State
from jaxsim.export.c_interface import design_interface
from jaxsim.export.c_sources import Sources
from jaxsim.model.aircraft import Aircraft, on_ground
from jaxsim.parsers.errors import ModelError, Source
from jaxsim.parsers.writing import writing_all
from jaxsim.simulation.replay import Controls


def export_c(
    model: Aircraft | Controls,
    folder: str | PathLike[str],
    *,
    record: Sequence[str] = (),
    conditions: Mapping[str, float] | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Export a model as C99 that computes in double precision and needs only libm.

    Args:
        model: an aircraft, which starts in trim, or controls, which start as loading leaves them.
        folder: the folder to write to.
        record: the output properties. The default is every component and, for an aircraft, its
            main flight variables. Work that no output needs is left out.
        conditions: the conditions at which an aircraft is trimmed, as for ``Aircraft.trim``.
        overwrite: also replace files that jaxsim didn't write, or that have changed since.

    Returns:
        The paths of ``NAME.h``, ``NAME.c`` and ``main.c``. The last replays a CSV table.

    Raises:
        ModelError: if a name is unknown, an output needs something that can't be exported, or a
            file may not be replaced.
        TrimError: if there is no steady flight at ``conditions``.

    Example:
        >>> import tempfile
        >>> import jaxsim
        >>> from jaxsim.export import export_c
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     paths = export_c(jaxsim.load_controls("trainer"), folder)
        >>> [path.name for path in paths]
        ['trainer.h', 'trainer.c', 'main.c']
    """
    with jax.enable_x64():
        start = model.trim(conditions or {}) if isinstance(model, Aircraft) else State({})
        if isinstance(model, Aircraft) and start.has_ground:
            model = on_ground(model.model)
        if model.model.options.events:
            raise ModelError("events can't be exported; write their logic as XML components")
        interface = design_interface(model.model, start, record)
        sources = Sources(model.model, interface)
        try:
            texts = {".h": sources.header(), ".c": sources.source()}
        except UnsupportedError as reason:
            raise ModelError(
                f"can't export {reason}", Source(model.model.description.path)
            ) from None
    files = {Path(folder, sources.prefix + suffix): text for suffix, text in texts.items()}
    files[Path(folder, "main.c")] = sources.main()
    with writing_all(list(files), overwrite) as partials:
        for partial, text in zip(partials, files.values(), strict=True):
            partial.write_bytes(f"/* Exported by jaxsim. */\n{text}".encode())
    return list(files)
