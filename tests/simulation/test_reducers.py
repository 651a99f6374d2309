"""Reducers and given noise, against the traces of the same flights."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import stats

import jaxsim
from jaxsim import montecarlo as mc

HEIGHT, CLIMB = "position/h-sl-ft", "velocities/h-dot-fps"
GUST = "atmosphere/turb-down-fps"


@pytest.fixture(scope="module")
def pulled(trainer):
    start = trainer.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})
    return jaxsim.Case(trainer, start, 20.0, inputs={"fcs/elevator-cmd-norm": -0.1}, record=CLIMB)


@pytest.mark.slow_except("fused")
def test_each_reducer_equals_its_statistic_of_the_trace(pulled, engine):
    window = {"after": 2.0, "until": 15.0}
    kinds = (mc.Minimum, mc.Maximum, mc.TimeOfMinimum, mc.TimeOfMaximum, mc.Mean, mc.Rms, mc.Final)
    reducers = {kind.__name__: kind(CLIMB, **window) for kind in kinds}
    reducers["beyond"] = mc.TimeBeyond(CLIMB, at_least=1, at_most=10)
    reducers["rate"] = mc.Maximum(lambda p: 2 * p.rate(CLIMB))
    reducers["too late"] = mc.Mean(CLIMB, after=30)
    flight = replace(pulled, reducers=reducers, engine=engine).fly()
    whole = np.asarray(flight[CLIMB], float)
    x, time = whole[240:1800], np.arange(241, 1801) / 120
    expected = [x.min(), x.max(), time[x.argmin()], time[x.argmax()], x.mean()]
    expected += [np.sqrt(np.mean(x**2)), x[-1], np.sum((whole < 1) | (whole > 10)) / 120]
    expected += [240 * np.diff(whole).max(), np.nan]
    np.testing.assert_allclose([flight.reduced[name] for name in reducers], expected, rtol=2e-6)


@pytest.mark.slow
def test_a_flight_that_ends_is_reduced_as_far_as_it_flew(pulled):
    top = jaxsim.Event("top", f"{HEIGHT} > 4030", ends=True)
    flight = replace(pulled, events=[top], reducers={"mean": mc.Mean(CLIMB)}).fly()
    flown = np.asarray(flight[CLIMB], float)[: round(120 * float(flight.stop_time))]
    assert len(flown) < 600 and flight.reduced["mean"] == pytest.approx(flown.mean(), rel=1e-6)


@pytest.mark.slow
def test_gradients_flow_through_reducers_and_a_case_with_them_leaves_jit(pulled, engine, float64):
    start = pulled.aircraft.trim({"ic/h-sl-ft": 4000.0, "ic/vc-kts": 90.0})

    def peak(stick):
        reducers = {"top": mc.Maximum(lambda p: stick * -p[CLIMB]), "rms": mc.Rms(CLIMB)}
        inputs = {"fcs/elevator-cmd-norm": stick}
        case = replace(pulled, start=start, inputs=inputs, reducers=reducers, engine=engine)
        return sum(jax.jit(case.as_arrays)().fly().reduced.values())

    slope = (peak(-0.1 + 1e-6) - peak(-0.1 - 1e-6)) / 2e-6
    assert jax.grad(peak)(-0.1) == pytest.approx(float(slope), rel=1e-4)


@pytest.mark.slow
def test_given_noise_makes_the_same_turbulence_as_a_key_and_moves_it_smoothly(pulled, engine):
    rough = {"atmosphere/turbulence/sigma-fps": 3.0, "atmosphere/turbulence/scale-ft": 100.0}
    case = replace(pulled, inputs=rough, record=GUST, every=6, engine=engine)
    assert "turbulence w" in case.noise_streams()

    @jax.jit
    @jax.vmap
    def gusts(key, scores=None):
        noise = {} if scores is None else {"turbulence w": scores}
        return replace(case, key=key, noise=noise).fly()[GUST][100:]

    keys = jax.random.split(jax.random.key(0), 1024)
    scores = np.random.default_rng(0).normal(size=(1024, 343))  # the last block is cut short
    drawn, given = gusts(keys), gusts(keys, scores)
    for lag in (1, 10, 100):
        changes = (np.asarray(x[:, lag:] - x[:, :-lag]) for x in (drawn, given))
        assert np.divide(*map(np.std, changes)) == pytest.approx(1, abs=0.03)
    assert stats.ks_2samp(drawn.max(axis=1), given.max(axis=1)).pvalue > 0.01
    # What the key adds within blocks of 9 ft is about sqrt(9 / 100) of the whole.
    assert np.std(gusts(keys[::-1], scores) - given) < 0.35 * np.std(given)
