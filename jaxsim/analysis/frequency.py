"""Frequency responses of broken and closed loops."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsim.analysis.feedback import check_loops, with_probes
from jaxsim.analysis.linear import check_inputs
from jaxsim.analysis.loops import check_states, frequency_grid, loop_groups
from jaxsim.analysis.periodic import periodic_systems, single_threaded
from jaxsim.core.slots import STATUS
from jaxsim.core.state import State
from jaxsim.model.aircraft import Aircraft


@dataclass(frozen=True, eq=False)
class FrequencyResponse:
    """A transfer function's values, as ``jaxsim.frequency_response`` returns them.

    Attributes:
        frequencies: the frequencies, in rad/s.
        response: the complex values. Its shape is that of the batch of states, followed by the
            frequencies. It is NaN for an aircraft that has stopped.
    """

    frequencies: np.ndarray
    response: np.ndarray

    @property
    def gain(self) -> np.ndarray:
        """The magnitude, in dB."""
        return 20 * np.log10(abs(self.response) + 1e-300)

    @property
    def phase(self) -> np.ndarray:
        """The phase in degrees, unwrapped from the lowest frequency."""
        return np.degrees(np.unwrap(np.angle(self.response)))

    def to_control(self) -> Any:
        """Convert the response for python-control, which must be installed.

        Returns:
            A ``control.FrequencyResponseData`` or, for a batch, a flat list of them.
        """
        import control

        rows = self.response.reshape(-1, len(self.frequencies))
        found = [control.frd(row, self.frequencies, smooth=len(row) > 3) for row in rows]
        return found if self.response.ndim > 1 else found[0]


@single_threaded()
def frequency_response(
    aircraft: Aircraft,
    state: State,
    loop: str | None = None,
    *,
    input: str | None = None,
    output: str | None = None,
    frequencies: Sequence[float] | np.ndarray | None = None,
) -> FrequencyResponse:
    """Compute the frequency response of a broken loop, or from an input to an output.

    The model is that of ``margins``: backlash, deadbands and rate limits count as unit gains, and
    delays and each channel's ``execrate`` count in full.

    Args:
        aircraft: the aircraft.
        state: a steady, untraced state with the loops engaged, or a batch of them.
        loop: the component at whose output a loop is broken, with the others closed. The response
            is the loop transfer function L for negative feedback, so its critical point is −1.
        input: in place of ``loop``, a command or a setpoint. Every loop is then closed.
        output: the property that responds to ``input``.
        frequencies: in rad/s. The default is 400 of them, from 0.01 to the Nyquist frequency.

    Returns:
        The response at each frequency.

    Raises:
        ModelError: if a name is unknown, or ``input`` can't be an input.
        TypeError: if ``state`` is traced, or the call has neither a ``loop`` nor both an ``input``
            and an ``output``.
        ValueError: if ``state`` is another aircraft's, or a frequency isn't above zero.

    Example:
        >>> import jaxsim
        >>> aircraft = jaxsim.load("trainer")
        >>> level = {"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0}
        >>> state = aircraft.trim(level | {"ap/altitude_hold": 1.0, "ap/altitude_setpoint": 4000.0})
        >>> loop = jaxsim.frequency_response(aircraft, state, "ap/climb-pid", frequencies=[0.1, 1])
        >>> loop.gain.round().tolist()
        [-10.0, -23.0]
    """
    model = aircraft.model
    check_states(model, state, "frequency_response")
    grid = None if frequencies is None else np.ravel(frequencies).astype(float)
    if grid is not None and not (grid.size and np.all((grid > 0) & np.isfinite(grid))):
        raise ValueError("frequencies must be finite and above zero, in rad/s")
    if loop and not (input or output):
        (group,) = loop_groups(model, state, check_loops(model, loop))
        grid = group.frequencies if grid is None else grid
        rows = [group.open_loop(case, grid) for case in range(len(group.systems))]
    elif input and output and not loop:
        inputs, outputs = [model.readable(input)], [model.readable(output)]
        check_inputs(model, inputs, is_closed=True)
        systems = periodic_systems(with_probes(model, (), is_ideal=True), state, inputs, outputs)
        grid = frequency_grid(model.dt) if grid is None else grid
        rows = [s.responses(grid) if s else np.full((1, len(grid)), np.nan) for s in systems]
    else:
        raise TypeError("give either a loop, or both an input and an output")
    return FrequencyResponse(grid, np.reshape(rows, (*np.shape(state.values[STATUS]), len(grid))))
