"""``load`` and ``load_controls``, which find a model by name or by path and build it."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from jaxsim.dynamics.point_mass.attitude_commands import Command
from jaxsim.model.aircraft import Aircraft
from jaxsim.model.aircraft_model import DYNAMICS, AircraftModel
from jaxsim.model.base import LoadOptions, Model
from jaxsim.model.lever import LeverSpec, named_levers
from jaxsim.parsers.description import read_model
from jaxsim.parsers.errors import ModelError, suggest
from jaxsim.parsers.flightgear import main_file
from jaxsim.parsers.reader import stock_root
from jaxsim.simulation.replay import Controls

BUILTIN = "trainer"
BUILTIN_FOLDER = Path(__file__).parent / "builtin"
DEFAULT_DT = 1 / 120

NameOrPath = str | PathLike[str]


@contextmanager
def _garbage_collector_paused() -> Iterator[None]:
    """Pause the garbage collector, whose scans take 40 % of the time to load a large model."""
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
    levers: Mapping[str, LeverSpec] | None = None,
    ground: bool = False,
) -> Aircraft:
    """Load an aircraft from its JSBSim XML.

    Anything in the files that JSBSim would ignore is listed in ``Aircraft.problems``, and gives a
    ``ModelWarning`` unless it is harmless.

    Args:
        model: a file, an aircraft's folder, the built-in ``"trainer"``, or the name of an aircraft
            in the ``jsbsim`` package. A FlightGear ``-set.xml`` gives its model, with the host's
            default values. A stand-alone ``<autopilot>``, ``<system>`` or ``<flight_control>``
            file flies the ``airframe``.
        dynamics: ``"point-mass"``, which is faster and has no sideslip, or ``"rigid-body"``. The
            default is the point mass, unless the controls move the rudder by feedback.
        dt: the time step, in seconds.
        airframe: the aircraft that a stand-alone control file flies, named as for ``model``. The
            default is the built-in trainer.
        command: how a point mass is commanded: by ``"surfaces"``, or by ``"alpha"`` or
            ``"load-factor"`` with a commanded bank. The default is whichever the controls write.
        systems: more folders to search for the files that ``<system>`` includes.
        zero_missing: hold at zero each property that is read but that nothing defines or gives,
            such as those that FlightGear would supply. By default such a property is an error.
        levers: what trim moves for ``"pitch"``, ``"roll"``, ``"yaw"`` or ``"thrust"``: a property,
            a list of them, or a mapping from each to its change at full travel. By default, trim
            finds them itself.
        ground: simulate ground contact in every flight, on the rigid body. By default, only a
            flight that starts on the ground or asks for it does.

    Returns:
        The aircraft.

    Raises:
        ModelError: if a file is missing or invalid, ``dt`` isn't positive, or the options don't
            suit the model. One error lists every obstacle in the files.
        ValueError: if ``command`` is none of its three values.

    Example:
        >>> import jaxsim
        >>> aircraft = jaxsim.load("trainer", dynamics="rigid-body", dt=0.01)
        >>> aircraft, aircraft.dynamics.name
        (<Aircraft trainer, dt=0.01>, 'rigid-body')
    """
    if dynamics not in (None, *DYNAMICS):
        raise ModelError(f"there are no dynamics {dynamics!r}; use {' or '.join(DYNAMICS)}")
    with _garbage_collector_paused():
        description = read_model(
            locate(model), locate(airframe or BUILTIN), system_folders(systems)
        )
        if airframe and description.is_aircraft:
            raise ModelError(f"{model} is a whole aircraft; airframe= is for a lone control file")
        options = LoadOptions(
            float(dt), zero_missing, dynamics, command, named_levers(levers or {}), ground=ground
        )
        return Aircraft(AircraftModel(description, options))


def load_controls(
    model: NameOrPath,
    *,
    dt: float = DEFAULT_DT,
    systems: NameOrPath | Sequence[NameOrPath] = (),
    zero_missing: bool = False,
) -> Controls:
    """Load a stand-alone control file, or an aircraft's controls, without an airframe.

    The airframe's properties are then undefined, so those that are read must be given as inputs.

    Args:
        model: a control file, or an aircraft that is named as for ``load``.
        dt: the time step, in seconds.
        systems: more folders to search for the files that ``<system>`` includes.
        zero_missing: hold at zero each property that is read but that nothing defines or gives.
            By default such a property is an error.

    Returns:
        The control system.

    Raises:
        ModelError: if a file is missing or invalid, or ``dt`` isn't positive.

    Example:
        >>> import jaxsim
        >>> controls = jaxsim.load_controls("trainer")
        >>> "position/h-sl-ft" in controls.missing
        True
    """
    with _garbage_collector_paused():
        description = read_model(locate(model), systems=system_folders(systems))
        return Controls(Model(description, LoadOptions(float(dt), zero_missing)))


def system_folders(systems: NameOrPath | Sequence[NameOrPath]) -> list[Path]:
    given = [systems] if isinstance(systems, str | PathLike) else systems
    folders = [Path(folder).expanduser() for folder in given]
    for folder in folders:
        if not folder.is_dir():
            raise ModelError(f"there is no folder {folder} to look for systems in")
    return folders


def locate(model: NameOrPath, relative_to: Path = Path()) -> Path:
    """Return a model's main file. Try a path, the built-in aircraft, then the jsbsim package's."""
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
        return main_file(path)
    if path.suffix or len(Path(model).parts) > 1:
        raise ModelError(f"there is no file {path}")
    hint = "" if stock else "; JSBSim's own aircraft come with `pip install jsbsim`"
    raise ModelError(f"there is no file or aircraft {model}{suggest(str(model), named)}{hint}")
