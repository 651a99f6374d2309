"""A control system on its own, driven by given inputs."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import jax
from jax.typing import ArrayLike

from jaxsim.backends import choice
from jaxsim.backends.loop import Loop
from jaxsim.core.slots import is_slot
from jaxsim.core.state import State
from jaxsim.model.base import Model
from jaxsim.model.loaded import LoadedModel
from jaxsim.model.specialise import output_name
from jaxsim.parsers.errors import suggest, warn
from jaxsim.parsers.names import canonical
from jaxsim.simulation.run import Run, as_floats
from jaxsim.simulation.step import ControlsStep


class Controls(LoadedModel[Model]):
    """A control system without an airframe, as ``jaxsim.load_controls`` returns it.

    It is static structure: close over it, or pass it to ``jax.jit`` as a static argument.

    Example:
        >>> import numpy as np
        >>> import jaxsim
        >>> controls = jaxsim.load_controls("trainer", zero_missing=True)
        >>> inputs = {"ap/altitude_hold": 1.0, "ap/altitude_setpoint": 4000.0}
        >>> inputs["position/h-sl-ft"] = np.array([3900.0, 3950.0, 4000.0])
        >>> controls.replay(inputs, ["ap/altitude-error"])["ap/altitude-error"].tolist()
        [100.0, 50.0, 0.0]
    """

    def replay(
        self,
        inputs: Mapping[str, ArrayLike],
        record: Iterable[str] | None = None,
        *,
        params: Mapping[str, ArrayLike] | None = None,
        key: jax.Array | None = None,
        engine: str = "auto",
    ) -> dict[str, jax.Array]:
        """Run the controls on given inputs. This works under ``jit``, ``vmap`` and ``grad``.

        The controls begin in the state that loading leaves, with no start-up passes. Row k of the
        inputs is set before frame k, and row k of the result is read after it.

        Args:
            inputs: values by property: a column with a row for each frame, or one number that is
                held. At least one must be a column. One that nothing reads gives a warning.
            record: the properties to record. The default is every component.
            params: tunable parameters and properties, which are set once before the first frame.
            key: a JAX key for sensor noise.
            engine: the back end: ``"fused"``, ``"scan"`` or ``"auto"``.

        Returns:
            A column for each recorded property, under the name by which it was requested.

        Raises:
            ModelError: if a name is unknown, or a record needs a property that nothing gives.
            ValueError: if there is no column, or the columns are empty or differ in length.
            EngineError: if ``engine="fused"`` can't run it.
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
        """Replay a log that comes in consecutive parts, keeping the state between them.

        Args:
            parts: the inputs of each part, as for ``replay``. Every part has the same columns.
            record: the properties to record. The default is every component.
            params: tunable parameters and properties, which are set once before the first part.
            key: a JAX key for sensor noise.
            engine: the back end: ``"fused"``, ``"scan"`` or ``"auto"``.

        Returns:
            An iterator over the parts' records. It reads and runs one part at a time.

        Raises:
            ModelError: if a name is unknown, or a record needs a property that nothing gives.
            ValueError: if a part has no column, or its columns are empty or differ in length.
            EngineError: if ``engine="fused"`` can't run it.
        """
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
            # A log may hold inf or NaN. A flight drops such a frame, but a replay can't, so the
            # gradient of every operation is guarded.
            program = replace(run.plan.program, guards_all=not run.plan.program.is_large)
            loop = Loop(ControlsStep(program), steps, 1, recorded, run.plan.program.is_large)
            zeros = as_floats(dict.fromkeys(recorded, 0.0))
            carry, samples, _ = choice.run(loop, *run.operands({}, zeros, key), engine)
            yield {name: samples[output_name(spelling)] for name, spelling in names.items()}
            state, params = run.final(carry), None

    def _read_columns(self, columns: dict[str, jax.Array], recorded: set[str | None]) -> dict:
        """Return the columns that have an effect or are recorded, and warn of the others."""
        read, passed = {}, {}
        for key, column in columns.items():
            name = canonical(key) or key
            if name in self.model.tunables or self.model.reads(name):
                read[key] = column
            elif name in recorded and name not in self.model.written:
                passed[name] = column
            else:
                known = (other for other in self.model.needed if not is_slot(other))
                warn(f"nothing reads {key}{suggest(key, known)}")
        return self.model.settings(read) | passed
