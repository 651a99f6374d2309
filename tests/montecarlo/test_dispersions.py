"""Distributions and designs, against SciPy's."""

import pickle

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.stats import qmc

from jaxsim.montecarlo import (
    Choice,
    Dispersions,
    GridAxis,
    LogNormal,
    Normal,
    Uniform,
    Weibull,
    table_rows,
)

PAIRS = {
    "uniform": (Uniform(-2, 5), stats.uniform(-2, 7)),
    "normal": (Normal(90, 4), stats.norm(90, 4)),
    "truncated": (Normal(90, 4, at_least=88, at_most=100), stats.truncnorm(-0.5, 2.5, 90, 4)),
    "far tail": (Normal(0, 1, at_least=5), stats.truncnorm(5, np.inf)),
    "log-normal": (LogNormal(2, 0.5), stats.lognorm(0.5, scale=np.exp(2))),
    "weibull": (Weibull(12, 2), stats.weibull_min(2, scale=12)),
    "cut weibull": (
        Weibull(12, 2, at_least=3, at_most=24),
        stats.truncweibull_min(2, 0.25, 2, scale=12),
    ),
}
ALL = {name: ours for name, (ours, _) in PAIRS.items()}


@pytest.mark.slow_except("weibull")
@pytest.mark.parametrize("name", PAIRS)
def test_percentiles_are_right_far_into_both_tails_in_float32(name):
    (ours, theirs), scores = PAIRS[name], np.linspace(-6, 6, 49)
    tail = stats.norm.sf(abs(scores))
    expected = np.where(scores < 0, theirs.ppf(tail), theirs.isf(tail))
    np.testing.assert_allclose(jax.jit(ours.at_score)(scores), expected, rtol=2e-5, atol=1e-6)
    assert ours.support == pytest.approx(theirs.support())
    assert ours.typical == pytest.approx(theirs.median())


@pytest.mark.slow
@pytest.mark.parametrize("sampling", ["random", "sobol", "latin-hypercube"])
def test_every_sampling_gives_the_distributions_and_the_correlation(sampling):
    weighted = {"choice": Choice([1, 2, 7], [1, 1, 2])}
    dispersions = Dispersions(ALL | weighted, {("uniform", "weibull"): -0.6}, sampling=sampling)
    batch = dispersions.cases(np.arange(8192))
    for name, (_, theirs) in PAIRS.items():
        assert stats.kstest(batch[name], theirs.cdf).pvalue > 0.002, name
    assert np.mean(batch["choice"] == 7) == pytest.approx(0.5, abs=0.02)
    expected = np.eye(len(ALL))
    expected[0, 5] = expected[5, 0] = 6 / np.pi * np.arcsin(-0.6 / 2)  # a Gaussian copula's
    found = stats.spearmanr(np.transpose([batch[name] for name in ALL])).statistic
    np.testing.assert_allclose(found, expected, atol=0.04)
    again = pickle.loads(pickle.dumps(dispersions)).cases(np.array([7000, 3]))
    assert all((again[name] == batch[name][[7000, 3]]).all() for name in ALL)
    assert dispersions.case(7000)["weibull"] == pytest.approx(batch["weibull"][7000], rel=1e-5)


def unit_cube(sampling, numbers, **options):
    cube = Dispersions({name: Uniform(0, 1) for name in "abc"}, sampling=sampling, **options)
    return np.transpose([*cube.cases(numbers).values.values()]).astype(float)


@pytest.mark.slow
@pytest.mark.parametrize("first", [0, 2**19 + 1024, 2**20, 2**30])
def test_every_block_of_a_sobol_sequence_is_as_even_as_scipys(first):
    points = unit_cube("sobol", first + np.arange(1024))
    assert (np.histogram2d(*points.T[:2], 32, [[0, 1]] * 2)[0] == 1).all()
    assert qmc.discrepancy(points) < 1.5 * qmc.discrepancy(qmc.Sobol(3, seed=0).random(1024))


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 5, 300])
def test_each_latin_hypercube_has_one_case_in_each_stratum(size):
    first, second = np.split(unit_cube("latin-hypercube", np.arange(2 * size), size=size), 2)
    for points in (first, second):
        within = size * np.sort(points, axis=0).T - np.arange(size)
        assert abs(within - 0.5).max() < 0.5 + 2e-7 * size  # float32's rounding
    assert not np.isin(first, second).any()


def test_a_grid_takes_every_combination_and_a_table_whole_rows():
    rows = table_rows({"weight": [1, 2, 3], "balance": [10, 20, 30]})
    dispersions = Dispersions({"a": GridAxis([0, 1]), **rows, "b": GridAxis([5, 6, 7])})
    batch = dispersions.cases(np.arange(600))
    assert list(zip(batch["a"], batch["b"], strict=True)) == 100 * [
        (a, b) for a in (0, 1) for b in (5, 6, 7)
    ]
    assert (batch["balance"] == 10 * batch["weight"]).all()
    assert stats.chisquare(np.bincount(batch["weight"].astype(int))[1:]).pvalue > 0.01
    assert dispersions.groups == [["a"], ["weight", "balance"], ["b"]]


@given(st.floats(-0.99, 0.99), st.floats(-0.99, 0.99), st.floats(-0.99, 0.99))
def test_correlations_are_refused_exactly_when_they_contradict_each_other(ab, bc, ac):
    def make():
        pairs = {("a", "b"): ab, ("c", "b"): bc, ("a", "c"): ac}
        return Dispersions({name: Normal(0, 1) for name in "abc"}, pairs)

    if 1 + 2 * ab * bc * ac - ab**2 - bc**2 - ac**2 > 0:
        assert make().groups == [["a", "b", "c"]]
    else:
        with pytest.raises(ValueError, match="no distribution has all"):
            make()
