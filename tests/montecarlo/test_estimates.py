"""Probabilities, Sobol indices and worst cases, on problems with closed forms."""

import numpy as np
import pytest
from scipy import stats

from jaxsim.montecarlo import (
    Choice,
    Dispersions,
    Normal,
    Uniform,
    Weibull,
    counted_probability,
    rank_correlations,
    rare_probability,
    sobol_indices,
    worst_cases,
)

# Each has a distribution, a number of dimensions, and the excess whose probability is p.
PROBLEMS = {
    "plane": (Normal(0, 1), 20, lambda x, p: x.sum(0) / np.sqrt(20) - stats.norm.isf(p)),
    "sphere": (Normal(0, 1), 6, lambda x, p: np.square(x).sum(0) - stats.chi2.isf(p, 6)),
    "exponentials": (Weibull(1, 1), 4, lambda x, p: x.sum(0) - stats.gamma.isf(p, 4)),
    "corner": (Uniform(0, 1), 3, lambda x, p: (6 * p) ** (1 / 3) - x.sum(0)),
}
ONE = Dispersions({"x": Normal(0, 1)})


def estimates(problem, p, count):
    distribution, dimensions, excess = PROBLEMS[problem]
    dispersions = Dispersions({str(i): distribution for i in range(dimensions)})
    return [
        rare_probability(lambda s: excess(np.array([*s.values.values()]), p), dispersions, seed=i)
        for i in range(count)
    ]


@pytest.mark.slow
def test_estimates_are_within_a_factor_of_two_and_their_intervals_cover_95_in_100():
    covered = []
    for p in (1e-2, 1e-4, 1e-7):
        for problem in PROBLEMS:
            found = estimates(problem, p, 50)
            assert all(p / 2 < each.estimate < 2 * p for each in found), (problem, p)
            covered += [each.low <= p <= each.high for each in found]
    assert 0.925 < np.mean(covered) < 0.98


def test_a_risk_of_1e_minus_4_takes_under_50_000_flights_and_1e_minus_8_is_in_reach():
    for p, most in ((1e-4, 50_000), (1e-8, 80_000)):
        found = rare_probability(lambda s, p=p: s["x"] - stats.norm.isf(p), ONE)
        assert p / 2 < found.estimate < 2 * p and found.cases < most
        assert (found.misses["x"] > stats.norm.isf(p)).all()


def test_plateaus_stops_and_cases_that_are_left_out():
    def excess(s):  # it is flat for 97 % of the cases, and moves in steps
        x = s["x"]
        return np.select([x < -1, x > 4.5], [np.nan, np.inf], np.floor(4 * x.clip(2)) / 4 - 4)

    found = rare_probability(excess, ONE)
    assert found.estimate == pytest.approx(stats.norm.sf(4.25) / stats.norm.sf(-1), rel=0.4)


@pytest.mark.slow
def test_misses_that_give_no_warning_are_found():
    faults = {name: Choice([0, 1, 2], [1 - 2e-5 - 0.3, 2e-5, 0.3]) for name in "ab"}
    dispersions = Dispersions({"x": Normal(0, 1), "time": Weibull(6e7, 1), **faults})
    problems = {
        2e-5 * stats.norm.sf(3): lambda s: np.where(s["a"] == 1, -s["x"] - 3, s["x"] - 8),
        4e-10: lambda s: (s["a"] == 1) * (s["b"] == 1) - 0.5,
        1e-6: lambda s: np.where(s["time"] < 60, np.inf, s["x"] - 8),
    }
    for p, excess in problems.items():
        found = rare_probability(excess, dispersions)
        assert p / 2 < found.estimate < 2 * p < 2 * found.high
        assert len(found.misses.key) and (excess(found.misses) > 0).all()


def test_a_miss_that_cannot_happen_gets_a_bound():
    found = rare_probability(lambda s: -np.exp(-s["x"]), ONE)
    assert found.estimate == found.low == 0 < found.high < 1e-8
    flat = rare_probability(lambda s: 0 * s["x"] - 1, ONE)
    assert (flat.estimate, flat.high) == (0, counted_probability(0, 8192).high)


@pytest.mark.parametrize(("misses", "cases"), [(0, 10), (3, 1000), (10, 10), (100, 10**6)])
def test_a_counts_interval_is_scipys_exact_one(misses, cases):
    found = counted_probability(misses, cases)
    assert (found.low, found.high) == pytest.approx(stats.binomtest(misses, cases).proportion_ci())


@pytest.mark.slow_except("0")
@pytest.mark.parametrize("seed", range(5))
def test_sobol_indices_of_the_ishigami_function(seed):
    def ishigami(s):
        return np.sin(s["a"]) * (1 + 0.1 * s["c"] ** 4) + 7 * np.sin(s["b"]) ** 2

    cube = Dispersions({name: Uniform(-np.pi, np.pi) for name in "abc"}, seed=seed)
    a, b, ac = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225
    expected = np.array([[a, a + ac], [b, b], [0, ac]]) / (a + b + ac)
    np.testing.assert_allclose([*sobol_indices(ishigami, cube).values()], expected, atol=0.02)


@pytest.mark.slow
def test_correlated_values_and_the_noise_each_have_one_sobol_index():
    def results(s):
        noise = stats.norm.ppf((s.key[:, 0] + 0.5) / 2**32)
        return np.transpose([s["a"] + s["b"] + s["c"] + noise, 0 * noise])

    normals = Dispersions({name: Normal(0, 1) for name in "abc"}, {("a", "c"): 0.5})
    found = sobol_indices(results, normals, cases=2**14, has_noise=True)
    shares = {name: index.total[0] for name, index in found.items()}
    assert shares == pytest.approx({"a, c": 0.6, "b": 0.2, "turbulence and noise": 0.2}, abs=0.02)
    assert np.isnan(found["b"].first[1])


def test_rank_correlations_are_spearmans():
    a, b = np.random.default_rng(0).normal(size=(2, 200))
    result = np.exp(a) - b.round()
    found = rank_correlations({"b": np.append(b.round(), 0), "c": np.ones(201)}, [*result, np.nan])
    assert found["b"] == pytest.approx(stats.spearmanr(b.round(), result).statistic)
    assert np.isnan(found["c"])


@pytest.mark.slow
def test_the_worst_case_is_at_a_bound_at_three_sigma_or_within():
    box = Dispersions({"a": Uniform(0, 2), "b": Normal(10, 2), "c": Uniform(-1, 1)})

    def results(s):
        worst = 0.01 * s["a"] - s["b"] - 50 * (s["c"] - 0.3) ** 2
        return np.transpose([worst, np.where(s["a"] < 0.5, np.nan, -s["a"])])

    starts = box.cases(np.argsort(box.cases(np.arange(8))["a"])[-2:])
    found, values = worst_cases(results, box, starts, columns=np.array([0, 1]))
    assert [found[name][0] for name in "abc"] == pytest.approx([2, 4, 0.3], abs=0.01)
    assert values[0] == pytest.approx(0.02 - 4, abs=0.01)
    assert -0.5 - 0.04 < values[1] <= -0.5  # it stops within one difference of the NaNs
