"""Finds a model by name or by path, and builds it."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from jaxsim.dynamics.point_mass.attitude_commands import Command
from jaxsim.model.aircraft import Aircraft
from jaxsim.model.aircraft_model import DYNAMICS, AircraftModel
from jaxsim.model.base import LoadOptions, Model
from jaxsim.parsers.description import read_model
from jaxsim.parsers.errors import ModelError, suggest
from jaxsim.parsers.reader import stock_root
from jaxsim.simulation.replay import Controls

BUILTIN = "trainer"
BUILTIN_FOLDER = Path(__file__).parent / "builtin"
DEFAULT_DT = 1 / 120

NameOrPath = str | PathLike[str]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Python's would go over a growing model again and again: 40 % of a large one's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def load(
    model: NameOrPath = BUILTIN,
    *,
    dynamics: str | None = None,
    dt: float = DEFAULT_DT,
    airframe: NameOrPath | None = None,
    command: Command | None = None,
    systems: NameOrPath | Sequence[NameOrPath] = (),
    zero_missing: bool = False,
) -> Aircraft:
    """Loads an aircraft from its JSBSim XML.

    Args:
        model: a file, an aircraft's folder, the built-in ``"trainer"``, or the name of an aircraft
            in the ``jsbsim`` package. A lone ``<autopilot>``, ``<system>`` or ``<flight_control>``
            file flies the ``airframe``, by default the built-in one.
        dynamics: ``"point-mass"``, which is the faster and has no sideslip; or ``"rigid-body"``.
            By default it is the point mass, unless the controls move the rudder by feedback.
        command: for a point mass, ``"surfaces"``; or ``"alpha"`` or ``"load-factor"``, each with a
            commanded bank. By default, whichever the controls write.
        systems: more folders to look in for the files that ``<system>`` includes.
        zero_missing: holds at zero each property that is read but that nothing defines or gives,
            such as those that FlightGear would supply. By default that is an error.
    """
    if dynamics not in (None, *DYNAMICS):
        raise ModelError(f"there are no dynamics {dynamics!r}; use {' or '.join(DYNAMICS)}")
    with _collector_paused():
        description = read_model(locate(model), locate(airframe or BUILTIN), _folders(systems))
        if airframe and description.is_aircraft:
            raise ModelError(f"{model} is a whole aircraft; airframe= is for a lone control file")
        options = LoadOptions(float(dt), zero_missing, dynamics, command)
        return Aircraft(AircraftModel(description, options))


def load_controls(
    model: NameOrPath,
    *,
    dt: float = DEFAULT_DT,
    systems: NameOrPath | Sequence[NameOrPath] = (),
    zero_missing: bool = False,
) -> Controls:
    """Loads a lone control file, or an aircraft's controls, without an airframe.

    The keywords are those of ``load``. Here the airframe's properties are missing too.
    """
    with _collector_paused():
        description = read_model(locate(model), systems=_folders(systems))
        return Controls(Model(description, LoadOptions(float(dt), zero_missing)))


def _folders(systems: NameOrPath | Sequence[NameOrPath]) -> list[Path]:
    given = [systems] if isinstance(systems, str | PathLike) else systems
    folders = [Path(folder).expanduser() for folder in given]
    for folder in folders:
        if not folder.is_dir():
            raise ModelError(f"there is no folder {folder} to look for systems in")
    return folders


def locate(model: NameOrPath, relative_to: Path = Path()) -> Path:
    """A path comes first, then the built-in aircraft, then those of the ``jsbsim`` package."""
    path = relative_to / Path(model).expanduser()
    stock = stock_root()
    named = {
        file.stem: file
        for folder in ([stock / "aircraft"] if stock else []) + [BUILTIN_FOLDER]
        for entry in folder.iterdir()
        if (file := entry / f"{entry.name}.xml").is_file()
    }
    for candidate in (path, path / f"{path.resolve().name}.xml", named.get(str(model))):
        if candidate and candidate.is_file():
            return candidate
    if path.is_dir():
        raise ModelError(f"the folder {path} holds no {path.resolve().name}.xml")
    if path.suffix or len(Path(model).parts) > 1:
        raise ModelError(f"there is no file {path}")
    hint = "" if stock else "; JSBSim's own aircraft come with `pip install jsbsim`"
    raise ModelError(f"there is no file or aircraft {model}{suggest(str(model), named)}{hint}")
