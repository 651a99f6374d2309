import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxsim.optimize.identification.dropouts import dropouts, timed_rows

TIME = np.linspace(0, 30, 600)


def signal(seed, offset=4000.0):
    return offset + 20 * np.sin(TIME) + np.random.default_rng(seed).normal(0, 1, len(TIME))


@given(st.integers(0, 999), st.integers(0, 550), st.sampled_from([-9999, 0, 65535, -999.9, 1e30]))
def test_a_run_of_fillers_is_found(seed, first, filler):
    values, rows = signal(seed), list(range(first, first + 1 + seed % 40))
    values[rows] = filler
    assert np.flatnonzero(dropouts(values, False)).tolist() == rows


@given(st.integers(0, 999), st.integers(0, 598))
def test_a_spike_of_any_value_is_found(seed, row):
    values = signal(seed, 0.0) / 100
    values[row] = 3.7
    assert np.flatnonzero(dropouts(values, False)).tolist() == [row]


@pytest.mark.parametrize(
    "values",
    [
        signal(0),
        signal(1, 9999.0).round(),
        np.where(TIME > 29, 4200.0, 4000.0),
        np.where(TIME > 20, 0.0, 30.0),
        np.where(np.arange(600) == 100, 1.0, 0.0),
        (350 + TIME) % 360,
        np.random.default_rng(0).normal(size=600),
    ],
)
@pytest.mark.parametrize("is_command", [False, True])
def test_steps_pulses_wraps_and_noise_are_no_dropouts(values, is_command):
    assert not dropouts(values, is_command).any()


def test_a_row_has_no_time_if_that_is_blank_or_a_filler():
    assert timed_rows(np.array([0, -9999, 1, np.nan, 2])).tolist() == [1, 0, 1, 0, 1]
    assert timed_rows(np.array([998.0, 999, 1000])).all()
