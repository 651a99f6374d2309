"""What the solver asks of a method that turns a problem on a grid into a nonlinear program."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from jaxsim.optimize.trajectory.constraints import Row
from jaxsim.optimize.trajectory.nlp.iterate import Optimum
from jaxsim.optimize.trajectory.nlp.nonlinear_program import (
    ElementFamily,
    NonlinearProgram,
    members_of,
)
from jaxsim.optimize.trajectory.traced_problem import Form
from jaxsim.optimize.trajectory.unknowns import Course

REFINEMENT = 4  # how much finer the grid is on which a solution is checked


class Solved(NamedTuple):
    """A batch of programs on grids of one size, and where the solver stopped."""

    program: NonlinearProgram
    optimum: Optimum
    grid: np.ndarray
    course: Course

    def take(self, members: np.ndarray) -> "Solved":
        return Solved(self.program.take(members), *members_of(self[1:], members))


class GridErrors(NamedTuple):
    """The errors within each interval, as fractions of their quantities' scales.

    Attributes:
        states: each state's integration error, and then the running cost's.
        constraints: the largest violation of a path constraint between its samples.
    """

    states: np.ndarray
    constraints: np.ndarray


class Transcription(ABC):
    """A method for the problems of one form. The batch is the last axis of every array."""

    def __init__(self, form: Form, substeps: int) -> None:
        self.form, self.substeps = form, substeps

    @property
    @abstractmethod
    def rows(self) -> list[tuple[Row, ...]]:
        """The constraints of each family's elements."""

    @property
    @abstractmethod
    def flown_names(self) -> list[str]:
        """The names of the violations that ``flown`` returns."""

    @abstractmethod
    def families(
        self, grid: np.ndarray, is_straight: np.ndarray
    ) -> tuple[list[ElementFamily], list[np.ndarray]]:
        """Return the families of the program's elements, and their data.

        The states are linear in the intervals that ``is_straight`` marks. That is less accurate,
        but keeps the program mildly nonlinear, however poor the guess.
        """

    @abstractmethod
    def stiffness(
        self, guess: Course, scales: Course, grid: np.ndarray, constants: np.ndarray
    ) -> np.ndarray:
        """Return each interval's length, in time constants of its fastest mode."""

    @abstractmethod
    def scales(
        self,
        guess: Course,
        defaults: Course,
        bounds: list[Course],
        grid: np.ndarray,
        constants: np.ndarray,
    ) -> Course:
        """Return the unknowns' scales, given those that their own guesses and bounds suggest."""

    @abstractmethod
    def smoothed_controls(
        self, guess: Course, grid: np.ndarray, constants: np.ndarray
    ) -> list[int]:
        """Return the indices of the controls that the solver must keep smooth while it searches."""

    @abstractmethod
    def peak(self, guess: Course, grid: np.ndarray, constants: np.ndarray) -> np.ndarray:
        """Return how far the minimax cost rises above the guess at its peak."""

    @abstractmethod
    def nodes_at(self, solved: Solved, positions: np.ndarray) -> np.ndarray:
        """Return the states and controls at these fractional node numbers."""

    @abstractmethod
    def samples(
        self, solved: Solved, count: int, tangents: tuple[Course, np.ndarray] | None = None
    ) -> dict[str, np.ndarray]:
        """Return the path over ``count`` steps, which divide the intervals evenly.

        Given the derivatives of the unknowns and the constants, return the path's derivative.
        """

    @abstractmethod
    def errors(self, solved: Solved) -> GridErrors:
        """Estimate the errors that the grid causes."""

    @abstractmethod
    def flown(self, solved: Solved) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return the violations when the controls are flown more finely, and the states' error."""


def between_nodes(values: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the values before and after these fractional node numbers, and the fractions."""
    before = positions.astype(int).clip(max=values.shape[-2] - 2)
    members = np.arange(values.shape[-1])
    return values[..., before, members], values[..., before + 1, members], positions - before


def linear_at(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    before, after, fraction = between_nodes(values, positions)
    return (1 - fraction) * before + fraction * after


def even_positions(grid: np.ndarray, count: int) -> np.ndarray:
    return (np.arange(count + 1) * (len(grid) - 1) / count)[:, None]
