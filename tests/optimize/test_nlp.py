"""The solvers of nonlinear programs, on standard problems that have nothing to do with flight."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf, sqrt

from jaxsim.optimize import Verdict
from jaxsim.optimize.trajectory.nlp.banded import BorderedBand
from jaxsim.optimize.trajectory.nlp.elements import NonsmoothElement, ProbedFunction, SmoothElement
from jaxsim.optimize.trajectory.nlp.implicit_derivatives import Sensitivity
from jaxsim.optimize.trajectory.nlp.interior_point import minimize
from jaxsim.optimize.trajectory.nlp.lagrangian import minimize_nonsmooth
from jaxsim.optimize.trajectory.nlp.nonlinear_program import (
    ElementFamily,
    NonlinearProgram,
    Numbers,
)
from tests.compare import approx


def solved(function, equalities, start, low=-inf, high=inf, constants=(), is_smooth=True):
    """Solve for ``function(*x, *constants)``, which lists its equalities, inequalities and cost."""
    size, count = len(start), len(function(*start, *constants))

    def values(x, _, given):
        return jnp.array(function(*x, *given))

    sizes, ones = (size, 0, len(constants)), np.ones((size, 1))
    element = SmoothElement(values, sizes)
    if not is_smooth:
        element = NonsmoothElement(ProbedFunction(values, sizes), np.eye(size))
    family = ElementFamily(element, np.arange(size)[:, None], np.arange(count - 1) < equalities)
    low, high, start, constants = (
        np.array(x, float).reshape(-1, 1) for x in (low, high, start, constants)
    )
    numbers = Numbers([np.zeros((0, 1, 1))], constants, low * ones, high * ones, ones, ones, [])
    program = NonlinearProgram.of(
        [family], numbers, np.zeros(size, bool), size, np.zeros((0, 2), int)
    )
    program = program.calibrated(start, None)
    solver, tolerance = (minimize, 1e-8) if is_smooth else (minimize_nonsmooth, 1e-6)
    return program, solver(program, start, tolerance, np.array([300]))


def hs71(a, b, c, d):
    return [a**2 + b**2 + c**2 + d**2 - 40, 25 - a * b * c * d, a * d * (a + b + c) + c]


def hs100(a, b, c, d, e, f, g):
    cost = (a - 10) ** 2 + 5 * (b - 12) ** 2 + c**4 + 3 * (d - 11) ** 2 + 10 * e**6 + 7 * f**2
    return [
        2 * a**2 + 3 * b**4 + c + 4 * d**2 + 5 * e - 127,
        7 * a + 3 * b + 10 * c**2 + d - e - 282,
        23 * a + b**2 + 6 * f**2 - 8 * g - 196,
        4 * a**2 + b**2 - 3 * a * b + 2 * c**2 + 5 * f - 11 * g,
        cost + g**4 - 4 * f * g - 10 * f - 8 * g,
    ]


def hs35(a, b, c):
    squares = 2 * a**2 + 2 * b**2 + c**2 + 2 * a * b + 2 * a * c
    return [a + b + 2 * c - 3, 9 - 8 * a - 6 * b - 4 * c + squares]


def hs40(a, b, c, d):
    return [a**3 + b**2 - 1, a**2 * d - c, d**2 - b, -a * b * c * d]


def hs78(a, b, c, d, e):
    sphere = a**2 + b**2 + c**2 + d**2 + e**2 - 10
    return [sphere, b * c - 5 * d * e, a**3 + b**3 + 1, a * b * c * d * e]


# Hock and Schittkowski, "Test Examples for Nonlinear Programming Codes" (1981), by their numbers.
PROBLEMS = {
    "1": ((lambda x, y: [100 * (y - x**2) ** 2 + (1 - x) ** 2], 0, [-2, 1], [-inf, -1.5]), 0),
    "6": ((lambda x, y: [10 * (y - x**2), (1 - x) ** 2], 1, [-1.2, 1]), 0),
    "7": ((lambda x, y: [(1 + x**2) ** 2 + y**2 - 4, jnp.log(1 + x**2) - y], 1, [2, 2]), -sqrt(3)),
    "10": ((lambda x, y: [3 * x**2 - 2 * x * y + y**2 - 1, x - y], 0, [-10, 10]), -1),
    "35": ((hs35, 0, [0.5] * 3, 0), 1 / 9),
    "39": ((lambda a, b, c, d: [b - a**3 - c**2, a**2 - b - d**2, -a], 2, [2] * 4), -1),
    "40": ((hs40, 3, [0.8] * 4), -0.25),
    "71": ((hs71, 1, [1, 5, 5, 1], 1, 5), 17.0140173),
    "78": ((hs78, 3, [-2, 1.5, 2, -1, -1]), -2.91970041),
    "100": ((hs100, 0, [1, 2, 0, 4, 0, 1, 1]), 680.6300573),
    # Wächter and Biegler's (2000), on which a method without a restoration phase stalls.
    "stall": ((lambda a, b, c: [a**2 - b - 1, a - c - 0.5, a], 2, [-2, 3, 1], [-inf, 0, 0]), 1),
    "redundant": ((lambda x, y: [x + y - 2, 2 * x + 2 * y - 4, x**2 + y**2], 2, [3, 0]), 2),
    "fixed": ((lambda x, y: [(x - y) ** 2 + y**2], 0, [0, 0], [2, -inf], [2, inf]), 2),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_interior_point_method_reaches_the_published_optimum(name):
    problem, best = PROBLEMS[name]
    program, found = solved(*problem)
    assert found.verdict == Verdict.CONVERGED
    assert found.point.cost * program.cost_scale == approx([best], rel=1e-7, abs=1e-7)
    assert found.iterations < 60


@pytest.mark.parametrize("name", ["35", "71"])
def test_the_augmented_lagrangian_method_does_too(name):
    problem, best = PROBLEMS[name]
    program, found = solved(*problem, is_smooth=False)
    assert found.verdict == Verdict.CONVERGED
    assert found.point.cost * program.cost_scale == approx([best], abs=1e-4)


def test_a_full_step_is_taken_where_the_maratos_effect_would_refuse_it():
    start = [np.cos(0.1), np.sin(0.1)]
    _, found = solved(lambda x, y: [x**2 + y**2 - 1, 2 * (x**2 + y**2 - 1) - x], 1, start)
    assert found.point.z[:, 0] == approx([1, 0], abs=1e-7)
    assert found.iterations <= 6


@pytest.mark.parametrize("is_smooth", [True, False])
def test_a_disc_and_a_half_plane_that_do_not_meet_are_infeasible(is_smooth):
    _, found = solved(lambda x, y: [x**2 + y**2 - 1, 3 - x - y, x], 0, [2, 0], is_smooth=is_smooth)
    assert found.verdict == Verdict.INFEASIBLE


def test_the_sensitivity_is_that_of_the_closed_form():
    """The lowest point of a disc of radius r, where x is at least b, is y = −√(r² − b²)."""
    program, found = solved(
        lambda x, y, r: [x**2 + y**2 - r**2, y], 0, [4, 0], [3, -inf], constants=[5]
    )
    sensitivity, limits = Sensitivity(program, found), np.zeros((2, 2, 1))
    by_radius = sensitivity.along(np.ones((1, 1)), limits)
    limits[0, 0] = 1
    by_bound = sensitivity.along(np.zeros((1, 1)), limits)
    assert np.vstack(by_radius)[:, 0] == approx([0, -5 / 4, -5 / 4], abs=1e-6)
    assert np.vstack(by_bound)[:, 0] == approx([1, 3 / 4, 3 / 4], abs=1e-6)


@given(st.integers(1, 30), st.integers(0, 5), st.floats(0, 1), st.integers(0, 2**32))
def test_a_bordered_band_is_solved_as_a_dense_matrix_is(size, width, border_share, seed):
    rng, count = np.random.default_rng(seed), 6
    is_border = rng.random(size) < border_share
    i, j = np.tril_indices(size)
    is_kept = (i - j <= width) | is_border[i] | is_border[j]
    i, j = i[is_kept], j[is_kept]
    entries, right = rng.normal(size=(len(i), count)), rng.normal(size=(size, count))
    diagonal = rng.uniform(0, 3 * sqrt(size), count) * np.ones((size, 1))
    dense = np.zeros((count, size, size))
    dense[:, i, j] = dense[:, j, i] = entries.T
    dense += diagonal.T[:, None] * np.eye(size)
    is_positive = np.linalg.eigvalsh(dense)[:, 0] > 0
    entries[0, 1], right[0, 3], is_positive[1] = np.nan, np.nan, False

    structure = BorderedBand(i, j, is_border)
    factors, is_definite = structure.factor(entries, diagonal)
    assert is_definite.tolist() == is_positive.tolist()
    found = structure.solve(factors, right)
    for member in np.setdiff1d(np.flatnonzero(is_definite), 3):
        np.testing.assert_allclose(dense[member] @ found[:, member], right[:, member], atol=1e-7)
