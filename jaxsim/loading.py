"""Finds a model by name or by path, and builds it."""

from os import PathLike
from pathlib import Path

from jaxsim.aircraft import Aircraft
from jaxsim.dynamics.attitude import Command
from jaxsim.frame import Layout
from jaxsim.parsers.errors import ModelError, suggest
from jaxsim.parsers.model import read_aircraft, read_controls
from jaxsim.parsers.reader import stock_root
from jaxsim.replay import Controls

BUILTIN = "trainer"
BUILTIN_FOLDER = Path(__file__).parent / "builtin"
DEFAULT_DT = 1 / 120

NameOrPath = str | PathLike[str]


def load(
    model: NameOrPath = BUILTIN,
    *,
    dynamics: str = "point-mass",
    dt: float = DEFAULT_DT,
    airframe: NameOrPath | None = None,
    command: Command | None = None,
) -> Aircraft:
    """Loads an aircraft from its JSBSim XML.

    Args:
        model: a file, an aircraft's folder, the built-in ``"trainer"``, or the name of an aircraft
            in the ``jsbsim`` package. A lone ``<autopilot>``, ``<system>`` or ``<flight_control>``
            file flies the ``airframe``, by default the built-in one.
        command: ``"surfaces"``; or ``"alpha"`` or ``"load-factor"``, each with a commanded bank.
            By default, whichever the controls write.
    """
    if dynamics != "point-mass":
        raise ModelError(f"the dynamics {dynamics!r} are not supported; use 'point-mass'")
    description = read_aircraft(locate(model), locate(airframe or BUILTIN))
    if airframe and description.is_aircraft:
        raise ModelError(f"{model} is a whole aircraft; airframe= is for a lone control file")
    return Aircraft(description, float(dt), command)


def load_controls(model: NameOrPath, *, dt: float = DEFAULT_DT) -> Controls:
    """Loads a lone control file, or an aircraft's controls, without an airframe."""
    return Controls(read_controls(locate(model)), Layout(float(dt)))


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
