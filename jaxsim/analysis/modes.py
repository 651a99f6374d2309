"""A linear model, its modes, and its conversion to python-control."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

# A mode's name, whether it oscillates, and the states that participate most in it.
_CLASSIC = (
    ("short period", None, ("aero/alpha-rad", "velocities/q-rad_sec")),
    ("phugoid", None, ("velocities/vt-fps", "attitude/theta-rad")),
    ("Dutch roll", None, ("aero/beta-rad", "velocities/r-rad_sec")),
    ("roll", False, ("velocities/p-rad_sec",)),
    ("spiral", False, ("attitude/phi-rad",)),
    ("roll-spiral", True, ("velocities/p-rad_sec", "attitude/phi-rad")),
    ("heading", None, ("attitude/psi-rad",)),
    ("height", None, ("position/h-sl-ft",)),
)


@dataclass(frozen=True)
class Mode:
    """One mode of a ``LinearModel``: a real eigenvalue, or a complex-conjugate pair.

    Attributes:
        name: the classical name, such as ``"phugoid"``, or else the name of the state with the
            largest participation factor.
        eigenvalue: the continuous-time eigenvalue, in 1/s. Its imaginary part is not negative.
    """

    name: str
    eigenvalue: complex

    @property
    def frequency(self) -> float:
        """The natural frequency, in rad/s."""
        return abs(self.eigenvalue)

    @property
    def damping(self) -> float:
        """The damping ratio. It is negative for an unstable mode, and NaN at zero frequency."""
        return -self.eigenvalue.real / self.frequency if self.frequency else math.nan

    def __str__(self) -> str:
        return f"{self.name}: {self.frequency:.4g} rad/s, damping {self.damping:.3f}"


@dataclass(frozen=True, eq=False)
class LinearModel:
    """A state-space model, as ``jaxsim.linearize`` returns it.

    In continuous time, ẋ = Ax + Bu and y = Cx + Du. In discrete time, Ax + Bu is the next frame's
    x. The variables are perturbations from the operating point, in their properties' units.

    Attributes:
        A: the state matrix, of the shape (states, states).
        B: the input matrix, of the shape (states, inputs).
        C: the output matrix, of the shape (outputs, states).
        D: the feedthrough matrix, of the shape (outputs, inputs).
        states: the names of the elements of x.
        inputs: the names of the elements of u.
        outputs: the names of the elements of y.
        dt: the time step in seconds, or 0 in continuous time.
    """

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray
    states: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    dt: float

    def modes(self) -> list[Mode]:
        """Compute the modes, and name each by its participation factors.

        Returns:
            The modes, fastest first, with each conjugate pair once. In discrete time, modes that
            last no longer than about a frame are left out.
        """
        values, right = np.linalg.eig(self.A)
        rates = np.log(values + 1e-300j) / self.dt if self.dt else values.astype(complex)
        found = []
        for index in np.flatnonzero((values.imag >= 0) & (abs(rates) * self.dt < 1)):
            # Delay lines make the matrix of eigenvectors singular, so each left eigenvector is
            # found by inverse iteration.
            shifted = self.A.T - (values[index] + 1e-11) * np.eye(len(values))
            left = np.linalg.solve(shifted, np.linalg.solve(shifted, np.ones(len(values))))
            participation = dict(zip(self.states, abs(left * right[:, index]), strict=True))
            oscillates = values[index].imag > 0
            rate = complex(rates[index] if oscillates else rates[index].real)
            found.append(Mode(_name(participation, oscillates), rate))
        return sorted(found, key=lambda mode: -mode.frequency)

    def to_control(self) -> Any:
        """Convert the model for python-control, which must be installed.

        Returns:
            A ``control.StateSpace``. It allows no dots in names, so they become underscores.
        """
        import control

        names = {
            kind: [name.replace(".", "_") for name in getattr(self, kind)]
            for kind in ("states", "inputs", "outputs")
        }
        return control.ss(self.A, self.B, self.C, self.D, self.dt, **names)


def _name(participation: dict[str, float], oscillates: bool) -> str:
    """Return the classical mode or the single state that has the largest participation."""
    scores = dict(participation)
    for name, kind, states in _CLASSIC:
        if kind in (None, oscillates):
            scores[name] = sum(participation.get(state, 0.0) for state in states)
            scores |= dict.fromkeys(states, 0.0)
    return max(scores, key=scores.__getitem__)
