"""A linear model, its modes, and its hand-over to python-control."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

# A mode's name, whether it oscillates, and the states that take most part in it.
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
    name: str  # its classic name, or else that of the state that takes most part in it
    eigenvalue: complex  # in continuous time, 1/s

    @property
    def frequency(self) -> float:
        """Natural, in rad/s."""
        return abs(self.eigenvalue)

    @property
    def damping(self) -> float:
        return -self.eigenvalue.real / self.frequency if self.frequency else math.nan

    def __str__(self) -> str:
        return f"{self.name}: {self.frequency:.4g} rad/s, damping {self.damping:.3f}"


@dataclass(frozen=True, eq=False)
class LinearModel:
    """ẋ = Ax + Bu and y = Cx + Du; or, with a ``dt``, the next frame's x in place of ẋ."""

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray
    states: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    dt: float  # 0 in continuous time

    def modes(self) -> list[Mode]:
        """The fastest first, each pair once, and without those that last about a frame."""
        values, right = np.linalg.eig(self.A)
        rates = np.log(values + 1e-300j) / self.dt if self.dt else values.astype(complex)
        found = []
        for place in np.flatnonzero((values.imag >= 0) & (abs(rates) * self.dt < 1)):
            # Delay lines make the eigenvectors singular, so each left one is found on its own.
            shifted = self.A.T - (values[place] + 1e-11) * np.eye(len(values))
            left = np.linalg.solve(shifted, np.linalg.solve(shifted, np.ones(len(values))))
            shares = dict(zip(self.states, abs(left * right[:, place]), strict=True))
            oscillates = values[place].imag > 0
            rate = complex(rates[place] if oscillates else rates[place].real)
            found.append(Mode(_name(shares, oscillates), rate))
        return sorted(found, key=lambda mode: -mode.frequency)

    def to_control(self) -> Any:
        """As a ``control.StateSpace``. It takes no dots in names, so those become underscores."""
        import control

        names = {
            kind: [name.replace(".", "_") for name in getattr(self, kind)]
            for kind in ("states", "inputs", "outputs")
        }
        return control.ss(self.A, self.B, self.C, self.D, self.dt, **names)


def _name(shares: dict[str, float], oscillates: bool) -> str:
    scores = dict(shares)
    for name, kind, states in _CLASSIC:
        if kind in (None, oscillates):
            scores[name] = sum(shares.get(state, 0.0) for state in states)
            scores |= dict.fromkeys(states, 0.0)
    return max(scores, key=scores.__getitem__)
