"""``export_c``, which writes the exported files."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from jaxsim.export.generation import generate
from jaxsim.model.aircraft import Aircraft
from jaxsim.parsers.writing import writing_all
from jaxsim.simulation.policy import Policy
from jaxsim.simulation.replay import Controls
from jaxsim.simulation.user_functions import Controller


def export_c(
    model: Aircraft | Controls,
    folder: str | PathLike[str],
    *,
    record: Sequence[str] = (),
    conditions: Mapping[str, float] | None = None,
    controller: Controller | Policy | None = None,
    controller_every: int = 1,
    overwrite: bool = False,
) -> list[Path]:
    """Export a model as C99 that computes in double precision and needs only libm.

    Args:
        model: an aircraft, which starts in trim, or controls, which start as loading leaves them.
        folder: the folder to write to.
        record: the output properties. The default is every component and, for an aircraft, its
            main flight variables, with a controller's commands. Work that no output needs is left
            out.
        conditions: the conditions at which an aircraft is trimmed, as for ``Aircraft.trim``.
        controller: a function ``f(p)`` that returns commands by property, or a ``Policy``. The
            model's step calls it as a flight does, and its two files also build on their own.
        controller_every: the number of frames between the controller's calls.
        overwrite: also replace files that jaxsim didn't write, or that have changed since.

    Returns:
        The paths of ``NAME.h``, ``NAME.c`` and ``main.c``. The last replays a CSV table. With a
        controller, ``NAME_controller.h`` and ``NAME_controller.c`` come before it.

    Raises:
        ModelError: if a name is unknown, an output or the controller needs something that can't
            be exported, such as a random key, or a file may not be replaced.
        ValueError: if ``controller_every`` is not a whole number above zero, a command is not one
            number, or a policy changes the structure of its memory.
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
    _, texts = generate(model, record, conditions, controller, controller_every)
    files = {Path(folder, name): text for name, text in texts.items()}
    with writing_all(list(files), overwrite) as partials:
        for partial, text in zip(partials, files.values(), strict=True):
            partial.write_bytes(text.encode())
    return list(files)
