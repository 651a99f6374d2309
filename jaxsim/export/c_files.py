"""Writes the exported files."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

import jax

from jaxsim.compiler.code import UnsupportedError
from jaxsim.core.state import State
from jaxsim.export.c_interface import design_interface
from jaxsim.export.c_sources import Sources
from jaxsim.model.aircraft import Aircraft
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
    """Writes ``NAME.h``, ``NAME.c`` and ``main.c``, which compute in double precision.

    Controls start as loading leaves them; an ``Aircraft`` starts trimmed at ``conditions``.
    ``record`` chooses the outputs: by default, every component.
    """
    with jax.enable_x64():
        start = model.trim(conditions or {}) if isinstance(model, Aircraft) else State({})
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
