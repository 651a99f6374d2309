"""A control system on its own, driven by given inputs."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import jax
from jax.typing import ArrayLike

from jaxsim.backends.loop import Loop
from jaxsim.core.slots import is_slot
from jaxsim.core.state import State
from jaxsim.model.base import Model
from jaxsim.model.loaded import LoadedModel
from jaxsim.model.specialise import output_name
from jaxsim.parsers.errors import ModelWarning, suggest
from jaxsim.parsers.names import canonical
from jaxsim.simulation.run import Run, as_floats
from jaxsim.simulation.step import ControlsStep


class Controls(LoadedModel[Model]):
    """A control system without an airframe, as ``jaxsim.load_controls`` returns it."""

    def replay(
        self,
        inputs: Mapping[str, ArrayLike],
        record: Iterable[str] | None = None,
        *,
        params: Mapping[str, ArrayLike] | None = None,
        key: jax.Array | None = None,
        engine: str = "auto",
    ) -> dict[str, jax.Array]:
        """Runs the controls from the state that loading leaves, with no start-up passes.

        Row k of ``inputs`` is set before frame k, and row k of the result is read after it. An
        input may be one number, which is held. By default every component is recorded.
        """
        return next(self.replay_parts([inputs], record, params=params, key=key, engine=engine))

    def replay_parts(
        self,
        parts: Iterable[Mapping[str, ArrayLike]],
        record: Iterable[str] | None = None,
        *,
        params: Mapping[str, ArrayLike] | None = None,
        key: jax.Array | None = None,
        engine: str = "auto",
    ) -> Iterator[dict[str, jax.Array]]:
        """Like ``replay``, for a log that comes in consecutive parts with the same columns."""
        record = self.model.outputs if record is None else record
        asked, state = [record] if isinstance(record, str) else list(record), State({})
        for columns in map(as_floats, parts):
            lengths = {value.shape[0] for value in columns.values() if value.shape}
            if len(lengths) != 1 or 0 in lengths:
                found = sorted(lengths) or "no column"
                raise ValueError(
                    f"inputs must hold columns of one length above zero, found {found}"
                )
            (steps,) = lengths
            settings = self._read_columns(columns, {canonical(name) for name in asked})
            if not (names := {name: self.model.readable(name, settings) for name in asked}):
                yield {}
                continue
            run = Run.of(self.model, state, params or {}, settings, steps, list(names.values()))
            recorded = tuple(sorted({output_name(name) for name in names.values()}))
            # A log may hold inf or NaN, and a replay has no frame to drop as a flight has.
            program = replace(run.plan.program, guards_all=not run.plan.program.is_large)
            loop = Loop(ControlsStep(program), steps, 1, recorded, run.plan.program.is_large)
            zeros = as_floats(dict.fromkeys(recorded, 0.0))
            carry, samples, _ = run.execute(loop, {}, zeros, key, engine)
            yield {name: samples[output_name(spelling)] for name, spelling in names.items()}
            state, params = run.final(carry), None

    def _read_columns(self, columns: dict[str, jax.Array], recorded: set[str | None]) -> dict:
        """The columns that have an effect. The others are reported, and left out."""
        read, passed = {}, {}
        for key, column in columns.items():
            name = canonical(key) or key
            if name in self.model.tunables or self.model.reads(name):
                read[key] = column
            elif name in recorded and name not in self.model.written:
                passed[name] = column
            else:
                known = (other for other in self.model.needed if not is_slot(other))
                warnings.warn(
                    f"nothing reads {key}{suggest(key, known)}", ModelWarning, stacklevel=4
                )
        return self.model.settings(read) | passed
