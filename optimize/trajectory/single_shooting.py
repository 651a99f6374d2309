"""Single shooting for an aircraft: one ordinary flight, frame by frame.

Collocation would need about fifty unknowns at each node for the control system's states, and
an autopilot keeps single shooting well conditioned.
"""

from functools import cached_property
from typing import Any

import jax
import numpy as np
from scipy.linalg import block_diag

from jaxsim.backends.host_function import HostFunction
from jaxsim.optimize.trajectory.constraints import MINIMAX, Row, worst_violations
from jaxsim.optimize.trajectory.nlp.elements import NonsmoothElement, ProbedFunction
from jaxsim.optimize.trajectory.nlp.nonlinear_program import ElementFamily
from jaxsim.optimize.trajectory.problem import TIME
from jaxsim.optimize.trajectory.traced_problem import Form
from jaxsim.optimize.trajectory.transcription import (
    GridErrors,
    Solved,
    Transcription,
    even_positions,
    linear_at,
)
from jaxsim.optimize.trajectory.unknowns import Course, times_at


class SingleShooting(Transcription):
    """The flight is compiled once, for the ``finest`` grid. Every grid is even, and part of it."""

    def __init__(self, form: Form, substeps: int, finest: int) -> None:
        super().__init__(form, substeps)
        (self._values, self._finely), self._finest = form.functions, finest
        size = (finest + 1) * len(form.controls) + form.shared
        self._sizes = (size, form.constants)
        self._function = ProbedFunction(
            lambda w, _, constants: self._values.call(w, constants), (size, 0, form.constants)
        )
        self._host_finely = HostFunction(lambda *x: [self._finely.call(*x)], self._sizes, False, 1)

    @property
    def rows(self) -> list[tuple[Row, ...]]:
        return [self._values.rows]

    @property
    def flown_names(self) -> list[str]:
        return [row.name for row in self._finely.rows]

    def _expansion(self, grid: np.ndarray) -> np.ndarray:
        """Return the matrix that takes the unknowns on a grid to those on the finest."""
        shares = linear_at(np.eye(len(grid))[:, :, None], even_positions(grid, self._finest))
        nodes = np.kron(shares[..., 0].T, np.eye(len(self.form.controls)))
        return (
            block_diag(nodes, np.eye(self.form.shared)) if nodes.size else np.eye(self.form.shared)
        )

    def families(
        self, grid: np.ndarray, is_straight: np.ndarray
    ) -> tuple[list[ElementFamily], list[np.ndarray]]:
        expansion = self._expansion(grid)
        family = ElementFamily(
            NonsmoothElement(self._function, expansion),
            np.arange(expansion.shape[1])[:, None],
            np.array([row.is_equality for row in self._values.rows], bool),
        )
        return [family], [np.zeros((0, 1, grid.shape[1]))]

    def scales(
        self,
        guess: Course,
        defaults: Course,
        bounds: list[Course],
        grid: np.ndarray,
        constants: np.ndarray,
    ) -> Course:
        return defaults

    def stiffness(
        self, guess: Course, scales: Course, grid: np.ndarray, constants: np.ndarray
    ) -> np.ndarray:
        return np.zeros_like(grid[1:])

    def smoothed_controls(
        self, guess: Course, grid: np.ndarray, constants: np.ndarray
    ) -> list[int]:
        return list(range(len(self.form.controls)))

    def peak(self, guess: Course, grid: np.ndarray, constants: np.ndarray) -> np.ndarray:
        (values,) = self._function.single(
            self._expansion(grid) @ guess.vector, constants[:0], constants
        )
        return values[:-1][[row.name == MINIMAX for row in self._values.rows]].max(axis=0)

    def nodes_at(self, solved: Solved, positions: np.ndarray) -> np.ndarray:
        return linear_at(solved.course.nodes, positions)

    @cached_property
    def _host_tangent(self) -> HostFunction:
        def tangent(*x: Any) -> list[Any]:
            return [jax.jvp(self._finely.call, x[:2], x[2:])[1]]

        return HostFunction(tangent, 2 * self._sizes, False, 1)

    def _arguments(self, solved: Solved) -> tuple[np.ndarray, np.ndarray]:
        return self._expansion(solved.grid) @ solved.course.vector, solved.program.numbers.constants

    def samples(
        self, solved: Solved, count: int, tangents: tuple[Course, np.ndarray] | None = None
    ) -> dict[str, np.ndarray]:
        form, positions, course = self.form, even_positions(solved.grid, count), solved.course
        if tangents:
            course, changes = tangents[0], self._expansion(solved.grid) @ tangents[0].vector
            (values,) = self._host_tangent(*self._arguments(solved), changes, tangents[1])
        else:
            (values,) = self._host_finely(*self._arguments(solved))
        path = {TIME: times_at(linear_at(solved.grid, positions), course.shared[: form.legs])}
        path |= dict(zip(form.controls, linear_at(course.nodes, positions), strict=True))
        rest = values[len(self._finely.rows) :].reshape(-1, count + 1, values.shape[1])
        for name, starts in form.records:
            path[name], rest = rest[0] if starts == 1 else rest[:starts], rest[starts:]
        return path

    def errors(self, solved: Solved) -> GridErrors:
        """The frames are the model itself, and the samples of the constraints never change."""
        none = np.zeros_like(solved.grid[1:])
        return GridErrors(none[None], none)

    def flown(self, solved: Solved) -> tuple[dict[str, np.ndarray], np.ndarray]:
        (values,) = self._host_finely(*self._arguments(solved))
        return worst_violations([(self._finely.rows, values)]), np.zeros(values.shape[1])
