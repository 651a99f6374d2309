"""The public methods that an aircraft and a stand-alone control system share."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Generic, TypeVar

from jax.typing import ArrayLike

from jaxsim.model.base import Model, rebuild
from jaxsim.model.tunables import select
from jaxsim.parsers import saving
from jaxsim.parsers.errors import Diagnostic, warn

M = TypeVar("M", bound=Model)


class LoadedModel(Generic[M]):
    """The base class of ``Aircraft`` and ``Controls``.

    It is static structure: close over it, or pass it to ``jax.jit`` as a static argument.

    Attributes:
        model: the internal description, which may change between releases.
    """

    def __init__(self, model: M) -> None:
        self.model = model

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}, dt={self.dt:g}>"

    @property
    def name(self) -> str:
        """The name of the model's main file, without its extension."""
        return self.model.name

    @property
    def dt(self) -> float:
        """The time step, in seconds."""
        return self.model.dt

    @property
    def properties(self) -> list[str]:
        """The name of every property that can be recorded, in alphabetical order."""
        return self.model.properties

    @property
    def missing(self) -> list[str]:
        """The properties that are read, but that nothing defines. They must be given as inputs."""
        return self.model.missing

    @property
    def problems(self) -> tuple[Diagnostic, ...]:
        """Everything in the files that JSBSim ignores, each with its file, line and cause."""
        return self.model.problems

    def params(self, *patterns: str) -> dict[str, float]:
        """Return the tunable parameters that match any pattern, with their values in the XML.

        A gain that is given as a declared property appears under its component's key. A parameter
        that several components share appears once.

        Args:
            *patterns: keys, in which ``*`` and ``?`` match anything but a colon. The keys of
                limits, thresholds and table cells have a colon. The default is ``"*"``.

        Returns:
            The values by key, in the form that ``simulate``, ``tune`` and ``save`` take.

        Raises:
            ModelError: if a pattern matches nothing.

        Example:
            >>> import jaxsim
            >>> list(jaxsim.load("trainer").params("ap/climb-pid/*"))
            ['ap/climb-pid/kp', 'ap/climb-pid/ki', 'ap/climb-pid/kd']
        """
        selected = select(self.model.tunables_like(*patterns), patterns or ("*",))
        return {key: tunable.value for key, tunable in selected.items()}

    def save(
        self, params: Mapping[str, ArrayLike], folder: str | PathLike[str], overwrite: bool = False
    ) -> Path:
        """Write a copy of the XML in which only these parameters differ.

        Args:
            params: the new values, by the keys that ``params`` gives.
            folder: an aircraft is written to ``folder/NAME/``, from which JSBSim can load it. A
                stand-alone control file is written into ``folder`` itself.
            overwrite: also replace files that jaxsim didn't write or that have changed since,
                and the model's own files. Those keep any edits that were made since loading.

        Returns:
            The path of the main file.

        Raises:
            ModelError: if a key is unknown, a value isn't finite, or a file may not be replaced.
        """
        model, description = self.model, self.model.description
        for key, value in params.items():
            if (tunable := model.tunable(key)) and not tunable.site:
                warn(f"{key} = {value} belongs to an event, not to the XML; put it in the event")
        if saving.is_in_place(description, Path(folder)) and not description.is_current:
            model = rebuild(type(model), description.reread(), model.options)
        return saving.save(model.description, model.edits(params), Path(folder), overwrite)
